"""Features that need no download: the classic channels, with those of depth if there is any."""

from dataclasses import dataclass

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
from houghforest.runtime import Runtime
from houghforest.stages import Features, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid, View
from houghforest.training.training_set import TrainingSet

CELL = 4
"""The pixels from one patch to the next."""

PATCH = 16
CELL_STEP, PATCH_SIDE = CELL // STRIDE, PATCH // STRIDE
"""The same two in pixels of `Grid.channels`, where cell `x`'s patch starts at `x * CELL_STEP`."""

MARGIN = (PATCH_SIDE - CELL_STEP) // 2
PROJECTION_VIEWS = 60


@stored("projection depth", "classic channels")
@dataclass(frozen=True, eq=False)
class ClassicFeatures(Features):
    """Turns views into grids. A cell's own features are its channels' principal components."""

    projection: Projection
    depth: Depth | None

    @classmethod
    def train(
        cls, training: TrainingSet, runtime: Runtime, _: np.random.Generator, *, use_depth: bool
    ) -> tuple["ClassicFeatures", list[Grid]]:
        views = training.views(runtime)
        depth = Depth.learn(views, training.images.without_depth) if use_depth else None
        channels = runtime.map(lambda view: _channels(view, depth), views, "Finding features")
        some = channels[:: max(len(views) // PROJECTION_VIEWS, 1)]
        rows = np.concatenate([_at_cells(x)[::2, ::2].reshape(-1, x.shape[2]) for x in some])
        variances, directions = np.linalg.eigh(np.cov(rows.T, bias=True))
        projection = Projection.half_whitened(directions, variances, rows.mean(0), rows.shape[1])
        features, pairs = cls(projection, depth), list(zip(views, channels, strict=True))
        return features, runtime.map(lambda pair: features._grid(*pair), pairs)

    def extract(self, view: View, runtime: Runtime) -> Grid:
        return self._grid(view, _channels(view, self.depth))

    def widths(self, bands: int, cell: int) -> Widths:
        count = 2 * (bands + DERIVATIVES + ORIENTATIONS + (Depth.planes if self.depth else 0))
        if (*self.projection.basis.shape, cell) != (count, count, CELL):
            raise ValueError("the projection does not fit the channels")
        return Widths(cells=count, patches=count)

    @property
    def needs_depth(self) -> bool:
        return self.depth is not None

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
