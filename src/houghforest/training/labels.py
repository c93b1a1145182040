"""The labels of a training image, and of a view."""

from typing import NamedTuple

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.metrics.overlap import touching
from houghforest.tiling.views import Grid, cell_centres
from houghforest.training.folds import ImageFolds

BACKGROUND, UNUSED = -1, -2

LEAST_SIDE = 1.2
"""A box is widened to this many cells before it claims them, so that it always gets one."""

RARITY_POWER = 0.6


def rarity(classes: Ints, class_count: int = 0) -> Floats:
    """How often to draw one object of each class: rare classes more, but not up to equal shares."""
    return np.bincount(classes, minlength=class_count).clip(1) ** -RARITY_POWER


class ImageLabels(NamedTuple):
    """What is known of one image, in its pixels.

    Attributes:
        objects: Without crowds, and with classes counted over those that have any object.
        source: Each object's number among all the training objects.
        ignore: Ignore regions and crowds.
        folds: Of every place in it.
    """

    objects: Detections
    source: Ints
    ignore: Floats
    folds: ImageFolds


class ViewLabels(NamedTuple):
    """The truth about one view, in cells.

    Attributes:
        xyxy: `(n, 4)` the objects.
        class_id: `(n,)`.
        source: `(n,)` each object's number among all the training objects.
        ignore: `(m, 4)` areas that are neither object nor background.
        folds: `(rows, columns)` the fold of each cell.
    """

    xyxy: Floats
    class_id: Ints
    source: Ints
    ignore: Floats
    folds: Ints

    def folds_of(self, xyxy: Floats) -> Ints:
        """The fold at the centre of each box."""
        last = np.subtract(self.folds.shape[::-1], 1)
        columns, rows = boxes.centres(xyxy).astype(int).clip(0, last).T
        return self.folds[rows, columns]

    def ignored(self, xyxy: Floats) -> Floats:
        """The share of each box that lies in ignored areas, each counted by itself."""
        box, _, shared = touching(xyxy, self.ignore)
        return np.bincount(box, shared, len(xyxy)) / boxes.areas(xyxy)

    def owners(self, valid: Bools) -> Ints:
        """For each cell, row after row, the object that it lies on, `BACKGROUND` or `UNUSED`.

        A cell in several boxes goes to the one where it is most central, and to a smaller one.
        """
        owner, cost = np.full(valid.shape, BACKGROUND), np.full(valid.shape, np.inf)
        for area in self.ignore:
            owner[_cells_in(area)] = UNUSED
        places = cell_centres(valid.shape[::-1]).reshape(*valid.shape, 2)
        centres, sides = boxes.centres(self.xyxy), np.maximum(boxes.sides(self.xyxy), LEAST_SIDE)
        for index, (centre, side) in enumerate(zip(centres, sides, strict=True)):
            cells = _cells_in(boxes.from_centres(centre, side))
            distance = np.square((places[cells] - centre) / side * 2).sum(2)
            claim = (distance + 0.3) * np.sqrt(side.prod())
            owner[cells][claim < cost[cells]] = index
            cost[cells] = np.minimum(claim, cost[cells])
        return np.where(valid, owner, UNUSED).ravel()


def _cells_in(box: Floats) -> tuple[slice, slice]:
    x0, y0, x1, y1 = np.ceil(box - 0.5).astype(int).clip(0)
    return slice(y0, y1), slice(x0, x1)


class Example(NamedTuple):
    """A grid to learn from."""

    grid: Grid
    labels: ViewLabels
