"""The default features: DINOv2's tokens, shortened."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.features.depth import Depth
from houghforest.features.projection import Projection
from houghforest.features.views import Grid, View
from houghforest.networks.dinov2 import PATCH, Backbone
from houghforest.networks.weights import BASE, SMALL
from houghforest.runtime import Workers

COMPONENTS = {SMALL: 192, BASE: 320}
PROJECTION_SAMPLES = 8000


class Engine(NamedTuple):
    """How to run the backbone here and now. None of it is saved.

    Attributes:
        weights: A folder to use in place of the download.
        threads: For one view.
        remember: Keep the tokens in the cache on disk.
        device: `"cuda"` computes in floats, which changes results slightly. Nothing else does.
    """

    weights: Path | None = None
    threads: int = 1
    remember: bool = False
    device: str = "cpu"

    def tokens(self, backbone: Backbone, view: View) -> Array:
        network = backbone.load(self.weights, self.threads, self.device)
        return network.tokens(view.pixels, self.remember)


@dataclass(frozen=True, eq=False)
class LearnedFeatures:
    """Turns views into grids with a frozen network. Depth adds a few features of its own."""

    backbone: Backbone
    projection: Projection
    depth: Depth | None
    cell: ClassVar[int] = PATCH

    @classmethod
    def learn(
        cls,
        views: Sequence[View],
        interest: Sequence[Floats],
        backbone: Backbone,
        engine: Engine,
        workers: Workers,
        random: np.random.Generator,
        depth: Depth | None = None,
    ) -> tuple["LearnedFeatures", list[Grid]]:
        """Fit the projection to cells drawn in proportion to `interest`; also give the grids."""
        tokens = workers.map(lambda view: engine.tokens(backbone, view), views, "Finding features")
        total = sum(weights.sum() for weights in interest)
        counts = (random.poisson(weights * PROJECTION_SAMPLES / total) for weights in interest)
        drawn = [
            rows.reshape(len(own), -1)[np.repeat(np.arange(len(own)), own)]
            for rows, own in zip(tokens, counts, strict=True)
        ]
        size = COMPONENTS[backbone.release]
        projection = Projection.learn(np.concatenate(drawn), size, random, workers)
        features, pairs = cls(backbone, projection, depth), list(zip(views, tokens, strict=True))
        return features, workers.map(lambda pair: features._grid(*pair), pairs)

    def width(self, bands: int) -> int:
        """The length of a cell's features. Raises `ValueError` if made for other bands."""
        if len(self.projection.basis) != self.backbone.width(bands):
            raise ValueError("the projection does not fit the backbone")
        return len(self.projection.offset) + (Depth.width if self.depth else 0)

    def grid(self, view: View, engine: Engine) -> Grid:
        return self._grid(view, engine.tokens(self.backbone, view))

    def _grid(self, view: View, tokens: Array) -> Grid:
        features = self.projection(tokens)
        if self.depth:
            features = np.dstack([features, self.depth.cells(view)])
        return Grid(features, view.pixels, view.valid)
