"""A few channels that say which part of an object a cell shows.

They are short enough to gather from many cells at once, which the full features are not.
"""

from collections.abc import Sequence

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats
from houghforest.features.projection import Projection
from houghforest.features.views import cell_centres
from houghforest.voting.examples import Example

PARTS = 8
ANCHORS = np.linspace(-1.1, 1.1, 6)
"""Along each axis of a box, from -1 to 1, the places that a cell is asked whether it is near."""

REACH = 1.7
RIDGE = 0.1


def learn_parts(examples: Sequence[Example]) -> Projection:
    """Reduced-rank ridge regression from a cell's features to its place in the nearest box."""
    width = examples[0].grid.features.shape[2]
    moments = np.zeros((width + 1, width + 1 + len(ANCHORS) ** 2))
    for example in examples:
        if len(example.labels.xyxy):
            table = _table(example)
            moments += table[:, : width + 1].T @ table
    means = moments[0, 1:] / max(moments[0, 0], 1)
    scatter = moments[1:, 1:] / max(moments[0, 0], 1) - np.outer(means[:width], means)
    covariance = scatter[:, :width]
    fit = np.linalg.solve(covariance + RIDGE * np.eye(width), scatter[:, width:])
    variances, turn = np.linalg.eigh(fit.T @ covariance @ fit)
    return Projection.half_whitened(fit @ turn, variances, means[:width], PARTS)


def _table(example: Example) -> Floats:
    """A row for each cell near an object: a one, the features, and the nearness to each anchor."""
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
    return np.hstack([np.ones((len(features), 1)), features, targets], dtype=np.float32)
