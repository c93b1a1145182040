"""Features that need no download: the classic channels, with those of depth if there is any."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from houghforest.data.arrays import Array
from houghforest.features.channels import (
    DERIVATIVES,
    ORIENTATIONS,
    STRIDE,
    extremes,
    plain_channels,
)
from houghforest.features.depth import Depth
from houghforest.features.projection import Projection
from houghforest.features.views import Grid, View
from houghforest.runtime import Workers

CELL = 4
"""The pixels from one patch to the next."""

PATCH = 16
CELL_STEP, PATCH_SIDE = CELL // STRIDE, PATCH // STRIDE
"""The same two in pixels of `Grid.channels`, where cell `x`'s patch starts at `x * CELL_STEP`."""

MARGIN = (PATCH_SIDE - CELL_STEP) // 2
PROJECTION_VIEWS = 60


@dataclass(frozen=True, eq=False)
class ClassicFeatures:
    """Turns views into grids. A cell's own features are its channels' principal components."""

    projection: Projection
    depth: Depth | None
    cell: ClassVar[int] = CELL

    @classmethod
    def learn(
        cls, views: Sequence[View], depth: Depth | None, workers: Workers
    ) -> tuple["ClassicFeatures", list[Grid]]:
        """Fit the projection; also give the grids."""
        channels = workers.map(lambda view: _channels(view, depth), views, "Finding features")
        some = channels[:: max(len(views) // PROJECTION_VIEWS, 1)]
        rows = np.concatenate([_at_cells(x)[::2, ::2].reshape(-1, x.shape[2]) for x in some])
        variances, directions = np.linalg.eigh(np.cov(rows.T, bias=True))
        projection = Projection.half_whitened(directions, variances, rows.mean(0), rows.shape[1])
        features, pairs = cls(projection, depth), list(zip(views, channels, strict=True))
        return features, workers.map(lambda pair: features._grid(*pair), pairs)

    def width(self, bands: int) -> int:
        """The number of channels. Raises `ValueError` if made for other bands."""
        count = 2 * (bands + DERIVATIVES + ORIENTATIONS + (Depth.planes if self.depth else 0))
        if self.projection.basis.shape != (count, count):
            raise ValueError("the projection does not fit the channels")
        return count

    def grid(self, view: View, engine: object = None) -> Grid:
        return self._grid(view, _channels(view, self.depth))

    def _grid(self, view: View, channels: Array) -> Grid:
        # A patch that reaches into missing data would see an edge that is not there.
        reach = np.ones((PATCH // CELL | 1,) * 2, np.uint8)
        valid = cv2.erode(view.valid.astype(np.uint8), reach) > 0
        return Grid(self.projection(_at_cells(channels)), view.pixels, valid, channels)


def _channels(view: View, depth: Depth | None) -> Array:
    groups = plain_channels(view.pixels)
    return extremes([*groups, depth.channels(view)] if depth else groups, MARGIN)


def _at_cells(channels: Array) -> Array:
    middles = slice(MARGIN + CELL_STEP // 2, -MARGIN, CELL_STEP)
    return channels[middles, middles]
