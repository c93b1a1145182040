"""A few channels that say which part of an object a cell shows.

They are short enough to gather from many cells at once, which the full features are not.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.features.projection import Projection
from houghforest.tiling.views import Grid, cell_centres
from houghforest.training.folds import FOLDS
from houghforest.training.labels import Example

PARTS, RADII = 8, (1, 2)
ANCHORS = np.linspace(-1.1, 1.1, 6)
"""Along each axis of a box, from -1 to 1, the places that a cell is asked whether it is near."""

REACH = 1.7
RIDGE = 0.1


def learn_parts(examples: Sequence[Example]) -> tuple[Projection, ...]:
    """From a cell's features to its place in the nearest box. Map `k` has not seen fold `k`."""
    width = examples[0].grid.features.shape[2]
    moments = np.zeros((FOLDS + 1, width + 1, width + 1 + len(ANCHORS) ** 2))
    for example in examples:
        if len(example.labels.xyxy):
            table, folds = _table(example)
            for fold in np.unique(folds):  # Without a fold is the last.
                rows = table[folds == fold]
                moments[fold] += rows[:, : width + 1].T @ rows
    return tuple(_regress(np.delete(moments, fold, 0).sum(0)) for fold in range(FOLDS))


def with_neighbours(grid: Grid, parts: Projection) -> Floats:
    """A row for each cell: its features, and the parts to its left and right, above and below."""
    channels, (columns, rows), pooled = 2 * parts(grid.features), grid.size, []
    for r in RADII:
        blurred = cv2.blur(channels, (r | 1, r | 1), borderType=cv2.BORDER_CONSTANT)
        padded = np.zeros((rows + 2 * r, columns + 2 * r, channels.shape[2]), np.float32)
        padded[r:-r, r:-r] = blurred
        corners = (r, 0), (r, 2 * r), (0, r), (2 * r, r)
        pooled += [padded[y : y + rows, x : x + columns] for y, x in corners]
    return np.dstack([grid.features, *pooled]).reshape(grid.valid.size, -1)


def _regress(moments: Floats) -> Projection:
    """Reduced-rank ridge regression."""
    width = len(moments) - 1
    means = moments[0, 1:] / max(moments[0, 0], 1)
    scatter = moments[1:, 1:] / max(moments[0, 0], 1) - np.outer(means[:width], means)
    covariance = scatter[:, :width]
    fit = np.linalg.solve(covariance + RIDGE * np.eye(width), scatter[:, width:])
    variances, turn = np.linalg.eigh(fit.T @ covariance @ fit)
    return Projection.half_whitened(fit @ turn, variances, means[:width], PARTS)


def _table(example: Example) -> tuple[Floats, Ints]:
    """Of each cell near an object: a one, its features, its nearness to each anchor; its fold."""
    grid, xyxy = example.grid, example.labels.xyxy
    points = cell_centres(grid.size).astype(np.float32)
    place = np.full(points.shape, REACH, np.float32)
    outward = np.full(len(points), REACH, np.float32)
    for centre, half in zip(boxes.centres(xyxy), np.maximum(boxes.sides(xyxy), 1) / 2, strict=True):
        rows = (centre[1] + REACH * half[1] * np.array([-1, 1]) + [0, 1]).clip(0).astype(int)
        band = slice(*rows * grid.size[0])
        offset = (points[band] - centre) / half
        distance = np.maximum(*np.abs(offset).T)
        nearer = distance < outward[band]
        place[band][nearer], outward[band][nearer] = offset[nearer], distance[nearer]
    near = (outward < REACH) & grid.valid.ravel()
    bumps = np.exp(-np.square(place[near, :, None] - ANCHORS) / 0.18)
    targets = (bumps[:, 0, :, None] * bumps[:, 1, None, :]).reshape(-1, len(ANCHORS) ** 2)
    features = grid.features.reshape(len(points), -1)[near]
    table = np.hstack([np.ones((len(features), 1)), features, targets], dtype=np.float32)
    return table, example.labels.folds.ravel()[near]
