"""A dataset from images and boxes that are already in Python."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from houghforest.data import Dataset
from houghforest.errors import InputError
from houghforest.io.builder import Builder
from houghforest.io.files import reading
from houghforest.io.images import DepthLike, ImageLike, as_raster
from houghforest.io.sheet import DEFAULT_CLASS, Sheet

_SOURCE = Path("the arrays")


def dataset_from_arrays(
    images: Sequence[ImageLike],
    boxes: Sequence[ArrayLike],
    labels: Sequence[Sequence[str | int]] | None = None,
    depths: Sequence[DepthLike | None] | None = None,
) -> Dataset:
    """Labelled images, mended and counted as those of a label file are.

    Args:
        images: Paths, arrays or Pillow images.
        boxes: For each image, `(n, 4)` corners `x0, y0, x1, y1`.
        labels: For each image, the class name or number of each box; one class if left out.
        depths: For each image, a depth map.
    """
    if isinstance(images, str | os.PathLike) or not hasattr(images, "__len__"):
        raise InputError("images must be a list, with one path or array for each image")
    for what, values in {"boxes": boxes, "labels": labels, "depths": depths}.items():
        if values is not None and len(values) != len(images):
            raise InputError(f"there are {len(images)} images, but {what} for {len(values)}")
    builder, numbers = Builder(_SOURCE), set()
    for index, image in enumerate(images):
        sheet = _sheet(builder, index, image, None if depths is None else depths[index])
        with reading(sheet.name, "a labelled image"):
            corners = np.asarray(boxes[index], float)
            if corners.size and (corners.ndim > 2 or corners.shape[-1:] != (4,)):
                raise ValueError(f"its boxes have shape {corners.shape}, where (n, 4) is needed")
            corners = corners.reshape(-1, 4)
            names = [DEFAULT_CLASS] * len(corners) if labels is None else labels[index]
            names = np.atleast_1d(names).tolist()
            if len(names) != len(corners):
                raise ValueError(f"it has {len(corners)} boxes, but {len(names)} labels")
            for name, box in zip(names, corners.tolist(), strict=True):
                if not isinstance(name, str) and name == int(name):
                    numbers.add(name := int(name))
                sheet.add_box(str(name), box)
    for number in sorted(numbers):
        builder.declare(str(number), number)
    return builder.finish()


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
