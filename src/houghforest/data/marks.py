"""Boxes that say where the labels are complete, drawn in any tool under a reserved class name."""

from dataclasses import replace
from itertools import compress, pairwise

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.data.boxes import as_boxes
from houghforest.data.dataset import Dataset, Sample

LABELLED = ("_labelled_", "_labeled_")
"""Every object in this box is labelled. The rest of the image is neither object nor background."""
IGNORE = ("_ignore_",)
"""This box is neither object nor background."""


def is_reserved(name: str) -> bool:
    """Whether boxes of this class are marks, and not objects."""
    return name.lower() in LABELLED + IGNORE


def apply_marks(dataset: Dataset) -> Dataset:
    """Turn boxes of the reserved classes into ignore regions, and drop those classes."""
    names = np.array([name.strip().lower() for name in dataset.classes], str)
    is_labelled, is_ignore = np.isin(names, LABELLED), np.isin(names, IGNORE)
    is_real = ~(is_labelled | is_ignore)
    if is_real.all():
        return dataset

    def marked(sample: Sample) -> Sample:
        drawn = sample.objects
        ignore = [sample.ignore, drawn.xyxy[is_ignore[drawn.class_id]]]
        if len(complete := drawn.xyxy[is_labelled[drawn.class_id]]):
            ignore.append(outside(complete, drawn.size))
        return replace(sample, ignore=np.concatenate(ignore))

    classes = tuple(compress(dataset.classes, is_real))
    return replace(dataset, samples=list(map(marked, dataset))).with_classes(classes)


def outside(areas: Floats, size: tuple[int, int]) -> Floats:
    """Boxes that tile the part of an image that no area covers.

    >>> outside(as_boxes([0, 0, 4, 10]), (10, 10))
    array([[ 4.,  0., 10., 10.]])
    """
    rows = np.unique([0, size[1], *areas[:, 1::2].ravel()])
    gaps = []
    for top, bottom in pairwise(rows):
        crossing = areas[(areas[:, 1] <= top) & (bottom <= areas[:, 3])]
        left = 0
        for x0, x1 in [*sorted(crossing[:, 0::2].tolist()), (size[0], size[0])]:
            if x0 > left:
                gaps.append((left, top, x0, bottom))
            left = max(left, x1)
    return as_boxes(gaps)
