"""The default features: DINOv2's tokens, shortened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from houghforest.data.arrays import Array, Floats, normalised
from houghforest.features.depth import Depth
from houghforest.features.interpolation import interpolation
from houghforest.features.projection import Projection
from houghforest.features.separation import class_error
from houghforest.networks import session
from houghforest.networks.dinov2 import PATCH, Backbone
from houghforest.networks.weights import BASE, SMALL
from houghforest.runtime import Runtime
from houghforest.stages import Features, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid, View
from houghforest.training.labels import BACKGROUND, ViewLabels
from houghforest.training.training_set import TrainingSet

CELLS = range(PATCH // 2, PATCH + 1)
"""The sides that a cell may have. Those smaller than a token are interpolated."""

COMPONENTS = {SMALL: 192, BASE: 320}
PROJECTION_SAMPLES = 8000
COSTS = {SMALL: 1, BASE: 3}

MANY_CELLS = 50_000
"""With more, the backbone's memory is worth more to training than loading it again costs."""

PROBED_CELLS, CONFUSED = 12_000, 0.18
"""In this many cells of collages, the `class_error` past which a larger backbone pays."""


def tokens_of(pixels: Array, backbone: Backbone, runtime: Runtime) -> Array:
    """Where a side is no multiple of a token's, the last pixels are repeated."""
    padding = [(0, -side % PATCH) for side in pixels.shape[:2]]
    pixels = np.pad(pixels, [*padding, (0, 0)], "edge")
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
        larger: Backbone | None = None,
    ) -> tuple["TokenFeatures", list[Grid]]:
        """`larger` takes the place of `backbone` if that one confuses the classes."""
        views = training.views(runtime)
        depth = Depth.learn(views, training.images.without_depth) if use_depth else None
        known: dict[int, Array] = {}

        def tokens_in(view: int) -> Array:
            pixels = views[view].pixels
            return known[view] if view in known else tokens_of(pixels, backbone, runtime.alone)

        if larger and training.class_count > 1:
            some = _first_collages(training, views)
            known = dict(zip(some, runtime.map(tokens_in, some, "Comparing classes"), strict=True))
            seen = [(views[i], training.labels[i], _nearest(known[i], views[i])) for i in some]
            if class_error(seen) > CONFUSED:
                backbone, known = larger, {}
        tokens = runtime.map(tokens_in, range(len(views)), "Finding features")
        if sum(view.valid.size for view in views) > MANY_CELLS:
            session.release()
        interest = list(map(_interest, views, training.labels))
        total = sum(weights.sum() for weights in interest)
        counts = (random.poisson(weights * PROJECTION_SAMPLES / total) for weights in interest)
        drawn = [
            _nearest(rows, view).reshape(len(own), -1).repeat(own, 0)
            for rows, view, own in zip(tokens, views, counts, strict=True)
        ]
        size = COMPONENTS[backbone.release]
        projection = Projection.learn(np.concatenate(drawn), size, random, runtime)
        features, waiting = cls(backbone, projection, depth), dict(enumerate(tokens))
        del tokens  # Each view's are freed as its grid is made.
        return features, runtime.map(lambda i: features._grid(views[i], waiting.pop(i)), [*waiting])

    def extract(self, view: View, runtime: Runtime) -> Grid:
        return self._grid(view, tokens_of(view.pixels, self.backbone, runtime))

    def widths(self, bands: int, cell: int) -> Widths:
        if len(self.projection.basis) != self.backbone.width(bands) or cell not in CELLS:
            raise ValueError("the projection does not fit the backbone")
        return Widths(len(self.projection.offset) + (Depth.width if self.depth else 0))

    @property
    def needs_depth(self) -> bool:
        return self.depth is not None

    @property
    def cost(self) -> float:
        return COSTS[self.backbone.release]

    def prepare(self, runtime: Runtime) -> None:
        runtime.network(self.backbone)

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"backbone": self.backbone.release.repository}

    def _grid(self, view: View, tokens: Array) -> Grid:
        features, (down, across) = self.projection(tokens), _interpolations(tokens, view)
        if view.cell != PATCH:
            features = across @ np.tensordot(down, features, 1)
        if self.depth:
            features = np.dstack([features, self.depth.cells(view)])
        valid = view.valid[down.argmax(0)][:, across.argmax(0)]
        gist = tokens[..., -self.backbone.release.width :][valid].sum(0, np.float32)
        return Grid(features, view.pixels, view.valid, gist=normalised(gist))


def _interpolations(tokens: Array, view: View) -> tuple[Floats, Floats]:
    """The matrices that lead from the rows and the columns of tokens to those of the cells."""
    down, across = (
        interpolation(cells, view.cell, places, PATCH, PATCH / 2)
        for cells, places in zip(view.valid.shape, tokens.shape[:2], strict=True)
    )
    return down, across


def _nearest(tokens: Array, view: View) -> Array:
    """The token of each cell."""
    down, across = _interpolations(tokens, view)
    return tokens[np.ix_(down.argmax(1), across.argmax(1))]


def _first_collages(training: TrainingSet, views: Sequence[View]) -> range:
    first = len(training.tiles)
    cells = np.cumsum([view.valid.size for view in views[first:]])
    return range(first, min(first + int(np.searchsorted(cells, PROBED_CELLS)) + 1, len(views)))


def _interest(view: View, labels: ViewLabels) -> Floats:
    """Each cell's weight in the projection: objects get two thirds, however small they are."""
    owners = labels.owners(view.valid)
    on_object, background = owners >= 0, owners == BACKGROUND
    return 2 * on_object / max(on_object.sum(), 1) + background / max(background.sum(), 1)
