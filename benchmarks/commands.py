"""Wall time of every command and Python call on a small job: `python -m benchmarks.commands`."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cyclopts

import houghforest as hf
from benchmarks import common
from benchmarks.scaling import wall

IMAGES = 10


def commands(folder: Path) -> Iterator[list[str]]:
    """Each as a process: first with only what those before it cached, and then at its best."""
    labels = common.data_folder("pennfudan") / "train.json"
    image, model = common.read_split("pennfudan", "test")[0].path, folder / "model.safetensors"
    (folder / "new").mkdir()
    for sample in common.read_split("pennfudan", "test")[:IMAGES]:
        shutil.copy(sample.path, folder / "new")
    lines = {
        "--help": ["--help"],
        "inspect DATA": ["inspect", labels],
        f"train, {IMAGES} images": ["train", labels, "--limit", IMAGES, "-o", model],
        "inspect MODEL": ["inspect", model],
        "predict, 1 image": ["predict", model, image, "-o", folder / "found.json"],
        "predict --masks": ["predict", model, image, "-o", folder / "masks.json", "--masks"],
        "explain": ["explain", model, image, "-o", folder / "why.png"],
        "votes": ["votes", model, image, "-o", folder / "votes.png"],
        f"suggest, {IMAGES} images": ["suggest", model, folder / "new", "-n", 2],
        "evaluate, 70 images": ["evaluate", model, labels.with_name("test.json")],
        "demo": ["demo", "-o", folder / "demo"],
    }
    fresh = {"NUMBA_CACHE_DIR": f"{folder}/kernels", "HOUGHFOREST_CACHE": f"{folder}/cache"}
    run = partial(subprocess.run, env=os.environ | fresh, capture_output=True, check=True)
    for name, line in lines.items():
        work = partial(run, [sys.executable, "-m", "houghforest", *map(str, line)])
        first, again = wall(work), wall(work)
        again = min(again, wall(work), wall(work)) if again < 2 else again
        yield [name, *seconds(first, again)]


def calls(folder: Path) -> Iterator[list[str]]:
    """Each twice in this process, with the kernels on disk."""
    image, path = common.read_split("pennfudan", "test")[0].path, folder / "model.safetensors"

    def twice(name: str, work: Callable[[], object]) -> list[str]:
        return [name, *seconds(wall(work), wall(work))]

    yield twice("read_dataset", partial(common.read_split, "pennfudan", "train"))
    yield twice("load", lambda: hf.load(path))
    model = hf.load(path)
    yield twice("predict", partial(model.predict, image))
    yield twice("predict(masks=True)", partial(model.predict, image, masks=True))
    yield twice("explain", partial(model.explain, image, model.predict(image)[0]))
    yield twice("hough_space", partial(model.hough_space, image))
    yield twice("save", partial(model.save, folder / "again.safetensors"))


def seconds(*times: float) -> list[str]:
    return [f"{each:.2f}" for each in times]


def main() -> None:
    """Print a table of commands and one of calls, in wall seconds on all cores."""
    with tempfile.TemporaryDirectory() as folder:
        common.print_table(["command", "first time", "again"], commands(Path(folder)))
        common.print_table(["call", "first time", "again"], calls(Path(folder)))


if __name__ == "__main__":
    cyclopts.run(main)
