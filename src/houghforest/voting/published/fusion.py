"""Fusing two Hough spaces, and choosing each class's weight for that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.metrics.overlap import overlapping
from houghforest.training.labels import ViewLabels

WEIGHTS = np.linspace(0, 1, 11)
FOUND, NEAR = 0.5, 0.25
"""By IoU. A peak between the two is on an object but misplaced, and suppression will settle it."""

POOLED_OBJECTS = 20
"""A class with this many objects trusts its own precision as much as that of all classes."""

USUAL_WEIGHT = 0.3
"""With few objects a weight is drawn towards this. Out of fold only one team of trees speaks, which
costs the grouped forest more than the first, so the measured best is too low as well as noisy."""


def fuse(independent: Floats, grouped: Floats, weight: Floats) -> Floats:
    """`grouped ** weight * independent ** (1 - weight)`."""
    weight, tiny = np.asarray(weight, np.float32), np.float32(1e-12)
    fused = np.exp(weight * np.log(grouped + tiny) + (1 - weight) * np.log(independent + tiny))
    return fused * ((independent > 0) | (grouped > 0))


class Peaks(NamedTuple):
    """Out-of-fold maxima in one example, with the height of both spaces at each."""

    xyxy: Floats
    class_id: Ints
    independent: Floats
    grouped: Floats


def precisions(found: Sequence[Peaks], labels: Sequence[ViewLabels], class_count: int) -> Floats:
    """The average precision of each class under each of `WEIGHTS`, `(classes, weights)`."""
    objects: list[tuple[Floats, Ints]] = []
    strays: list[tuple[Floats, Ints]] = []
    for peaks, truth in zip(found, labels, strict=True):
        scores = fuse(peaks.independent[:, None], peaks.grouped[:, None], WEIGHTS)
        label, peak, overlap = overlapping(truth.xyxy, peaks.xyxy)
        overlap *= truth.class_id[label] == peaks.class_id[peak]
        best = np.zeros((len(truth.xyxy), len(WEIGHTS)), np.float32)
        np.maximum.at(best, label, scores[peak] * (overlap[:, None] >= FOUND))
        objects.append((best, truth.class_id))
        stray = truth.ignored(peaks.xyxy) < NEAR
        stray[peak[overlap >= NEAR]] = False
        strays.append((scores[stray], peaks.class_id[stray]))
    hits, hit_class = map(np.concatenate, zip(*objects, strict=True))
    alarms, alarm_class = map(np.concatenate, zip(*strays, strict=True))

    def precision(class_id: int, weight: int) -> float:
        right = np.sort(-hits[hit_class == class_id, weight])
        wrong = np.searchsorted(np.sort(-alarms[alarm_class == class_id, weight]), right)
        ranks = np.arange(1, len(right) + 1)
        return float(np.sum((right < 0) * ranks / (ranks + wrong)) / max(len(right), 1))

    return np.array([[precision(i, k) for k in range(len(WEIGHTS))] for i in range(class_count)])


def choose_weights(
    found: Sequence[Peaks], labels: Sequence[ViewLabels], class_count: int
) -> Floats:
    """For each class the best of `WEIGHTS`."""
    table = precisions(found, labels, class_count)
    # Collages repeat an object, and it should count once.
    known = np.unique(np.concatenate([np.c_[x.source, x.class_id] for x in labels]), axis=0)
    counts = np.bincount(known[:, 1], minlength=class_count)[:, None]
    expected = table.mean(0) - (WEIGHTS - USUAL_WEIGHT) ** 2
    return WEIGHTS[np.argmax(counts * table + POOLED_OBJECTS * expected, axis=1)].round(1)
