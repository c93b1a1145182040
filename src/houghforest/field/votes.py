"""The box that a region votes for.

Xi knows only two regions' leaves and relation, so the head of one object and the foot of the next
look like one object. Their votes tell them apart.
"""

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.field.samples import BACKGROUND
from houghforest.field.statistics import LeafStatistics

SAME_OBJECT = 0.45
"""Votes with this IoU are as likely to be for one object as for two."""


def gather_votes(statistics: LeafStatistics, centroids: Floats, leaf_count: int) -> Floats:
    """`(leaves, 5)`: the offset in box sides, the log sides and one, times the share of objects."""
    sides = boxes.sides(statistics.boxes).clip(1)
    offsets = (boxes.centres(statistics.boxes) - centroids) / sides
    votes = np.column_stack([offsets, np.log(sides), np.ones(len(sides))])
    weighted = votes * (statistics.weights * (statistics.classes != BACKGROUND))[:, None]
    leaves, trees = statistics.leaves.ravel(), statistics.leaves.shape[1]
    sums = [np.bincount(leaves, column.repeat(trees), leaf_count) for column in weighted.T]
    totals = np.bincount(leaves, statistics.weights.repeat(trees), leaf_count)
    return np.column_stack(sums) / np.maximum(totals, 1e-9)[:, None]


def voted_boxes(leaf_votes: Floats, leaves: Ints, centroids: Floats) -> Floats:
    """The mean vote of each region's leaves, in the image."""
    total = leaf_votes[leaves].sum(1)
    mean = total[:, :4] / (total[:, 4:] + 1e-9)
    sides = np.exp(mean[:, 2:])
    return boxes.from_centres(centroids + mean[:, :2] * sides, sides)


def group_votes(agreement: Floats, strength: Floats) -> Ints:
    """For each vote, the nearest of the best supported ones, from the IoU of every two."""
    support = (agreement**2 @ strength) * strength
    leaders = []
    while support.max() > 0:
        leaders.append(support.argmax())
        support[agreement[leaders[-1]] >= SAME_OBJECT] = 0
        support[leaders[-1]] = 0
    return agreement[:, leaders or [0]].argmax(1)
