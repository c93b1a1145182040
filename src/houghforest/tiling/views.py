"""Parts of an image, resampled so that objects have the size that a model expects.

A view is a whole number of square cells. Features come one to a cell, and proposers and heads
measure in cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data import Raster
from houghforest.data.arrays import Array, Bools, Floats, Ints
from houghforest.tiling.intensity import Intensity


class Picture(NamedTuple):
    """An image, and the rule by which a model turns its values into bytes."""

    raster: Raster
    intensity: Intensity

    @classmethod
    def of(cls, raster: Raster, intensity: Intensity) -> "Picture":
        """Raises `InputError` if the image does not suit the rule."""
        return cls(intensity.conform(raster), intensity)

    @property
    def size(self) -> tuple[int, int]:
        return self.raster.size

    def pixels(self, window: tuple[int, ...]) -> Array:
        """The bytes in `x0, y0, x1, y1`."""
        return self.intensity.apply(self.raster.part(window))

    def view(
        self, window: tuple[int, ...], size: tuple[int, int], cells: tuple[int, int]
    ) -> "View":
        """A window at `size` pixels, with its validity at `cells`."""
        raster, valid = self.raster.part(window), np.ones(cells[::-1], bool)
        if raster.valid is not None:
            valid = resize(raster.valid[..., None].astype(np.float32), cells)[..., 0] > 0.25
        depth = raster.depth
        if depth is not None:  # Averaging would invent surfaces between near and far.
            depth = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return View(resize(self.intensity.apply(raster), size), valid, depth)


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

    @property
    def cell(self) -> int:
        """The side of a cell in `pixels`."""
        return len(self.pixels) // len(self.valid)


@dataclass(frozen=True, eq=False)
class Grid:
    """The features of a view.

    Attributes:
        features: `(rows, columns, width)` float32, with variances near 1.
        pixels: The view's, for placing edges more finely than cells.
        valid: `(rows, columns)`, false for cells without data.
        channels: Of classic features, what their patches are read from; otherwise empty.
        gist: Of a network's features, the mean token before it is shortened; otherwise empty.
    """

    features: Floats
    pixels: Array
    valid: Bools
    channels: Array = field(default_factory=lambda: np.zeros((0, 0, 0), np.uint8))
    gist: Floats = field(default_factory=lambda: np.zeros(0, np.float32))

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


def resized_labels(labels: Ints, size: Sequence[int]) -> Ints:
    """A map of whole numbers at another width and height."""
    return cv2.resize(labels.astype(np.int16), size, interpolation=cv2.INTER_NEAREST_EXACT)


def resize(pixels: Array, size: tuple[int, int]) -> Array:
    """`(height, width, bands)` at another width and height, without aliasing."""
    how = cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_CUBIC
    # OpenCV takes at most four bands at once.
    groups = [pixels[..., first : first + 4] for first in range(0, pixels.shape[2], 4)]
    return np.dstack([cv2.resize(group, size, interpolation=how) for group in groups])
