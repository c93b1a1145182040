"""Every command, call and endpoint, on small and large inputs: `python -m benchmarks.commands`."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import cyclopts
import numpy as np
import tifffile

import houghforest as hf
from benchmarks import common
from benchmarks.serving import serving
from benchmarks.speed import run_module

SET, FEW, MOSAIC_SIDE = "pennfudan", 10, 10


def make_inputs(folder: Path) -> dict[str, Path]:
    """One image, a folder of the test images, and a mosaic of copies of the first."""
    test, (many, mosaic) = common.read_split(SET, "test"), (folder / "many", folder / "mosaic.tif")
    many.mkdir()
    for sample in test:
        shutil.copy(sample.path, many)
    pixels = np.tile(test[0].read().pixels, (MOSAIC_SIDE, MOSAIC_SIDE, 1))
    tifffile.imwrite(mosaic, pixels, tile=(512, 512))
    return {"1 image": test[0].path, "mosaic": mosaic, f"{len(test)} images": many}


def commands(folder: Path, model: Path, inputs: dict[str, Path]) -> Iterator[tuple[str, list]]:
    """The name and the arguments of each, with a trained model."""
    labels, (*pictures, (counted, many)) = common.data_folder(SET) / "test.json", inputs.items()
    x, y = common.read_split(SET, "test")[0].objects.points[0]
    yield "--help", ["--help"]
    yield "inspect DATA --sheet", ["inspect", labels, "--sheet", folder / "sheet.jpg"]
    yield "inspect MODEL", ["inspect", model]
    for number, (name, path) in enumerate(inputs.items()):
        predict, output = ["predict", model, path], folder / f"found{number}"
        yield f"predict, {name}", [*predict, "-o", output]
        more = "--masks", "--overlays", output, "--measurements", output / "objects.csv"
        yield f"predict with masks, overlays and measurements, {name}", [*predict, *more]
    for name, path in pictures:
        drawn = model, path, "-o", folder / "drawn.png"
        yield f"explain --at, {name}", ["explain", *drawn, "--at", x, y]
        yield f"votes, {name}", ["votes", *drawn]
    yield f"count, {counted}", ["count", model, many]
    yield f"suggest, {counted}", ["suggest", model, many, "-n", 2]
    yield (
        f"evaluate --report, {counted}",
        ["evaluate", model, labels, "--report", folder / "a.html"],
    )


def calls(folder: Path, path: Path, inputs: dict[str, Path]) -> Iterator[tuple[str, Callable]]:
    model = hf.load(path)
    model.predict(inputs["1 image"], masks=True)
    yield "read_dataset", partial(common.read_split, SET, "train")
    yield "load", partial(hf.load, path)
    yield "save", partial(model.save, folder / "again.safetensors")
    for name in "1 image", "mosaic":
        image = inputs[name]
        found = model.predict(image, masks=True)
        yield f"predict, {name}", partial(model.predict, image)
        yield f"explain, {name}", partial(model.explain, image, found[0])
        yield f"hough_space, {name}", partial(model.hough_space, image)
        yield f"overlay, {name}", partial(hf.overlay, image, found)
        yield f"measure, {name}", partial(hf.measure, image, found)


def endpoints(model: Path, image: Path) -> Iterator[list[str]]:
    """Of `serve`. `benchmarks.serving` times it under load, and the labelling page."""
    bodies = dict.fromkeys(["", "health", "model"])
    bodies |= dict.fromkeys(["predict", "predict?masks=true"], image.read_bytes())
    with serving("serve", model, "--port", 0) as server:
        for path, body in bodies.items():
            server.ask(path, body)
            _, seconds = server.timed(lambda x=path: [server.ask(x, bodies[x]) for _ in range(FEW)])
            yield [f"/{path}", f"{seconds / FEW:.3f}"]


def main(*, model: Path | None = None, cold: bool = False) -> None:
    """Print CPU seconds on all threads.

    Parameters
    ----------
    model
        A model of pennfudan. Without one, `train` and `demo` are timed too.
    cold
        Begin without compiled kernels or converted networks, as after installation.
    """

    def row(name: str, line: list) -> list[str]:
        seconds, megabytes = run_module("houghforest", *line)
        return [name, f"{seconds:.2f}", f"{megabytes:.0f}"]

    with tempfile.TemporaryDirectory() as scratch:
        folder, lines = Path(scratch), []
        inputs, labels = make_inputs(folder), common.data_folder(SET) / "train.json"
        if not model:
            train = ["train", labels, "-o", model := folder / "model.safetensors"]
            lines += [(f"train, {FEW} images", [*train, "--limit", FEW]), ("train, all", train)]
            lines += [("demo", ["demo", "-o", folder / "demo"])]
        lines += commands(folder, model, inputs)
        fresh = {"NUMBA_CACHE_DIR": f"{folder}/kernels", "HOUGHFOREST_CACHE": f"{folder}/cache"}
        with mock.patch.dict(os.environ, fresh if cold else {}):
            common.print_table(["command", "seconds", "MB"], (row(*line) for line in lines))
        timed = ([name, f"{common.timed(x)[1]:.3f}"] for name, x in calls(folder, model, inputs))
        common.print_table(["call", "seconds"], timed)
        common.print_table(["endpoint", "seconds"], endpoints(model, inputs["1 image"]))


if __name__ == "__main__":
    cyclopts.run(main)
