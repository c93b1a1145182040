"""Counts and measurements as CSV, written row by row."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from houghforest.data import Detections, PixelSize, boxes
from houghforest.data.measurements import measure
from houghforest.errors import InputError
from houghforest.io.formats.table import as_text
from houghforest.io.output import Guard

_PIXEL_SIZE = re.compile(r"(\d*\.?\d+(?:e-?\d+)?)\s*(?:x\s*(\d*\.?\d+)\s*)?([^\W\d]+)(?:/\w+)?")


def parse_pixel_size(text: str) -> PixelSize:
    """A pixel's side and its unit, or its width and height.

    >>> parse_pixel_size("0.65um"), parse_pixel_size("1 x 2 mm/px")
    (PixelSize(x=0.65, y=0.65, unit='um'), PixelSize(x=1.0, y=2.0, unit='mm'))
    """
    if parts := _PIXEL_SIZE.fullmatch(text.strip()):
        size = PixelSize(float(parts[1]), float(parts[2] or parts[1]), parts[3])
        if all(0 < side < math.inf for side in size[:2]):
            return size
    raise InputError(f"the pixel size is {text!r}, but it must be like 0.65um or 0.5x0.6mm")


@contextmanager
def count_table(
    path: Path, classes: Sequence[str], guard: Guard, timed: bool = False
) -> Iterator[Callable[..., None]]:
    """Gives `add(image_name, found)`: a row for the image, with a column for each class.

    A `timed` table has two more columns, for a third argument: a video frame's number and time.
    """
    with _rows(path, ["image", *["frame", "seconds"] * timed, *classes], guard) as write:

        def add(image: str, found: Detections, frame: tuple[int, float] | None = None) -> None:
            write([image, *(frame or ["", ""] * timed), *found.counts.values()])

        yield add


@contextmanager
def object_table(
    path: Path, masks: bool, guard: Guard
) -> Iterator[Callable[[str, Detections, PixelSize | None], None]]:
    """Gives `add(image_name, found, pixel_size)`: a row of measurements for each object."""
    outlines: list[None] | None = [] if masks else None
    nothing = Detections(boxes.as_boxes(), np.zeros(0, int), np.zeros(0), (), (0, 0), outlines)
    names = list(measure(nothing))
    with _rows(path, ["image", "object", *names], guard) as write:

        def add(image: str, found: Detections, pixel_size: PixelSize | None) -> None:
            columns = measure(found, pixel_size)
            blank = [""] * len(found)
            for number in range(len(found)):
                write([image, number + 1, *(columns.get(name, blank)[number] for name in names)])

        yield add


@contextmanager
def _rows(
    path: Path, header: list[str], guard: Guard
) -> Iterator[Callable[[Iterable[object]], None]]:
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: a table is written as CSV; name a .csv file")
    # Without the byte order mark, Excel garbles "µm" and every other name outside ASCII.
    with (
        guard.writing(path) as temporary,
        temporary.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        table = csv.writer(file)

        def write(row: Iterable[object]) -> None:
            table.writerow(map(_cell, row))

        write(header)
        yield write


def _cell(value: object) -> object:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value + 0:.7g}"
    return as_text(value) if isinstance(value, str) else value
