"""The features of a taught fast model: the stages of ResNet, shortened and joined at every cell.

A cell costs a twentieth of a token. It knows less, which the teacher's many labels make up for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from houghforest.data.arrays import Array, Floats, normalised
from houghforest.features.depth import Depth
from houghforest.features.interpolation import interpolation
from houghforest.features.projection import Projection
from houghforest.networks.resnet import FIRST_CENTRE, STRIDES, WIDTHS, ResNet
from houghforest.runtime import Runtime
from houghforest.stages import Features, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid, View, cell_centres
from houghforest.training.labels import BACKGROUND
from houghforest.training.training_set import TrainingSet

CELL = 8
COMPONENTS = 24, 48, 56, 48
"""What is kept of each stage."""

SAMPLES = 4000
"""The projections learn from this many cells of objects, and as many of the background."""


@stored("network projections depth", "fine features")
@dataclass(frozen=True, eq=False)
class FineFeatures(Features):
    """Turns views into grids with a frozen network, and a projection for each of its stages."""

    network: ResNet
    projections: tuple[Projection, ...]
    depth: Depth | None

    @classmethod
    def train(
        cls,
        training: TrainingSet,
        runtime: Runtime,
        random: np.random.Generator,
        *,
        use_depth: bool,
    ) -> tuple["FineFeatures", list[Grid]]:
        views, network = training.views(runtime), runtime.alone.network(ResNet())
        depth = Depth.learn(views, training.images.without_depth) if use_depth else None
        maps = runtime.map(lambda view: network.maps(view.pixels), views, "Finding features")
        points, projections = _draw(training, views, random), []
        for stage, (stride, size) in enumerate(zip(STRIDES, COMPONENTS, strict=True)):
            rows = [_nearest(own[stage], stride, xy) for own, xy in zip(maps, points, strict=True)]
            projections.append(Projection.learn(_evened(np.vstack(rows)), size, random, runtime))
        features = cls(ResNet(), tuple(projections), depth)
        return features, runtime.map(lambda i: features._grid(views[i], maps[i]), range(len(views)))

    def extract(self, view: View, runtime: Runtime) -> Grid:
        return self._grid(view, runtime.network(self.network).maps(view.pixels))

    def widths(self, bands: int, cell: int) -> Widths:
        inputs = [width * -(-bands // 3) for width in WIDTHS]
        if ([len(projection.basis) for projection in self.projections], cell) != (inputs, CELL):
            raise ValueError("the projections do not fit the network")
        width = sum(len(projection.offset) for projection in self.projections)
        return Widths(width + (Depth.width if self.depth else 0))

    @property
    def needs_depth(self) -> bool:
        return self.depth is not None

    def prepare(self, runtime: Runtime) -> None:
        runtime.network(self.network)

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"backbone": self.network.release.repository}

    def _grid(self, view: View, maps: Sequence[Array]) -> Grid:
        (rows, columns), parts = view.valid.shape, []
        for values, stride, projection in zip(maps, STRIDES, self.projections, strict=True):
            height, width, _ = values.shape
            short = projection(_evened(values)).reshape(height, -1)
            down = interpolation(rows, CELL, height, stride, FIRST_CENTRE)
            across = interpolation(columns, CELL, width, stride, FIRST_CENTRE)
            parts.append(across @ (down @ short).reshape(rows, width, -1))
        features = np.dstack(parts + ([self.depth.cells(view)] if self.depth else []))
        shares = cv2.resize(view.valid.astype("f4"), (width, height), interpolation=cv2.INTER_AREA)
        gist = np.tensordot(shares, maps[-1].astype(np.float32))
        return Grid(features, view.pixels, view.valid, gist=normalised(gist))


def _evened(values: Array) -> Floats:
    """Rectified activations have long tails, which would take over the components."""
    return np.sqrt(values, dtype=np.float32)


def _nearest(values: Array, stride: int, points: Floats) -> Array:
    """What a stage's map holds at these points, which are in cells."""
    last = np.subtract(values.shape[1::-1], 1)
    x, y = np.rint((points * CELL - FIRST_CENTRE) / stride).astype(int).clip(0, last).T
    return values[y, x]


def _draw(
    training: TrainingSet, views: Sequence[View], random: np.random.Generator
) -> list[Floats]:
    """For each view, the centres of its share of the `SAMPLES`."""
    owners = (labels.owners(x.valid) for labels, x in zip(training.labels, views, strict=True))
    kinds = [np.c_[owner >= 0, owner == BACKGROUND] for owner in owners]
    rates = SAMPLES / np.concatenate(kinds).sum(0).clip(1)
    return [
        cell_centres(view.valid.shape[::-1]).repeat(random.poisson(kind @ rates), 0)
        for view, kind in zip(views, kinds, strict=True)
    ]
