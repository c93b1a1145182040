"""Which objects overlap which, and by how much, without a table of all pairs."""

from collections.abc import Sequence

import numpy as np

from houghforest.data import Crop, boxes
from houghforest.data.arrays import Floats, Ints

BAND = 256
"""Boxes of similar height in the image that are compared with their neighbours at once."""


def touching(first: Floats, second: Floats) -> tuple[Ints, Ints, Floats]:
    """Every pair of boxes that share some area: the index in each list, and that area."""
    order = np.argsort(first[:, 1])
    pairs = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for start in range(0, len(order), BAND):
        band = order[start : start + BAND]
        top, bottom = first[band, 1].min(), first[band, 3].max()
        near = np.flatnonzero((second[:, 3] > top) & (second[:, 1] < bottom))
        shared = boxes.intersections(first[band], second[near])
        rows, columns = np.nonzero(shared)
        pairs.append((band[rows], near[columns], shared[rows, columns]))
    left, right, area = map(np.concatenate, zip(*pairs, strict=True))
    return left, right, area


def overlapping(first: Floats, second: Floats) -> tuple[Ints, Ints, Floats]:
    """As `touching`, with the IoU in place of the area."""
    left, right, shared = touching(first, second)
    return left, right, shared / (boxes.areas(first)[left] + boxes.areas(second)[right] - shared)


def best_overlap(first: Floats, second: Floats) -> tuple[Floats, Ints]:
    """For each of `first`, its greatest IoU with one of `second`, and which that is, or -1."""
    return best_pairs(len(first), *overlapping(first, second))


def best_pairs(count: int, left: Ints, right: Ints, values: Floats) -> tuple[Floats, Ints]:
    """For each of `count` on the left, its pairs' greatest value and that partner, or 0 and -1."""
    best, which, rising = np.zeros(count), np.full(count, -1), np.argsort(values)
    best[left[rising]], which[left[rising]] = values[rising], right[rising]
    return best, which


def neighbours(xyxy: Floats) -> list[Ints]:
    """For each box, those that touch it, in order. One with any area touches itself."""
    left, right, _ = touching(xyxy, xyxy)
    order = np.lexsort((right, left))
    return np.split(right[order], np.searchsorted(left[order], np.arange(1, len(xyxy))))


def touching_crops(first: Sequence[Crop], second: Sequence[Crop]) -> tuple[Ints, Ints, Floats]:
    """As `touching`, for masks. A pair whose boxes alone touch has the area 0."""
    left, right, _ = touching(*(boxes.as_boxes([c.box for c in side]) for side in (first, second)))
    shared = [shared_pixels(first[i], second[j]) for i, j in zip(left, right, strict=True)]
    return left, right, np.array(shared, float)


def shared_pixels(first: Crop, second: Crop) -> int:
    """The number of pixels set in both."""
    x0, y0 = max(first.x, second.x), max(first.y, second.y)
    a, b = (crop.pixels[y0 - crop.y :, x0 - crop.x :] for crop in (first, second))
    height, width = map(min, a.shape, b.shape)
    return int(np.count_nonzero(a[:height, :width] & b[:height, :width]))


def share_within(xyxy: Floats, regions: Floats) -> Floats:
    """The share of each box that lies in the union of `regions`.

    >>> share_within(boxes.as_boxes([0, 0, 4, 1]), boxes.as_boxes([[0, 0, 2, 1], [1, 0, 3, 1]]))
    array([0.75])
    """
    shared = np.zeros(len(xyxy))
    left, right, _ = touching(xyxy, regions)
    order = np.argsort(left, kind="stable")
    indices, starts = np.unique(left[order], return_index=True)
    for index, near in zip(indices, np.split(right[order], starts)[1:], strict=True):
        x0, y0, x1, y1 = xyxy[index]
        shared[index] = _union_area(regions[near].clip([x0, y0] * 2, [x1, y1] * 2))
    return shared / np.maximum(boxes.areas(xyxy), 1e-12)


def _union_area(regions: Floats) -> float:
    xs, ys = np.unique(regions[:, 0::2]), np.unique(regions[:, 1::2])
    across = (regions[:, [0]] <= xs[:-1]) & (xs[:-1] < regions[:, [2]])
    down = (regions[:, [1]] <= ys[:-1]) & (ys[:-1] < regions[:, [3]])
    return float(np.diff(xs) @ (across.T @ down) @ np.diff(ys))
