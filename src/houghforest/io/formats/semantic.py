"""A class for every pixel: lists of stems beside `images/`, `labels/` and `classes.txt`."""

from functools import partial
from pathlib import Path

import numpy as np

from houghforest.data import VOID
from houghforest.data.arrays import Ints
from houghforest.errors import InputError
from houghforest.io.builder import Builder
from houghforest.io.files import read_lines, walk
from houghforest.io.images import read_values
from houghforest.io.lookup import ImageLookup, stem

_VOID_VALUES = (255, 65535, -1)


def read(builder: Builder, file: Path, _: object = None) -> None:
    """Adds the images that one list names, or all those of the folder `labels`."""
    classes = read_lines(class_list := file.with_name("classes.txt"))
    if not 0 < len(classes) == len(set(classes)):
        raise InputError(f"{class_list}: must name each class once, on a line of its own")
    for number, name in enumerate(classes):
        builder.declare(name, number)
    folder = file.with_name("labels")
    labels = ImageLookup(folder)
    for line in [p.stem for p in walk(file, 0)] if file == folder else read_lines(file):
        if label := labels.find(stem(line) + ".png", folder):
            sheet = builder.sheet(line, file, split=builder.split_of(file))
            builder.files |= {label, class_list}
            sheet.read_classes = partial(_read_classes, label, len(classes), sheet.size)
        else:
            builder.leave_out([line], file, "unlabelled image", f"has no label image in {folder}")


def _read_classes(path: Path, count: int, size: tuple[int, int]) -> Ints:
    values = read_values(path, "a label image").astype(np.int32)
    if all(size) and values.shape != size[::-1]:
        raise InputError(
            f"{path}: is {values.shape[1]} x {values.shape[0]} pixels, "
            f"but its image is {size[0]} x {size[1]}"
        )
    outside = (values < 0) | (values >= count)
    if len(strays := np.setdiff1d(values[outside], _VOID_VALUES)):
        raise InputError(
            f"{path}: holds the value {strays[0]}, but classes.txt names only 0 to {count - 1}, "
            "and unlabelled pixels are 255"
        )
    values[outside] = VOID
    return values
