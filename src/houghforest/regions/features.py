"""From an image to its regions and the features that a forest tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats, Ints, expect
from houghforest.features.projection import Projection
from houghforest.features.tokens import tokens_of
from houghforest.networks.dinov2 import PATCH, Backbone
from houghforest.regions import descriptors
from houghforest.regions.basins import to_lab
from houghforest.regions.hierarchy import Hierarchy, build_hierarchy
from houghforest.regions.relations import relate
from houghforest.regions.textons import TEXTURE_RESPONSES, Textons, filter_responses
from houghforest.runtime import Runtime
from houghforest.stages import Features, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid, View, resize
from houghforest.training.training_set import TrainingSet

LEARNING_VIEWS = 32
TOKENS_A_SIDE = 32
TEXTON_SAMPLES = 30_000
TOKEN_COMPONENTS = 128
DESCRIPTOR_COMPONENTS = 80
DESCRIPTOR_COMPONENTS_BESIDE_TOKENS = 16

SURROUNDINGS = ((0.07, 56), (0.25, 40))
"""Each neighbourhood's radius as a share of the image, and how many components are pooled in it."""


class RegionGraph(NamedTuple):
    """All that the field needs of an image's regions."""

    features: Floats
    centroids: Floats
    relations: Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class RegionGrid(Grid):
    """A grid whose cells are pixels. They have no features; the regions that they form have."""

    hierarchy: Hierarchy
    graph: RegionGraph


@stored("backbone textons descriptor_projection token_projection", "regions")
@dataclass(frozen=True, eq=False)
class RegionFeatures(Features):
    """The paper's descriptor of each region and, with a backbone, its mean token."""

    backbone: Backbone | None
    textons: Textons
    descriptor_projection: Projection
    token_projection: Projection | None

    @classmethod
    def train(
        cls,
        training: TrainingSet,
        runtime: Runtime,
        random: np.random.Generator,
        *,
        backbone: Backbone | None,
    ) -> tuple["RegionFeatures", list[Grid]]:
        """No label is read."""
        views = training.views(runtime)
        few = [view.pixels for view in views[:: -(-len(views) // LEARNING_VIEWS)]]

        def some_responses(job: tuple[Array, np.random.Generator]) -> Floats:
            responses = filter_responses(to_lab(job[0]))
            return job[1].choice(np.concatenate(responses), TEXTON_SAMPLES // len(few))

        def described(pixels: Array) -> Floats:
            lab = to_lab(pixels)
            return descriptors.describe(build_hierarchy(lab), lab, textons)

        jobs = list(zip(few, random.spawn(len(few)), strict=True))
        textons = Textons.learn(np.concatenate(runtime.map(some_responses, jobs)), random)
        rows = np.concatenate(runtime.map(described, few, "Learning textures"))
        size, of_tokens = DESCRIPTOR_COMPONENTS, None
        if backbone:
            grids = runtime.map(
                lambda x: _tokens(x, backbone, runtime.alone), few, "Finding features"
            )
            tokens = np.concatenate([np.concatenate(grid)[::3] for grid in grids])
            size = DESCRIPTOR_COMPONENTS_BESIDE_TOKENS
            of_tokens = Projection.learn(tokens, TOKEN_COMPONENTS, random)
        features = cls(backbone, textons, Projection.learn(rows, size, random), of_tokens)
        found = runtime.map(lambda x: features.extract(x, runtime.alone), views, "Finding regions")
        return features, list(found)

    def extract(self, view: View, runtime: Runtime) -> RegionGrid:
        lab = to_lab(view.pixels)
        hierarchy = build_hierarchy(lab)
        described = descriptors.describe(hierarchy, lab, self.textons)
        own = self.descriptor_projection(described)
        if self.backbone and self.token_projection:
            tokens = self.token_projection(_tokens(view.pixels, self.backbone, runtime))
            own = np.hstack([descriptors.mean_features(hierarchy, tokens), own])
        centroids = described[:, -2:]
        around = [
            _pooled(hierarchy, centroids, own[:, :components], radius)
            for radius, components in SURROUNDINGS
        ]
        # Spread evenly over the image, a centroid then has the unit variance of a component.
        features = np.hstack([own, *around, (centroids - 0.5) * np.sqrt(12)], dtype=np.float32)
        graph = RegionGraph(features, hierarchy.ellipses[0], relate(hierarchy))
        none = np.zeros((*view.valid.shape, 0), np.float32)
        return RegionGrid(none, view.pixels, view.valid, hierarchy=hierarchy, graph=graph)

    def widths(self, bands: int, cell: int) -> Widths:
        expect(self.textons.spread, np.float32, max(bands, 3) + TEXTURE_RESPONSES)
        expect(self.descriptor_projection.basis, np.float32, descriptors.LENGTH, None)
        wanted, tokens = self.backbone and self.backbone.width(bands), self.token_projection
        if (wanted, cell) != (tokens and len(tokens.basis), 1):
            raise ValueError("the projection does not fit the backbone")
        own = sum(len(x.offset) for x in (self.descriptor_projection, tokens) if x)
        return Widths(regions=own + sum(min(size, own) for _, size in SURROUNDINGS) + 2)

    def prepare(self, runtime: Runtime) -> None:
        if self.backbone:
            runtime.network(self.backbone)

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"backbone": self.backbone and self.backbone.release.repository}


def _pooled(hierarchy: Hierarchy, centroids: Floats, features: Floats, radius: float) -> Floats:
    """The mean of the finest regions' features under a Gaussian around each region."""
    finest = slice(hierarchy.parts.shape[1])
    squares = sum((axis[:, None] - axis[finest]) ** 2 for axis in centroids.T)
    weights = (np.exp(-squares / (2 * radius**2)) + 1e-9) * np.float32(hierarchy.areas[finest])
    return weights @ features[finest] / weights.sum(1, keepdims=True)


def _tokens(pixels: Array, backbone: Backbone, runtime: Runtime) -> Array:
    zoom = TOKENS_A_SIDE / max(pixels.shape[:2])
    columns, rows = (PATCH * max(round(side * zoom), 1) for side in pixels.shape[1::-1])
    return tokens_of(resize(pixels, (columns, rows)), backbone, runtime)
