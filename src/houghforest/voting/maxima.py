"""Peaks of the Hough space, and suppression of detections that repeat stronger ones.

The space is never laid out as an array. A vote is a weighted box, and the height of the space at
any box is the sum of the votes' weights times their squared overlap with it.
"""

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.data.compiled_boxes import area, iou
from houghforest.jit import inlined, kernel

SHIFTS = 2
EXPLAINED = 0.55
"""A vote that overlaps the path of a search this much does not start a search of its own."""

SAME = 0.7
"""From this IoU on, two boxes are one object."""

SOFTNESS, NESTED = 0.2, 0.5
"""A lesser overlap lowers the weaker score by `exp(-iou ** 2 / SOFTNESS)`, and by up to `NESTED`
more where one box lies inside the other, as a part does in its whole."""

OTHER_CLASS = 0.7
"""What is left of a score when a stronger detection gives the same object another class."""


def peaks(votes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Boxes that mean shift reaches among `(n, 4)` votes, and the height of the space at each."""
    middles = (votes[:, 0] + votes[:, 2]).astype(np.float32) / 2
    order = np.argsort(middles, kind="stable")
    votes, weights = votes[order].astype(np.float32), weights[order].astype(np.float32)
    found = _climb(votes, weights, middles[order], np.argsort(-weights, kind="stable"))
    return found[:, :4].astype(float), found[:, 4].astype(float)


def distinct(xyxy: Floats, scores: Floats, overlap: float) -> Ints:
    """The boxes that no stronger one overlaps by more than `overlap`."""
    return np.flatnonzero(suppress(xyxy, scores, np.zeros(len(xyxy), int), overlap, soft=False))


def suppress(
    xyxy: Floats, scores: Floats, classes: Ints, same: float = SAME, soft: bool = True
) -> Floats:
    """The scores after suppression; 0 for a duplicate. A score depends only on stronger boxes."""
    by_left = np.argsort(xyxy[:, 0], kind="stable")
    xyxy = np.ascontiguousarray(xyxy[by_left], np.float32)
    result = scores[by_left].astype(float)
    # The boxes that can touch box i are those from first[i] up to last[i].
    first = np.searchsorted(np.maximum.accumulate(xyxy[:, 2]), xyxy[:, 0])
    last = np.searchsorted(xyxy[:, 0], xyxy[:, 2])
    order = np.argsort(-result, kind="stable")
    _decay(xyxy, result, classes[by_left].astype(np.int64), order, first, last, same, soft)
    return result[np.argsort(by_left)]


@inlined
def _softly(overlap: float, own: float, other: float) -> float:
    inside = overlap * (own + other) / (1 + overlap) / min(own, other)
    return np.exp(-(overlap**2) / SOFTNESS) * (1 - NESTED * inside**4)


@inlined
def _count_below(values: Floats, limit: float) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < limit else (low, middle)
    return low


@kernel
def _climb(votes: Floats, weights: Floats, middles: Floats, seeds: Ints) -> Floats:
    """Mean shift with the kernel IoU^4, over the votes whose centres lie within the box's width."""
    explained = np.zeros(len(votes), np.bool_)
    found, count = np.empty((len(votes), 5), np.float32), 0
    pull = np.empty(4)
    for seed in seeds:
        if explained[seed]:
            continue
        box, count = found[count], count + 1
        for k in range(4):
            box[k] = votes[seed, k]
        for shift in range(SHIFTS + 1):
            pull.fill(0)
            total = height = 0.0
            for i in range(_count_below(middles, box[0]), _count_below(middles, box[2])):
                overlap = iou(box, votes[i])
                if overlap > 0:
                    explained[i] |= overlap > EXPLAINED
                    height += weights[i] * overlap**2
                    total += weights[i] * overlap**4
                    for k in range(4):
                        pull[k] += weights[i] * overlap**4 * votes[i, k]
            box[4] = height
            if shift < SHIFTS and total > 0:
                for k in range(4):
                    box[k] = pull[k] / total
    return found[:count]


@kernel
def _decay(
    xyxy: Floats,
    scores: Floats,
    classes: Ints,
    order: Ints,
    first: Ints,
    last: Ints,
    same: float,
    soft: bool,
) -> None:
    settled = np.zeros(len(scores), np.bool_)
    for i in order:
        factor = 1.0
        for j in range(first[i], last[i]):
            overlap = iou(xyxy[i], xyxy[j])
            if overlap > 0 and settled[j]:
                if classes[i] != classes[j]:
                    lowered = OTHER_CLASS if overlap > same else 1.0
                elif overlap > same:
                    lowered = 0.0
                else:
                    lowered = _softly(overlap, area(xyxy[i]), area(xyxy[j])) if soft else 1.0
                # A neighbour that was itself lowered cannot push this box below itself.
                if scores[j] > scores[i] * lowered:
                    factor = min(factor, lowered)
        scores[i] *= factor
        settled[i] = scores[i] > 0
