"""A dataset from images and boxes that are already in Python."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from houghforest.data import Dataset
from houghforest.data.arrays import Bools, Floats
from houghforest.data.boxes import as_boxes, from_centres, sides
from houghforest.errors import InputError
from houghforest.io.builder import Builder
from houghforest.io.files import reading
from houghforest.io.images import DepthLike, ImageLike, as_raster
from houghforest.io.sheet import DEFAULT_CLASS, LARGEST_FRACTION, Sheet

_SOURCE = Path("the arrays")
_CONVENTIONS = {
    "x, y, width, height": lambda b: np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]),
    "centre x, centre y, width, height": lambda b: from_centres(b[:, :2], b[:, 2:]),
    "y0, x0, y1, x1": lambda b: b[:, [1, 0, 3, 2]],
}
# Another convention is plain where one share of the boxes fails as corners, and another fits it.
_FAILING, _FITTING = 0.2, 0.9
_OVERSHOOT = 0.02


def dataset_from_arrays(
    images: Sequence[ImageLike],
    boxes: Sequence[ArrayLike] | None,
    labels: Sequence[Sequence[str | int]] | None = None,
    depths: Sequence[DepthLike | None] | None = None,
    points: Sequence[ArrayLike] | None = None,
) -> Dataset:
    """Labelled images, mended and counted as those of a label file are.

    Args:
        images: Paths, arrays or Pillow images.
        boxes: For each image, `(n, 4)` corners `x0, y0, x1, y1`.
        labels: For each image, the class name or number of each box; one class if left out.
        depths: For each image, a depth map.
        points: For each image, `(n, 2)` dots `x, y`. Their labels follow those of the boxes.
    """
    images = _listed("images", images)
    boxes = _listed("boxes", [()] * len(images) if boxes is None else boxes, len(images))
    points = _listed("points", [()] * len(images) if points is None else points, len(images))
    labels = None if labels is None else _listed("labels", labels, len(images))
    depths = None if depths is None else _listed("depths", depths, len(images))
    builder, numbers = Builder(_SOURCE), set()
    for index, image in enumerate(images):
        sheet = _sheet(builder, index, image, None if depths is None else depths[index])
        with reading(sheet.name, "a labelled image"):
            corners = _rows("boxes", boxes[index], 4) + _rows("points", points[index], 2)
            names = [DEFAULT_CLASS] * len(corners) if labels is None else labels[index]
            names = np.atleast_1d(names).tolist()
            if len(names) != len(corners):
                raise ValueError(f"it has {len(corners)} objects, but {len(names)} labels")
            for name, box in zip(names, corners, strict=True):
                if not isinstance(name, str | int | float) or name != name:
                    raise ValueError(f"a label is {name!r:.80}, where a name or number is needed")
                if not isinstance(name, str) and name == int(name):
                    numbers.add(name := int(name))
                (sheet.add_dots if len(box) == 2 else sheet.add_box)(str(name), box)
    for number in sorted(numbers):
        builder.declare(str(number), number)
    _check_convention(builder.sheets)
    return builder.finish()


def _listed(what: str, values: Any, count: int | None = None) -> list[Any]:
    is_scalar = getattr(values, "ndim", 1) == 0
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable) or is_scalar:
        raise InputError(
            f"{what} must be a list with an entry for each image, not {type(values).__name__}"
        )
    entries = list(values)
    if count not in (None, len(entries)):
        raise InputError(f"there are {count} images, but {what} for {len(entries)}")
    return entries


def _rows(what: str, given: Any, width: int) -> list[list[float]]:
    try:
        rows = np.asarray(given, float)
    except (TypeError, ValueError):
        message = f"its {what} are {given!r:.80}, where (n, {width}) numbers are needed"
        raise ValueError(message) from None
    if rows.size and (rows.ndim > 2 or rows.shape[-1:] != (width,)):
        hint = "; dots are given as points=" if rows.shape[1:] == (2,) else ""
        raise ValueError(f"its {what} have shape {rows.shape}, where (n, {width}) is needed{hint}")
    return rows.reshape(-1, width).tolist()


def _check_convention(sheets: list[Sheet]) -> None:
    """Refuses boxes that make sense only as something other than corners in pixels."""
    given = as_boxes([row.box for sheet in sheets for row in sheet.rows])
    sizes = as_boxes([sheet.size * 2 for sheet in sheets for _ in sheet.rows])
    is_dot = np.array([row.is_dot for sheet in sheets for row in sheet.rows], bool)

    def fit(boxes: Floats) -> Bools:
        inside = (boxes >= -_OVERSHOOT * sizes) & (boxes <= (1 + _OVERSHOOT) * sizes)
        return inside.all(1) & (is_dot | (sides(boxes).min(1) > 0))

    likely = []
    if len(given) and given.max() <= LARGEST_FRACTION and (given % 1).any():
        likely = ["fractions of the image"]
    elif np.count_nonzero(~fit(given)) >= max(2, _FAILING * len(given)):
        likely = [
            name for name, read in _CONVENTIONS.items() if fit(read(given)).mean() >= _FITTING
        ]
    if likely and is_dot.all():
        kind = "y, x" if "y0, x0, y1, x1" in likely else likely[0]
        raise InputError(f"the points seem to be {kind}. Convert them to pixels: x, y")
    if likely:
        raise InputError(
            f"the boxes seem to be {'; or '.join(likely)}. "
            "Convert them to corners in pixels: x0, y0, x1, y1"
        )


def _sheet(builder: Builder, index: int, image: ImageLike, depth: DepthLike | None) -> Sheet:
    sheet = Sheet(f"image {index}", _SOURCE)
    if isinstance(image, str | os.PathLike):
        builder.attach(sheet, Path(image))
        if sheet.fault:
            raise InputError(f"{image}: {sheet.fault.detail}")
        sheet.read = partial(as_raster, image, depth)
    else:
        raster = as_raster(image, depth)
        sheet.size, sheet.read = raster.size, partial(as_raster, raster)
    builder.sheets.append(sheet)
    return sheet
