"""Geometry of boxes: `(n, 4)` floats, `x0, y0, x1, y1`, on pixel edges."""

import numpy as np
from numpy.typing import ArrayLike

from houghforest.data.arrays import Floats


def as_boxes(boxes: ArrayLike = ()) -> Floats:
    """Any sequence of boxes, an empty one too, as an `(n, 4)` array."""
    return np.asarray(boxes, np.float64).reshape(-1, 4)


def sides(boxes: Floats) -> Floats:
    """Widths and heights, `(n, 2)`."""
    return boxes[..., 2:] - boxes[..., :2]


def log_sizes(xyxy: Floats) -> Floats:
    """The logarithms of the roots of the areas."""
    return np.log(np.maximum(areas(xyxy), 1e-6)) / 2


def centres(boxes: Floats) -> Floats:
    """Centres, `(n, 2)`."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: Floats) -> Floats:
    """Areas, `(n,)`."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def from_centres(centre: Floats, side: Floats) -> Floats:
    """The boxes with these centres and these widths and heights."""
    return np.concatenate([centre - side / 2, centre + side / 2], axis=-1)


def widened(boxes: Floats, least: float) -> Floats:
    """The boxes, with any side under `least` grown to that about its centre."""
    return from_centres(centres(boxes), np.maximum(sides(boxes), least))


def clip(boxes: Floats, size: tuple[float, float]) -> Floats:
    """The boxes cut to an image of this width and height."""
    return np.clip(boxes, 0, np.array([*size, *size], boxes.dtype))


def intersections(first: Floats, second: Floats) -> Floats:
    """The area that each of `first` shares with each of `second`, `(n, m)`."""
    a, b = first.T[:, :, None], second.T[:, None, :]
    width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union of each of `first` with each of `second`, `(n, m)`.

    >>> iou(as_boxes([0, 0, 2, 2]), as_boxes([0, 0, 2, 1]))
    array([[0.5]])
    """
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)


def paired_iou(first: Floats, second: Floats) -> Floats:
    """That of each of `first` with the box at the same place in `second`, `(n,)`."""
    low, high = np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]
    shared = (high - low).clip(0).prod(-1)
    return shared / np.maximum(areas(first) + areas(second) - shared, 1e-12)
