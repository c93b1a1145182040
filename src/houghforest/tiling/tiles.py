"""Where a view lies in its image, and what any way of covering an image with views can do."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from houghforest.data.arrays import Bools, Floats
from houghforest.tiling.views import Picture, View

MOST_PIXELS = 2**22
"""A larger window is resampled in pieces, so that memory does not follow the size of a cell."""

EVERYWHERE = -np.inf, -np.inf, np.inf, np.inf


class Tile(NamedTuple):
    """Where a view lies in its image.

    Attributes:
        window: `x0, y0, x1, y1` in whole pixels of the image.
        size: The view's columns and rows.
        core: The part of the image that this tile answers for. The cores of a level tile it.
        level: Which of the model's scales this is; 0 is the finest, and -1 a rescan.
        least: A box whose longer side spans no more cells is left to a finer level.
        zoom: How many times larger than at the working scale it shows the objects.
    """

    window: tuple[int, int, int, int]
    size: tuple[int, int]
    core: tuple[float, float, float, float] = EVERYWHERE
    level: int = 0
    least: float = 0
    zoom: float = 1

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

    def within(self, window: tuple[int, ...], core: tuple[float, ...]) -> "Tile":
        """A tile of the part of an image in `window`, as one of the image that keeps to `core`."""
        shift = np.array(window[:2] * 2)
        own = (self.core + shift).clip(core[:2] * 2, core[2:] * 2)
        return self._replace(window=tuple((self.window + shift).tolist()), core=tuple(own.tolist()))

    def view(self, picture: Picture, cell: int) -> View:
        """The window's pixels, at `cell` pixels to a cell."""
        size = self.size[0] * cell, self.size[1] * cell
        axis = int(self.size[1] > self.size[0])
        if np.prod(self.step * self.size) <= MOST_PIXELS or self.size[axis] == 1:
            return picture.view(self.window, size, self.size)
        first, second = (half.view(picture, cell) for half in self._halves(axis))
        pairs: Iterable[Any] = zip(first, second, strict=True)
        return View(*(np.concatenate(pair, 1 - axis) for pair in pairs if pair[0] is not None))

    def _halves(self, axis: int) -> tuple["Tile", "Tile"]:
        """Cut between two cells, across `x` (0) or `y` (1)."""
        (x0, y0, x1, y1), (columns, rows), cells = self.window, self.size, self.size[axis] // 2
        cut = self.window[axis] + round(cells * self.step[axis])
        if axis == 0:
            left = self._replace(window=(x0, y0, cut, y1), size=(cells, rows))
            return left, self._replace(window=(cut, y0, x1, y1), size=(columns - cells, rows))
        top = self._replace(window=(x0, y0, x1, cut), size=(columns, cells))
        return top, self._replace(window=(x0, cut, x1, y1), size=(columns, rows - cells))


class Tiling(Protocol):
    """Covers images with tiles. `cell` is the side of a cell in a view's pixels."""

    cell: int

    def tiles(self, size: tuple[int, int], scale: float | None = None) -> list[Tile]:
        """For an image whose objects are `scale` times as large as in training, or as expected."""

    def suits(self, xyxy: Floats, level: int) -> tuple[Bools, Bools]:
        """Of objects in cells of a level, those that it should find and those that it must not."""
        return np.ones(len(xyxy), bool), np.zeros(len(xyxy), bool)

    def searching(self, sizes: tuple[float, float]) -> "Tiling":
        """The same for objects from the one size to the other, in pixels."""
        return self

    def facts(self) -> dict[str, Any]:
        """Its part of `Detector.describe`."""
        return {}
