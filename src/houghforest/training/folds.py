"""Dealing images, or parts of them, into folds. Every stage holds back the same ones."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Floats, Ints

FOLDS = 3
"""Every learner has this many members, and member `k` never sees fold `k`. Later stages then train
on honest output, and the out-of-fold estimate of accuracy costs nothing more."""

NO_FOLD = -1
"""Places that every member trains on, because their class occurs nowhere else."""


class ImageFolds(NamedTuple):
    """The folds of one image.

    Attributes:
        whole: Its fold, for a stage that cannot divide images.
        anchors: `(k, 2)` points. If there are any, a place has the fold of the nearest.
        blocks: `(k,)` their folds.
    """

    whole: int
    anchors: Floats = np.zeros((0, 2))
    blocks: Ints = np.zeros(0, int)

    def at(self, points: Floats) -> Ints:
        if not len(self.blocks):
            return np.full(len(points), self.whole)
        from scipy.spatial import KDTree

        return self.blocks[KDTree(self.anchors).query(points)[1]]


def deal(labels: Sequence[Detections], groups: Sequence[str]) -> list[ImageFolds]:
    """Give folds to images with these objects. An empty group is an image by itself.

    Images of one group share a fold, and each class is spread over the folds. A class that lives
    in one group is cut into blocks of its images; one with too few objects for that has no fold.
    """
    counts = np.array([np.bincount(x.class_id, minlength=len(x.classes)) for x in labels])
    members = defaultdict(list)
    for index, group in enumerate(groups):
        members[group or index].append(index)
    group_counts = np.array([counts[images].sum(0) for images in members.values()])
    confined = np.count_nonzero(group_counts, axis=0) < 2
    few_groups = np.count_nonzero(group_counts.any(1)) < FOLDS
    whole = np.empty(len(labels), int)
    for images, fold in zip(members.values(), _spread(group_counts), strict=True):
        whole[images] = fold
    return [
        ImageFolds(fold, boxes.centres(objects.xyxy), _blocks(objects))
        if len(objects) and (few_groups or confined[objects.class_id].any())
        else ImageFolds(fold)
        for fold, objects in zip(whole.tolist(), labels, strict=True)
    ]


def _spread(counts: Ints) -> Ints:
    """Groups with the rarest classes choose first, and take the fold that has least of them."""
    shares = np.column_stack([counts / counts.sum(0), np.full(len(counts), 0.1 / len(counts))])
    held, folds = np.zeros((FOLDS, shares.shape[1])), np.empty(len(counts), int)
    for group in np.argsort(-shares.max(1), kind="stable"):
        folds[group] = np.argmin(held @ shares[group])
        held[folds[group]] += shares[group]
    return folds


def _blocks(objects: Detections) -> Ints:
    """Each class in equal runs along the axis on which the objects spread most."""
    centres = boxes.centres(objects.xyxy)
    along = centres[:, np.ptp(centres, axis=0).argmax()]
    folds = np.full(len(objects), NO_FOLD)
    for class_id in np.unique(objects.class_id):
        own = np.flatnonzero(objects.class_id == class_id)
        if len(own) >= FOLDS:
            folds[own[np.argsort(along[own])]] = np.arange(len(own)) * FOLDS // len(own)
    return folds
