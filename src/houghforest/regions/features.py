"""From an image to its regions and the features that a forest tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from houghforest.data.arrays import Array, Floats, Ints, expect, normalised
from houghforest.features.projection import Projection
from houghforest.features.tokens import tokens_of
from houghforest.networks.dinov2 import PATCH, Backbone
from houghforest.regions import descriptors
from houghforest.regions.basins import to_lab
from houghforest.regions.fisher import FisherVectors
from houghforest.regions.hierarchy import Hierarchy, build_hierarchy
from houghforest.regions.relations import relate
from houghforest.regions.textons import TEXTURE_RESPONSES, Textons, filter_responses
from houghforest.runtime import Runtime
from houghforest.stages import Features, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid, View, resize
from houghforest.training.training_set import TrainingSet

Item = TypeVar("Item")

LEARNING_VIEWS, TOKEN_VIEWS = 64, 32
TOKENS_A_SIDE = 32
TEXTON_SAMPLES = 30_000
TOKEN_COMPONENTS, FOREST_TOKEN_COMPONENTS = 256, 128
DESCRIPTOR_COMPONENTS = 80
DESCRIPTOR_COMPONENTS_BESIDE_TOKENS = 16

MIRRORED_VIEWS, MIRRORED_TOKEN_VIEWS = 300, 64
"""So many views are also learned from in a mirror. Tokens cost more, and gain less by it."""

SURROUNDINGS = ((0.07, 56), (0.25, 40))
"""Each neighbourhood's radius as a share of the image, and how many components are pooled in it."""


class RegionGraph(NamedTuple):
    """All that the field needs of an image's regions.

    Attributes:
        features: What the forest tests. The last two are the centroid.
        details: A region's own features, and more than a forest can use: its Fisher vectors, or
            its tokens' further components.
        gist: Of the whole image, its Fisher vector or mean token, of length 1.
    """

    features: Floats
    centroids: Floats
    relations: Ints
    areas: Floats
    details: Floats
    gist: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class RegionGrid(Grid):
    """A grid whose cells are pixels. They have no features; the regions that they form have.

    Attributes:
        tokens: `(rows, columns, components)`, stretched over the view, if there is a backbone.
        mirrored: In training, the view in a mirror. Its regions have the same numbers.
    """

    hierarchy: Hierarchy
    graph: RegionGraph
    tokens: Floats | None
    mirrored: "RegionGrid | None" = None


