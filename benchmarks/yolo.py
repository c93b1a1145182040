"""Prediction beside YOLO11n, on one thread: `python -m benchmarks.yolo`.

`ultralytics` is under the AGPL, so it is installed in a folder of its own and runs in another
process. It uses this environment's PyTorch and onnxruntime.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common
from benchmarks.accuracy import boxes_only
from benchmarks.speed import fastest

PACKAGES = "ultralytics>=8.3.200,<9", "torchvision", "requests"
UNLABELLED = 70
KINDS = "default", "taught"


@contextmanager
def yolo(folder: Path) -> Iterator[Callable[[Path], list[float]]]:
    """Gives a function from an image file to YOLO's seconds in PyTorch and on onnxruntime."""
    if not (folder / "ultralytics").is_dir():
        install = "pip", "install", "--quiet", "--no-deps", "--target", folder, *PACKAGES
        subprocess.run([sys.executable, "-m", *install], check=True)
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "ORT_DISABLE_TELEMETRY": "1"}
    places = dict.fromkeys(["PYTHONPATH", "YOLO_CONFIG_DIR"], str(folder))
    script = Path(__file__).resolve().parent / "peers" / "yolo_predict.py"
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    where = {"cwd": folder, "env": os.environ | offline | places}
    with subprocess.Popen([sys.executable, script], text=True, **pipes, **where) as peer:

        def seconds(image: Path) -> list[float]:
            print(image.resolve(), file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline() or sys.exit("YOLO has stopped"))

        yield seconds


def model(name: str, kind: str, folder: Path) -> hf.Detector:
    """`SET-KIND.safetensors`, which is trained if it is not there."""
    if not (path := folder / f"{name}-{kind}.safetensors").exists():
        train = boxes_only(common.read_split(name, "train"))
        if kind == "default":
            hf.Detector().fit(train[: common.FEW]).save(path)
        else:
            others = [sample.path for sample in train[common.FEW :][:UNLABELLED]]
            lesson = {"unlabelled": others, "teacher": model(name, "default", folder)}
            hf.Detector(effort="fast").fit(train[: common.FEW], **lesson).save(path)
    return hf.load(path, jobs=1)


def measure(
    name: str, models: dict[str, hf.Detector], peer: Callable, timed: int, accuracy: bool
) -> dict[str, float]:
    """Each image goes to all in turn, so that other work on the machine slows them alike."""
    test, times = common.read_split(name, "test"), []
    for each in models.values():
        each.predict(test[0].read())
    for sample in test[:: -(-len(test) // timed)]:
        work = {kind: partial(each.predict, sample.read()) for kind, each in models.items()}
        ours = [fastest(run, 1 if kind == "default" else 2) for kind, run in work.items()]
        times.append([*peer(sample.path), *ours])
    figures = dict(zip(["PyTorch", "ONNX", *models], np.mean(times, 0), strict=True))
    for kind, each in models.items():
        figures |= {f"{kind} / {x}": figures[kind] / figures[x] for x in ("PyTorch", "ONNX")}
        figures |= {f"{kind} AP": 100 * hf.evaluate(each, test).ap} if accuracy else {}
    return figures


def main(
    *,
    sets: common.Names = common.TWELVE,
    kinds: common.Names = KINDS,
    work: Path | None = None,
    timed: int = 10,
    accuracy: bool = False,
) -> None:
    """Print CPU seconds for an image in memory, and their ratios.

    Parameters
    ----------
    kinds
        The default model, and the fast one that it taught on the sets with images to spare.
    work
        A folder that keeps YOLO and the models, as SET-default.safetensors and SET-taught.
    timed
        The most test images to time, evenly spaced.
    accuracy
        Also score each model on the whole test split.
    """
    columns = ["PyTorch", "ONNX"]
    for kind in kinds:
        columns += [kind, f"{kind} / PyTorch", f"{kind} / ONNX", *[f"{kind} AP"] * accuracy]

    def rows(folder: Path, peer: Callable) -> Iterator[list[str]]:
        table = []
        for name in sets:
            own = [kind for kind in kinds if kind == "default" or name in common.FEW_SHOT_SETS]
            figures = measure(name, {x: model(name, x, folder) for x in own}, peer, timed, accuracy)
            table.append([figures.get(column, np.nan) for column in columns])
            yield [name, *(f"{x:.3g}" if x == x else "" for x in table[-1])]
        for name, summary in ("median", np.nanmedian), ("mean", np.nanmean):
            yield [name, *(f"{x:.3g}" for x in summary(table, axis=0))]

    with tempfile.TemporaryDirectory() as scratch:
        folder = (work or Path(scratch)).resolve()
        with yolo(folder / "yolo") as peer:
            common.print_table(["set", *columns], rows(folder, peer))


if __name__ == "__main__":
    cyclopts.run(main)
