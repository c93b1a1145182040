"""Large jobs: accuracy at other sizes, time and memory as a job grows, and use of two cores.

Linux only, since peak memory is read from /proc.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import cycle, islice, product
from pathlib import Path

import cv2
import cyclopts
import numpy as np
import tifffile
from PIL import Image

import houghforest as hf
from benchmarks.common import FEW, Names, empty_cache, percent, print_table, read_split, timed
from houghforest.data import Raster, Sample

MOSAIC_SIDE = 4
ENLARGEMENT = 4
"""The large TIFFs show the cells this much larger, which makes them 16 times quicker to search."""

MEASURED = """
import re, sys, time
from houghforest.cli import main

status = main(sys.argv[1:])
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(time.process_time(), int(peak) * 1024)
sys.exit(status)
"""


def main(parts: Names = (), work: Path | None = None) -> None:
    """Run some of the parts mosaic, doubled, images, pixels, many, large and cores, or all.

    Parameters
    ----------
    work
        A folder that keeps the trained models between runs.
    """
    with tempfile.TemporaryDirectory() as scratch:
        for name in parts or PARTS:
            PARTS[name](work or Path(scratch))


def mosaic(work: Path) -> None:
    """Test images of bccd, apart and joined."""
    model, test = hf.load(model_file("bccd", work)), read_split("bccd", "test")
    each = MOSAIC_SIDE**2
    test = test[: len(test) // each * each]
    joined = [join(test.samples[first : first + each]) for first in range(0, len(test), each)]
    compare(model, {"bccd, apart": test, "bccd, in mosaics": replace(test, samples=joined)})


def doubled(work: Path) -> None:
    """Test images of pennfudan at their own size and at twice that."""
    model, test = hf.load(model_file("pennfudan", work)), read_split("pennfudan", "test")
    twice = replace(test, samples=[resized(sample, 2) for sample in test])
    compare(model, {"pennfudan": test, "pennfudan, twice the size": twice})


def images(work: Path, counts: Sequence[int] = (100, 1000, 10_000)) -> None:
    """`predict` on ever more small images."""
    crops = [sample.read().pixels[:80, :80] for sample in read_split("bccd", "test")[:50]]

    def row(count: int) -> list[object]:
        with tempfile.TemporaryDirectory() as folder:
            for number, crop in enumerate(islice(cycle(crops), count)):
                Image.fromarray(crop).save(f"{folder}/{number}.jpg")
            line = model_file("bccd", work), folder, "-o", f"{folder}/found.json", "--scale", 1
            return [f"{count:,}", *measured("predict", *line)]

    row(2)  # Compiles the kernels.
    print_table(["images", "CPU s", "peak MB"], map(row, counts))


def pixels(work: Path, sides: Sequence[int] = (2000, 5000, 10_000, 20_000)) -> None:
    """`predict --masks` on ever larger tiled TIFFs."""

    def row(side: int) -> list[object]:
        with tempfile.TemporaryDirectory() as folder:
            image, found = Path(folder, "mosaic.tif"), Path(folder, "found.json")
            save_mosaic(image, side)
            options = "-o", found, "--masks", "--scale", ENLARGEMENT
            cost = measured("predict", model_file("bccd", work), image, *options)
            return [side**2 // 10**6, len(json.loads(found.read_text())["annotations"]), *cost]

    row(1280)  # Compiles the kernels.
    print_table(["megapixels", "objects", "CPU s", "peak MB"], map(row, sides))


def many(work: Path) -> None:
    """`train` on 1,000 images. They repeat, so the backbone runs once on each and is cached."""
    train("1,000 of bccd", list(islice(cycle(read_split("bccd", "train")[:50]), 1000)))


def large(work: Path) -> None:
    """`train` on 85 images of 12 megapixels."""
    samples = read_split("pennfudan", "train")[:85]
    zooms = (np.sqrt(12e6 / np.prod(sample.objects.size)) for sample in samples)
    train("85 of pennfudan at 12 megapixels", list(map(resized, samples, zooms)))


def cores(work: Path, train_on: int = FEW, predict_on: int = 60) -> None:
    """Wall time on one core, on two, and on two Dask workers. It needs a quiet machine."""
    from distributed import Client

    data = read_split("pennfudan", "train")
    paths = [sample.path for sample in data[FEW : FEW + predict_on]]
    model = hf.Detector().fit(data[:3])  # Loads the kernels and the backbone.

    def fit(jobs: int) -> None:
        nonlocal model
        with empty_cache():
            model = hf.Detector(jobs=jobs).fit(data[:train_on])

    def predict(jobs: int, client: object = None, some: slice = slice(None)) -> None:
        list(hf.predict_files(model.on_threads(jobs), paths[some], client=client))

    model.predict(paths[0])
    training = np.median([[wall(partial(fit, jobs)) for jobs in (1, 2)] for _ in range(3)], axis=0)
    local = [wall(partial(predict, jobs)) for jobs in (1, 2)]
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(**cluster, dashboard_address=None) as client:
        predict(1, client, slice(8))
        far = wall(partial(predict, 1, client))
    rows = [
        (f"train on {train_on} images: one thread, two", *training),
        (f"predict {len(paths)} images: one thread, two", *local),
        (f"predict {len(paths)} images: two Dask workers, two threads", far, local[1]),
    ]
    header = ["work", "first, s", "second, s", "ratio"]
    print_table(header, ([name, f"{a:.1f}", f"{b:.1f}", f"{a / b:.2f}"] for name, a, b in rows))


def wall(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def model_file(name: str, work: Path) -> Path:
    path = work / f"{name}.safetensors"
    if not path.exists():
        hf.Detector().fit(read_split(name, "train")[:FEW]).save(path)
    return path


def measured(*arguments: object) -> list[str]:
    """The CPU time and peak memory of a command on two threads, in a process of its own."""
    command = [sys.executable, "-c", MEASURED, *map(str, arguments), "--jobs", "2"]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    seconds, peak = map(float, result.stdout.split()[-2:])
    return [f"{seconds:.1f}", f"{peak / 1e6:.0f}"]


def compare(model: "hf.Detector", datasets: dict[str, "hf.Dataset"]) -> None:
    def row(name: str) -> list[object]:
        result, seconds = timed(partial(hf.evaluate, model, datasets[name]))
        scores = percent([result.ap50]), percent([result.ap])
        rescaled = sum(matches.found.scale != 1 for matches in result.matches)
        return [name, len(datasets[name]), rescaled, *scores, f"{seconds:.0f}"]

    print_table(["images", "count", "rescaled", "AP50", "AP", "CPU s"], map(row, datasets))


def join(samples: Sequence[Sample]) -> Sample:
    """Images of one size as a square mosaic."""
    width, height = samples[0].objects.size
    shifts = [(x * width, y * height) * 2 for y, x in product(range(MOSAIC_SIDE), repeat=2)]
    grid = np.reshape([s.read().pixels for s in samples], (MOSAIC_SIDE, -1, height, width, 3))
    raster = Raster(np.vstack([np.hstack(row) for row in grid]))
    objects = hf.Detections(
        np.concatenate([s.objects.xyxy + by for s, by in zip(samples, shifts, strict=True)]),
        np.concatenate([sample.objects.class_id for sample in samples]),
        np.concatenate([sample.objects.confidence for sample in samples]),
        samples[0].objects.classes,
        raster.size,
    )
    crowd = np.concatenate([sample.crowd for sample in samples])
    return Sample(f"mosaic from {samples[0].name}", lambda: raster, objects, crowd)


def resized(sample: Sample, zoom: float) -> Sample:
    width, height = (round(side * zoom) for side in sample.objects.size)

    def read() -> Raster:
        return Raster(
            cv2.resize(sample.read().pixels, (width, height), None, 0, 0, cv2.INTER_CUBIC)
        )

    xyxy = sample.objects.xyxy * zoom
    objects = replace(sample.objects, xyxy=xyxy, size=(width, height), outlines=None)
    return replace(sample, read=read, objects=objects, ignore=sample.ignore * zoom, path=None)


def save_mosaic(path: Path, side: int, tile: int = 320) -> None:
    """Enlarged test images of bccd side by side, written a tile at a time."""
    samples = [resized(sample, ENLARGEMENT) for sample in read_split("bccd", "test")]
    width, height = samples[0].objects.size
    across = -(-side // width)
    read = lru_cache(across)(lambda number: samples[number % len(samples)].read().pixels)

    def tiles() -> Iterator[np.ndarray]:
        for y, x in product(range(0, side, tile), repeat=2):
            yield read(y // height * across + x // width)[y % height :, x % width :][:tile, :tile]

    layout = {"shape": (side, side, 3), "dtype": "u1", "tile": (tile, tile)}
    tifffile.imwrite(path, tiles(), **layout, compression="jpeg", maxworkers=1)


def train(title: str, samples: Sequence[Sample]) -> None:
    """Save the samples as a table beside their images, and measure the `train` command."""
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), ["filename,class,xmin,ymin,xmax,ymax"]
        for number, sample in enumerate(samples):
            image = folder / f"{number}.jpg"
            if sample.path:
                shutil.copy(sample.path, image)
            else:
                Image.fromarray(sample.read().pixels).save(image, quality=90)
            objects = zip(sample.objects.class_name, sample.objects.xyxy, strict=True)
            rows += [",".join(map(str, [image.name, label, *box])) for label, box in objects]
        (folder / "labels.csv").write_text("\n".join(rows))
        cost = measured("train", folder / "labels.csv", "-o", folder / "model.safetensors")
    print_table(["training images", "CPU s", "peak MB"], [[title, *cost]])


PARTS = {part.__name__: part for part in (mosaic, doubled, images, pixels, many, large, cores)}

if __name__ == "__main__":
    cyclopts.run(main)
