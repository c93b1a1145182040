"""Parts of an image, resampled so that objects have the size that a model expects.

A view is a whole number of square cells. Features come one to a cell, and everything in `voting`
measures in cells.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from houghforest.data import Raster
from houghforest.data.arrays import Array, Bools, Floats
from houghforest.features.intensity import Intensity

MOST_PIXELS = 2**22
"""A larger window is resampled in pieces, so that memory does not follow the size of a cell."""


class View(NamedTuple):
    """Pixels ready for features.

    Attributes:
        pixels: `(rows * cell, columns * cell, bands)` uint8.
        valid: `(rows, columns)`, false for cells without data.
        depth: The size of `pixels`, NaN where unknown; `None` without a depth map.
    """

    pixels: Array
    valid: Bools
    depth: Floats | None = None


@dataclass(frozen=True, eq=False)
class Grid:
    """The features of a view.

    Attributes:
        features: `(rows, columns, width)` float32, with variances near 1.
        pixels: The view's, for placing edges more finely than cells.
        valid: `(rows, columns)`, false for cells without data.
        channels: Of classic features, what their patches are read from; otherwise empty.
    """

    features: Floats
    pixels: Array
    valid: Bools
    channels: Array = field(default_factory=lambda: np.zeros((0, 0, 0), np.uint8))

    @staticmethod
    def blank(width: int) -> "Grid":
        """One empty cell, for finding how wide the rows are that a stage makes of a grid."""
        features, pixels = np.zeros((1, 1, width), np.float32), np.zeros((1, 1, 1), np.uint8)
        return Grid(features, pixels, np.ones((1, 1), bool))

    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows."""
        return self.valid.shape[1], self.valid.shape[0]

    @property
    def cell(self) -> int:
        """The side of a cell in `pixels`."""
        return len(self.pixels) // len(self.valid)


def cell_centres(size: tuple[int, int]) -> Floats:
    """The `x, y` of each cell of a grid with these columns and rows, row after row."""
    rows, columns = np.indices(size[::-1]).reshape(2, -1) + 0.5
    return np.stack([columns, rows], axis=1)


class Frame(NamedTuple):
    """Where a view lies in its image.

    Attributes:
        window: `x0, y0, x1, y1` in whole pixels of the image.
        size: The view's columns and rows.
        core: The part of the image that this frame answers for. The cores of a level tile it.
        level: Which of the model's scales this is; 0 is the finest, and -1 a closer look.
        least: A box whose longer side spans no more cells is left to a finer level.
    """

    window: tuple[int, int, int, int]
    size: tuple[int, int]
    core: tuple[float, float, float, float]
    level: int = 0
    least: float = 0

    @property
    def step(self) -> Floats:
        """The width and height of a cell, in pixels of the image."""
        return np.subtract(self.window[2:], self.window[:2]) / self.size

    def to_cells(self, points: Floats) -> Floats:
        """Points `(n, 2)` or boxes `(n, 4)` of the image, in cells of the view."""
        pairs = points.reshape(-1, 2)
        return ((pairs - self.window[:2]) / self.step).reshape(points.shape)

    def to_image(self, points: Floats) -> Floats:
        """The inverse of `to_cells`."""
        return (points.reshape(-1, 2) * self.step + self.window[:2]).reshape(points.shape)

    def owns(self, points: Floats, slack: float = 0) -> Bools:
        """Which points of the image lie in the core, or within `slack` cells of it."""
        reach = slack * self.step
        inside = (points + reach >= self.core[:2]) & (points - reach < self.core[2:])
        return inside[:, 0] & inside[:, 1]

    def view(self, raster: Raster, intensity: Intensity, cell: int) -> View:
        """The window's pixels, at `cell` pixels to a cell."""
        size = self.size[0] * cell, self.size[1] * cell
        axis = int(self.size[1] > self.size[0])
        if np.prod(self.step * self.size) <= MOST_PIXELS or self.size[axis] == 1:
            return resample(raster.part(self.window), intensity, size, self.size)
        first, second = (half.view(raster, intensity, cell) for half in self._halves(axis))
        pairs: Iterable[Any] = zip(first, second, strict=True)
        return View(*(np.concatenate(pair, 1 - axis) for pair in pairs if pair[0] is not None))

    def _halves(self, axis: int) -> tuple["Frame", "Frame"]:
        """Cut between two cells, across `x` (0) or `y` (1)."""
        (x0, y0, x1, y1), (columns, rows), cells = self.window, self.size, self.size[axis] // 2
        cut = self.window[axis] + round(cells * self.step[axis])
        if axis == 0:
            left = self._replace(window=(x0, y0, cut, y1), size=(cells, rows))
            return left, self._replace(window=(cut, y0, x1, y1), size=(columns - cells, rows))
        top = self._replace(window=(x0, y0, x1, cut), size=(columns, cells))
        return top, self._replace(window=(x0, cut, x1, y1), size=(columns, rows - cells))


def resample(
    raster: Raster, intensity: Intensity, size: tuple[int, int], cells: tuple[int, int]
) -> View:
    """A whole raster at `size` pixels, with its validity at `cells`."""
    valid = np.ones(cells[::-1], bool)
    if raster.valid is not None:
        valid = resize(raster.valid[..., None].astype(np.float32), cells)[..., 0] > 0.25
    depth = raster.depth
    if depth is not None:  # Averaging would invent surfaces between near and far.
        depth = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return View(resize(intensity.apply(raster), size), valid, depth)


def resize(pixels: Array, size: tuple[int, int]) -> Array:
    """`(height, width, bands)` at another width and height, without aliasing."""
    how = cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_CUBIC
    # OpenCV takes at most four bands at once.
    groups = [pixels[..., first : first + 4] for first in range(0, pixels.shape[2], 4)]
    return np.dstack([cv2.resize(group, size, interpolation=how) for group in groups])