@stored(
    "backbone textons descriptor_projection token_projection fisher token_step surrounded gists",
    "regions",
    fisher=None,
    token_step=None,
    surrounded=True,
    gists=None,
)
@dataclass(frozen=True, eq=False)
class RegionFeatures(Features):
    """The paper's descriptor of each region, and its mean token or else its Fisher vectors.

    Attributes:
        token_step: The pixels between tokens. Without it there are `TOKENS_A_SIDE`.
        surrounded: Whether the features include those of the `SURROUNDINGS`.
        gists: Of some training views.
    """

    backbone: Backbone | None
    textons: Textons
    descriptor_projection: Projection
    token_projection: Projection | None
    fisher: FisherVectors | None
    token_step: float | None
    surrounded: bool
    gists: Floats | None = None

    @classmethod
    def train(
        cls,
        training: TrainingSet,
        runtime: Runtime,
        random: np.random.Generator,
        *,
        backbone: Backbone | None,
        token_step: float,
        surrounded: bool,
    ) -> tuple["RegionFeatures", list[Grid]]:
        """No label is read."""
        views = training.views(runtime)
        few = [x.pixels for x in spread(views, TOKEN_VIEWS if backbone else LEARNING_VIEWS)]

        def look(job: tuple[Array, np.random.Generator]) -> tuple[Floats, Hierarchy, Floats]:
            responses = np.concatenate(filter_responses(lab := to_lab(job[0])))
            return lab, build_hierarchy(lab), job[1].choice(responses, TEXTON_SAMPLES // len(few))

        jobs = list(zip(few, random.spawn(len(few)), strict=True))
        seen = runtime.map(look, jobs, "Learning textures")
        textons = Textons.learn(np.concatenate([responses for *_, responses in seen]), random)
        rows = runtime.map(lambda x: descriptors.describe(x[1], x[0], textons), spread(seen, 32))
        size, of_tokens, fisher = DESCRIPTOR_COMPONENTS, None, None
        if backbone:
            of = partial(_tokens, backbone=backbone, step=token_step, runtime=runtime.alone)
            tokens = [np.concatenate(x)[::3] for x in runtime.map(of, few, "Finding features")]
            size = DESCRIPTOR_COMPONENTS_BESIDE_TOKENS
            of_tokens = Projection.learn(np.concatenate(tokens), TOKEN_COMPONENTS, random)
        else:
            fisher = FisherVectors.learn([each[:2] for each in seen], random)
        shorten = Projection.learn(np.concatenate(rows), size, random)
        features = cls(backbone, textons, shorten, of_tokens, fisher, token_step, surrounded)
        most = MIRRORED_TOKEN_VIEWS if backbone else MIRRORED_VIEWS
        mirrored = spread(range(len(views)), most) if training.symmetry.mirror else ()

        def grid_of(view: int) -> RegionGrid:
            grid = features.extract(views[view], runtime.alone)
            return features._with_mirror(grid, runtime.alone) if view in mirrored else grid

        grids = runtime.map(grid_of, range(len(views)), "Finding regions")
        gists = np.array([grid.graph.gist for grid in spread(grids, LEARNING_VIEWS)], np.float16)
        return replace(features, gists=gists), list(grids)

    def extract(self, view: View, runtime: Runtime) -> RegionGrid:
        return self._described(view, build_hierarchy(lab := to_lab(view.pixels)), lab, runtime)

    def likeness(self, view: View, runtime: Runtime) -> float:
        """How near the view's gist is to that of a training view, as a cosine."""
        assert self.gists is not None
        return float((self.gists @ self.extract(view, runtime).graph.gist).max())

    def widths(self, bands: int, cell: int) -> Widths:
        expect(self.textons.spread, np.float32, max(bands, 3) + TEXTURE_RESPONSES)
        expect(self.descriptor_projection.basis, np.float32, descriptors.LENGTH, None)
        wanted, shorten = self.backbone and self.backbone.width(bands), self.token_projection
        if (wanted, cell) != (shorten and len(shorten.basis), 1):
            raise ValueError("the projection does not fit the backbone")
        if (self.token_step or PATCH) < 4:
            raise ValueError("the step of the tokens is out of range")
        tokens = len(shorten.offset) if shorten else 0
        tested = min(tokens, FOREST_TOKEN_COMPONENTS)
        details, gist = self.fisher.widths(bands) if self.fisher else (tokens - tested, tokens)
        if self.gists is not None:
            expect(self.gists, np.float16, max(len(self.gists), 1), gist)
        own = len(self.descriptor_projection.offset) + tested
        around = sum(min(size, own) for _, size in SURROUNDINGS) * self.surrounded
        return Widths(regions=own + around + 2, details=own + details, gist=gist, tokens=tokens)

    def prepare(self, runtime: Runtime) -> None:
        if self.backbone:
            runtime.network(self.backbone)

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"backbone": self.backbone and self.backbone.release.repository}

    def _with_mirror(self, grid: RegionGrid, runtime: Runtime) -> RegionGrid:
        pixels, valid, finest = (
            np.ascontiguousarray(x[:, ::-1])
            for x in (grid.pixels, grid.valid, grid.hierarchy.finest)
        )
        hierarchy = replace(grid.hierarchy, finest=finest)
        mirrored = self._described(View(pixels, valid), hierarchy, to_lab(pixels), runtime)
        return replace(grid, mirrored=mirrored)

    def _described(
        self, view: View, hierarchy: Hierarchy, lab: Floats, runtime: Runtime
    ) -> RegionGrid:
        described = descriptors.describe(hierarchy, lab, self.textons)
        own, tokens = self.descriptor_projection(described), None
        details, gist = self.fisher(lab, hierarchy) if self.fisher else (own[:, :0], own[0, :0])
        if self.backbone and self.token_projection:
            grid = self.token_projection(
                _tokens(view.pixels, self.backbone, self.token_step, runtime)
            )
            means = descriptors.mean_features(hierarchy, grid)
            tested, details = np.hsplit(means, [FOREST_TOKEN_COMPONENTS])
            own, gist = np.hstack([tested, own]), normalised(grid.mean((0, 1)))
            tokens = grid.astype(np.float16)
        centroids = described[:, -2:]
        around = [
            _pooled(hierarchy, centroids, own[:, :components], radius)
            for radius, components in SURROUNDINGS * self.surrounded
        ]
        # Spread evenly over the image, a centroid then has the unit variance of a component.
        features = np.hstack([own, *around, (centroids - 0.5) * np.sqrt(12)], dtype=np.float32)
        layout = hierarchy.ellipses[0], relate(hierarchy), hierarchy.areas.astype(np.float32)
        graph = RegionGraph(features, *layout, np.hstack([own, details], dtype=np.float16), gist)
        none = np.zeros((*view.valid.shape, 0), np.float32)
        return RegionGrid(
            none, view.pixels, view.valid, hierarchy=hierarchy, graph=graph, tokens=tokens
        )


def spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    """At most so many of the items, at even steps."""
    return items[:: max(-(-len(items) // most), 1)]


def _pooled(hierarchy: Hierarchy, centroids: Floats, features: Floats, radius: float) -> Floats:
    """The mean of the finest regions' features under a Gaussian around each region."""
    finest = slice(hierarchy.parts.shape[1])
    squares = sum((axis[:, None] - axis[finest]) ** 2 for axis in centroids.T)
    weights = (np.exp(-squares / (2 * radius**2)) + 1e-9) * np.float32(hierarchy.areas[finest])
    return weights @ features[finest] / weights.sum(1, keepdims=True)


def _tokens(pixels: Array, backbone: Backbone, step: float | None, runtime: Runtime) -> Array:
    zoom = 1 / step if step else TOKENS_A_SIDE / max(pixels.shape[:2])
    columns, rows = (PATCH * max(round(side * zoom), 1) for side in pixels.shape[1::-1])
    return tokens_of(resize(pixels, (columns, rows)), backbone, runtime)
