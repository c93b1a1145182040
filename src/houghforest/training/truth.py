"""The labels of the training images, with the fold of every place in them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections, Sample, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.voting.examples import FOLDS, NO_FOLD


class Truth(NamedTuple):
    """What is known of one image, in its pixels.

    Attributes:
        objects: Without crowds, and with classes counted over those that have any object.
        source: Each object's number among all the training objects.
        ignore: Ignore regions and crowds.
        anchors: `(k, 2)` points. A place in the image has the fold of the nearest.
        folds: `(k,)`.
    """

    objects: Detections
    source: Ints
    ignore: Floats
    anchors: Floats
    folds: Ints

    def folds_at(self, points: Floats) -> Ints:
        if len(self.folds) == 1:
            return np.full(len(points), self.folds[0])
        from scipy.spatial import KDTree

        return self.folds[KDTree(self.anchors).query(points)[1]]


def truths(samples: Sequence[Sample], labels: Sequence[Detections]) -> list[Truth]:
    """Give folds to the samples, whose objects are `labels`.

    Images of one group share a fold, and each class is spread over the folds. A class that lives
    in one group is cut into blocks of its images; one with too few objects for that has no fold.
    """
    class_count = len(labels[0].classes)
    counts = np.array([np.bincount(x.class_id, minlength=class_count) for x in labels])
    groups = defaultdict(list)
    for index, sample in enumerate(samples):
        groups[sample.group or index].append(index)
    members = list(groups.values())
    group_counts = np.array([counts[images].sum(0) for images in members])
    confined = np.count_nonzero(group_counts, axis=0) < 2
    few_groups = np.count_nonzero(group_counts.any(1)) < FOLDS

    image_folds = np.empty(len(samples), int)
    for images, fold in zip(members, _spread(group_counts), strict=True):
        image_folds[images] = fold
    starts = np.cumsum([0, *map(len, labels)])
    result = []
    for index, (sample, objects) in enumerate(zip(samples, labels, strict=True)):
        anchors, folds = np.zeros((1, 2)), image_folds[index : index + 1]
        if len(objects) and (few_groups or confined[objects.class_id].any()):
            anchors, folds = boxes.centres(objects.xyxy), _blocks(objects)
        ignore = np.concatenate([sample.ignore, sample.objects.xyxy[sample.crowd]])
        result.append(Truth(objects, np.arange(*starts[index : index + 2]), ignore, anchors, folds))
    return result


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
