"""Counts and measurements as CSV, written row by row."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from houghforest.data import Detections, PixelSize, measurements
from houghforest.data.arrays import Array
from houghforest.errors import InputError
from houghforest.io.formats.table import as_text
from houghforest.io.images import ImageLike, raster_of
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
    path: Path, classes: Sequence[str], guard: Guard, timed: bool = False, marked: bool = False
) -> Iterator[Callable[..., None]]:
    """Gives `add(image_name, found)`: a row for the image, with a column for each class.

    A `timed` table has two more columns, for a third argument: a video frame's number and time.
    A `marked` one ends in a column that is 1 for an unfamiliar image.
    """
    with _rows(path, guard) as write:
        write(["image", *["frame", "seconds"] * timed, *classes, *["unfamiliar"] * marked])

        def add(image: str, found: Detections, frame: tuple[int, float] | None = None) -> None:
            mark = [int(bool(found.unfamiliar))] * marked
            write([image, *(frame or ["", ""] * timed), *found.counts.values(), *mark])

        yield add


def measure(
    image: ImageLike, found: Detections, pixel_size: PixelSize | None = None
) -> dict[str, Array]:
    """The columns of `predict --measurements`, with a row for each object.

    Args:
        image: The one that was searched. With masks, its values in each are summed up by band.
        pixel_size: By default, what the file states.
    """
    raster = raster_of(image, found)
    columns = measurements.measure(found, pixel_size or raster.pixel_size)
    return columns if found.outlines is None else columns | measurements.band_columns(found, raster)


@contextmanager
def object_table(path: Path, guard: Guard) -> Iterator[Callable[[str, dict[str, Array]], None]]:
    """Gives `add(image_name, columns)`: a row of measurements for each object."""
    names: list[str] = []
    with _rows(path, guard) as write:

        def add(image: str, columns: dict[str, Array]) -> None:
            if not names:
                # Grey images may be mixed with colour ones. A model takes no other mixture.
                colour = measurements.band_names(3) if "band1_mean" in columns else []
                is_grey = "band2_mean" not in columns
                names.extend(dict.fromkeys([*columns, *colour * is_grey]))
                write(["image", "object", *names])
            blank = [""] * len(columns["class"])
            rows = zip(*(columns.get(name, blank) for name in names), strict=True)
            for number, row in enumerate(rows, 1):
                write([image, number, *row])

        yield add


@contextmanager
def area_table(
    path: Path, classes: Sequence[str], guard: Guard
) -> Iterator[Callable[[str, Array, PixelSize | None], None]]:
    """Gives `add(image_name, pixels, pixel_size)`: a row for each class of a class map.

    A share is of the pixels with data, and an area is in the square of `unit`.
    """
    with _rows(path, guard) as write:
        write(["image", "class", "share", "area_px", "unit", "area"])

        def add(image: str, pixels: Array, size: PixelSize | None) -> None:
            unit, each = (size.unit, size.x * size.y) if size else ("", np.nan)
            for name, own in zip(classes, pixels, strict=True):
                write([image, name, own / max(pixels.sum(), 1), own, unit, own * each])

        yield add


@contextmanager
def _rows(path: Path, guard: Guard) -> Iterator[Callable[[Iterable[object]], None]]:
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: a table is written as CSV; name a .csv file")
    # Without the byte order mark, Excel garbles "µm" and every other name outside ASCII.
    with (
        guard.writing(path) as temporary,
        temporary.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        table = csv.writer(file)
        yield lambda row: table.writerow(map(_cell, row))


def _cell(value: object) -> object:
    if isinstance(value, float | np.floating):
        digits = 15 if float(value).is_integer() else 7  # Sums of pixels stay exact.
        return "" if np.isnan(value) else f"{value + 0:.{digits}g}"
    return as_text(value) if isinstance(value, str) else value
