"""Grids that cover parts of one image at different resolutions."""

from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data import Crop, boxes
from houghforest.data.arrays import Floats
from houghforest.tiling.results import TileResult


class Lattice(NamedTuple):
    """A grid of `size`, columns and rows, laid over the box `extent` of the image."""

    extent: Floats
    size: tuple[int, int]

    @classmethod
    def of(cls, crop: Crop) -> "Lattice":
        return cls(np.array(crop.box, float), (crop.pixels.shape[1], crop.pixels.shape[0]))

    @property
    def cell(self) -> Floats:
        """The width and height of a cell, in the image's pixels."""
        return boxes.sides(self.extent) / self.size

    def finer(self, times: int) -> "Lattice":
        return Lattice(self.extent, (self.size[0] * times, self.size[1] * times))

    def centres(self) -> tuple[Floats, Floats]:
        """The image's x of each column and y of each row."""
        x, y = (self.extent[i] + (np.arange(self.size[i]) + 0.5) * self.cell[i] for i in range(2))
        return x, y

    def at(self, values: Floats, points: Floats) -> Floats:
        """`(rows, columns, channels)` values, interpolated at `(n, 2)` points of the image."""
        last = np.subtract(self.size, 1)
        cells = ((points - self.extent[:2]) / self.cell - 0.5).clip(0, last)
        (left, top), (right, bottom) = cells.astype(int).T, (cells.astype(int) + 1).clip(0, last).T
        across, down = (cells % 1).T[..., None]
        upper = values[top, left] * (1 - across) + values[top, right] * across
        lower = values[bottom, left] * (1 - across) + values[bottom, right] * across
        return upper * (1 - down) + lower * down

    def resample(self, values: Floats, source: "Lattice", *, fade: bool = False) -> Floats:
        """Values on `source`, interpolated on this lattice. Beyond it they `fade` or repeat."""
        step = self.cell / source.cell
        start = (self.extent[:2] - source.extent[:2]) / source.cell + (step - 1) / 2
        return cv2.warpAffine(
            np.ascontiguousarray(values, np.float32),
            np.column_stack([np.diag(step), start]),
            self.size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_CONSTANT if fade else cv2.BORDER_REPLICATE,
        )


class TokenView(NamedTuple):
    """What the detector saw of part of an image.

    Attributes:
        extent: The box of the image that the tokens cover.
        features: `(rows, columns, features)`.
        votes: `(rows, columns, 4)`, the box in the image that each token voted for.
    """

    extent: Floats
    features: Floats
    votes: Floats

    @classmethod
    def of(cls, result: TileResult) -> "TokenView":
        tile, grid, _ = result
        votes = tile.to_image(result.votes.xyxy(grid.size)).astype(np.float32)
        return cls(np.array(tile.window, float), grid.features, votes.reshape(*grid.valid.shape, 4))

    @property
    def lattice(self) -> Lattice:
        return Lattice(self.extent, (self.votes.shape[1], self.votes.shape[0]))

    def around(self, box: Floats) -> "TokenView":
        """A copy of the tokens that touch `box`, or else of the nearest one."""
        origin, cell, size = self.extent[:2], self.lattice.cell, np.array(self.lattice.size)
        low = np.floor((box[:2] - origin) / cell).astype(int).clip(0, size - 1)
        high = np.ceil((box[2:] - origin) / cell).astype(int).clip(low + 1, size)
        window = slice(low[1], high[1]), slice(low[0], high[0])
        extent = np.concatenate([origin + low * cell, origin + high * cell])
        return TokenView(extent, self.features[window].copy(), self.votes[window].copy())
