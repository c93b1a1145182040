"""Where a piece of a training image lies in a view, and the labels that follow from that.

A tile is a view with one paste. A collage has many.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.tiling.tiles import Tile, Tiling
from houghforest.tiling.views import cell_centres
from houghforest.training.labels import ImageLabels, ViewLabels, rarity

LEAST_VISIBLE = 0.4
"""An object with less of its box in a view is ignored there."""


class Paste(NamedTuple):
    """A point `p` of image number `image` lies at `turn @ p + shift`, in cells of the view.

    Attributes:
        window: The cells that this paste fills, `x0, y0, x1, y1`.
        level: The level of scale that it stands for.
    """

    image: int
    turn: Floats
    shift: Floats
    window: tuple[int, int, int, int]
    level: int

    @classmethod
    def of(cls, image: int, tile: Tile) -> "Paste":
        shift = tile.to_cells(np.zeros(2))
        return cls(image, np.diag(1 / tile.step), shift, (0, 0, *tile.size), tile.level)

    def place(self, xyxy: Floats) -> Floats:
        """Boxes of the image, in the view."""
        return _ordered(xyxy.reshape(-1, 2, 2) @ self.turn.T + self.shift)

    def origin(self, points: Floats) -> Floats:
        """Points of the view, in the image."""
        return (points - self.shift) @ np.linalg.inv(self.turn).T

    def source_window(self) -> Floats:
        """The box of the image that fills the window."""
        return _ordered(self.origin(np.reshape(self.window, (1, 2, 2))))[0]

    def cut(self, xyxy: Floats) -> Floats:
        return xyxy.clip(self.window[:2] * 2, self.window[2:] * 2)


def pooled(labels: Sequence[Detections]) -> tuple[Ints, Floats, Floats]:
    """Of all objects: the image, the box, and how often to show it again."""
    classes = np.concatenate([objects.class_id for objects in labels])
    images = np.repeat(range(len(labels)), list(map(len, labels)))
    return images, np.concatenate([objects.xyxy for objects in labels]), rarity(classes)[classes]


def _ordered(corners: Floats) -> Floats:
    return np.hstack([corners.min(1), corners.max(1)])


def labels_of(pastes: Sequence[Paste], known: Sequence[ImageLabels], tiling: Tiling) -> ViewLabels:
    """The labels of the view that `pastes` fill."""
    columns, rows = np.max([paste.window[2:] for paste in pastes], axis=0)
    folds = np.empty((rows, columns), np.int8)
    pieces = []
    for paste in pastes:
        truth, (x0, y0, x1, y1) = known[paste.image], paste.window
        places = paste.origin(np.add(cell_centres((x1 - x0, y1 - y0)), (x0, y0)))
        folds[y0:y1, x0:x1] = truth.folds.at(places).reshape(y1 - y0, -1)

        whole = paste.place(truth.objects.xyxy)
        shown = paste.cut(whole)
        usable, unwanted = tiling.suits(whole, paste.level)
        usable &= boxes.areas(shown) > LEAST_VISIBLE * boxes.areas(whole)
        usable[usable] = tiling.suits(shown[usable], paste.level)[0]
        ignore = np.concatenate([shown[~usable & ~unwanted], paste.cut(paste.place(truth.ignore))])
        kept = shown[usable], truth.objects.class_id[usable], truth.source[usable]
        pieces.append((*kept, ignore[boxes.areas(ignore) > 0]))
    xyxy, class_id, source, ignore = map(np.concatenate, zip(*pieces, strict=True))
    return ViewLabels(xyxy, class_id, source, ignore, folds)
