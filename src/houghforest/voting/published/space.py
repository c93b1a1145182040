"""The Hough space as arrays, for the published methods.

There is one layer for each size of box. A layer is `(planes, rows, columns)`, with a plane for each
class and aspect, and its bins are the finer the smaller its boxes are. Where the tiles form a
pyramid, objects have one size in cells, so there is one layer and the levels are the sizes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints, expect
from houghforest.storage.schema import stored
from houghforest.training.labels import Example

SIZE_STEP, ASPECT_STEP = 0.3, 0.3
"""Between neighbouring layers and planes, in logarithms."""

USUAL = 0.03, 0.97
"""The quantiles of the training boxes that sizes and aspects must reach."""

MOST_LAYERS, MOST_ASPECTS = 16, 7
BINS, MOST_ZOOM = 16, 4.0
"""A box's size spans this many bins, unless a cell's side would get more than `MOST_ZOOM`."""

ASPECT_SHARPNESS = 6
PEAKS_PER_BOX, LEAST_PEAKS = 1.0, 4
"""A layer reports this many peaks for each box that would fit in the grid, and a few more."""


@stored("sizes class_id aspects")
@dataclass(frozen=True, eq=False)
class Shapes:
    """The boxes that can be voted for.

    Attributes:
        sizes: `(layers,)` the root of the area, in cells.
        class_id: `(planes,)` in rising order, with every class present.
        aspects: `(planes,)` the logarithm of width over height.
    """

    sizes: Floats
    class_id: Ints
    aspects: Floats

    def check(self, class_count: int) -> None:
        expect(self.sizes, np.float64, None)
        expect(self.class_id, np.int64, None)
        expect(self.aspects, np.float64, len(self.class_id))
        counts = np.bincount(self.class_id.clip(0, class_count), minlength=class_count)
        ordered = np.array_equal(self.class_id, np.repeat(range(class_count), counts[:class_count]))
        sized = 0 < len(self.sizes) <= MOST_LAYERS and 0.1 <= self.sizes.min() <= self.sizes.max()
        if not (ordered and sized and 1 <= counts.min() <= counts.max() <= MOST_ASPECTS):
            raise ValueError("the shapes of the Hough space are out of range")

    @classmethod
    def learn(cls, examples: Sequence[Example], class_count: int) -> "Shapes":
        logs = np.log(np.concatenate([boxes.sides(x.labels.xyxy) for x in examples]).clip(0.1))
        classes = np.concatenate([x.labels.class_id for x in examples])
        aspects = [
            _steps(logs[classes == i] @ [1, -1], ASPECT_STEP, MOST_ASPECTS)
            for i in range(class_count)
        ]
        class_id = np.repeat(np.arange(class_count, dtype=np.int64), [len(x) for x in aspects])
        sizes = np.exp(_steps(logs.mean(1), SIZE_STEP, MOST_LAYERS)).clip(0.1)
        return cls(sizes, class_id, np.concatenate(aspects))

    def zoom(self, layer: int) -> float:
        """The bins along the side of a cell."""
        return float(np.clip(BINS / self.sizes[layer], 1, MOST_ZOOM))

    def blank(self, layer: int, size: tuple[int, int]) -> Floats:
        """An empty layer for a grid of these columns and rows."""
        columns, rows = (int(np.ceil(cells * self.zoom(layer))) for cells in size)
        return np.zeros((len(self.aspects), rows, columns), np.float32)

    def sides(self, layer: int, aspects: Floats) -> Floats:
        """Widths and heights, in cells."""
        return self.sizes[layer] * np.exp(np.multiply.outer(aspects, [0.5, -0.5]))

    def by_class(self, heights: Floats) -> Floats:
        """A layer's greatest height over each class's aspects, `(classes, rows, columns)`."""
        starts = np.flatnonzero(np.diff(self.class_id)) + 1
        return np.stack([planes.max(0) for planes in np.split(heights, starts)])

    def peaks(self, layer: int, heights: Floats) -> tuple[Floats, Ints, tuple[Ints, Ints, Ints]]:
        """A layer's highest maxima: their boxes, their classes and their places in `heights`."""
        best = self.by_class(heights)
        around = np.stack([cv2.dilate(plane, np.ones((5, 5), np.uint8)) for plane in best])
        found = np.flatnonzero((best >= around) & (best > 0))
        room = best[0].size / (self.sizes[layer] * self.zoom(layer)) ** 2
        most = int((PEAKS_PER_BOX * room + LEAST_PEAKS) * np.sqrt(len(best)))
        found = found[np.argsort(-best.ravel()[found], kind="stable")[:most]]
        class_id, y, x = np.unravel_index(found, best.shape)

        own = heights[:, y, x].T * (self.class_id == class_id[:, None])
        pull = (own / own.max(1, keepdims=True)) ** ASPECT_SHARPNESS
        sides = self.sides(layer, pull @ self.aspects / pull.sum(1))
        centres = _between_bins(best, class_id, y, x) / self.zoom(layer)
        return boxes.from_centres(centres, sides), class_id, (own.argmax(1), y, x)


def smooth(heights: Floats, deviation: float) -> Floats:
    """Blur each plane by a Gaussian of `deviation` bins, in place."""
    for plane in heights:
        cv2.GaussianBlur(plane, (0, 0), deviation, plane, borderType=cv2.BORDER_CONSTANT)
    return heights


def _steps(logs: Floats, step: float, most: int) -> Floats:
    """Evenly spaced values, such that the usual `logs` are within about half a step of one."""
    low, high = np.quantile(logs, USUAL) if len(logs) else (0, 0)
    count = int(np.clip(round((high - low) / step), 1, most))
    return (low + high) / 2 + (np.arange(count) - (count - 1) / 2) * max(step, (high - low) / count)


def _between_bins(planes: Floats, plane: Ints, y: Ints, x: Ints) -> Floats:
    """The `x, y` of the top of a parabola through each maximum and its neighbours."""
    _, rows, columns = planes.shape
    before = np.stack(
        [planes[plane, y, np.maximum(x - 1, 0)], planes[plane, np.maximum(y - 1, 0), x]]
    )
    right, below = np.minimum(x + 1, columns - 1), np.minimum(y + 1, rows - 1)
    after = np.stack([planes[plane, y, right], planes[plane, below, x]])
    bend = 2 * planes[plane, y, x] - before - after
    return (np.stack([x, y]) + 0.5 + (after - before) / (2 * bend + 1e-20)).T
