"""The default features: DINOv2's tokens, shortened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.features.depth import Depth
from houghforest.features.projection import Projection
from houghforest.networks.dinov2 import PATCH, Backbone
from houghforest.networks.weights import BASE, SMALL
from houghforest.runtime import Runtime
from houghforest.stages import Features, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid, View
from houghforest.training.labels import BACKGROUND, ViewLabels
from houghforest.training.training_set import TrainingSet

COMPONENTS = {SMALL: 192, BASE: 320}
PROJECTION_SAMPLES = 8000


def tokens_of(pixels: Array, backbone: Backbone, runtime: Runtime) -> Array:
    return runtime.network(backbone).tokens(pixels, runtime.remember)


@stored("backbone projection depth", "tokens")
@dataclass(frozen=True, eq=False)
class TokenFeatures(Features):
    """Turns views into grids with a frozen network. Depth adds a few features of its own."""

    backbone: Backbone
    projection: Projection
    depth: Depth | None

    @classmethod
    def train(
        cls,
        training: TrainingSet,
        runtime: Runtime,
        random: np.random.Generator,
        *,
        backbone: Backbone,
        use_depth: bool,
    ) -> tuple["TokenFeatures", list[Grid]]:
        views = training.views(runtime)
        depth = Depth.learn(views, training.images.without_depth) if use_depth else None
        tokens = runtime.map(
            lambda view: tokens_of(view.pixels, backbone, runtime.alone), views, "Finding features"
        )
        interest = list(map(_interest, views, training.labels))
        total = sum(weights.sum() for weights in interest)
        counts = (random.poisson(weights * PROJECTION_SAMPLES / total) for weights in interest)
        drawn = [
            rows.reshape(len(own), -1)[np.repeat(np.arange(len(own)), own)]
            for rows, own in zip(tokens, counts, strict=True)
        ]
        size = COMPONENTS[backbone.release]
        projection = Projection.learn(np.concatenate(drawn), size, random, runtime)
        features, pairs = cls(backbone, projection, depth), list(zip(views, tokens, strict=True))
        return features, runtime.map(lambda pair: features._grid(*pair), pairs)

    def extract(self, view: View, runtime: Runtime) -> Grid:
        return self._grid(view, tokens_of(view.pixels, self.backbone, runtime))

    def widths(self, bands: int, cell: int) -> Widths:
        if (len(self.projection.basis), cell) != (self.backbone.width(bands), PATCH):
            raise ValueError("the projection does not fit the backbone")
        return Widths(len(self.projection.offset) + (Depth.width if self.depth else 0))

    @property
    def needs_depth(self) -> bool:
        return self.depth is not None

    def prepare(self, runtime: Runtime) -> None:
        runtime.network(self.backbone)

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"backbone": self.backbone.release.repository}

    def _grid(self, view: View, tokens: Array) -> Grid:
        features = self.projection(tokens)
        if self.depth:
            features = np.dstack([features, self.depth.cells(view)])
        return Grid(features, view.pixels, view.valid)


def _interest(view: View, labels: ViewLabels) -> Floats:
    """Each cell's weight in the projection: objects get two thirds, however small they are."""
    owners = labels.owners(view.valid)
    on_object, background = owners >= 0, owners == BACKGROUND
    return 2 * on_object / max(on_object.sum(), 1) + background / max(background.sum(), 1)
