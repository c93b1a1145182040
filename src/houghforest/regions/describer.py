"""From an image to its regions and the features that a forest tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats, expect
from houghforest.features.projection import Projection
from houghforest.features.views import resize
from houghforest.networks.dinov2 import PATCH
from houghforest.regions import descriptors
from houghforest.regions.basins import to_lab
from houghforest.regions.hierarchy import Hierarchy, build_hierarchy
from houghforest.regions.textons import Textons, filter_responses
from houghforest.runtime import Workers

LONG_SIDE = (320, 480)
"""Regions are found in a copy of the image whose long side is within this range."""

TOKENS_A_SIDE = 32
TEXTON_SAMPLES = 30_000
TOKEN_COMPONENTS = 128
DESCRIPTOR_COMPONENTS = 80
DESCRIPTOR_COMPONENTS_BESIDE_TOKENS = 16

SURROUNDINGS = ((0.07, 56), (0.25, 40))
"""Each neighbourhood's radius as a share of the image, and how many components are pooled in it."""

Tokens = Callable[[Array], Array]
"""The backbone: from pixels to a grid of tokens."""


class Regions(NamedTuple):
    """An image's regions, with the paper's descriptor and the features made from it."""

    hierarchy: Hierarchy
    descriptors: Floats
    features: Floats


def working_copy(image: Array) -> Array:
    """An 8-bit image at the size at which its regions are found."""
    zoom = np.clip(max(image.shape[:2]), *LONG_SIDE) / max(image.shape[:2])
    return _resized(image, np.maximum(np.rint(np.multiply(image.shape[1::-1], zoom)), 1))


@dataclass(frozen=True, eq=False)
class Describer:
    """What is learned of the training images before any label is read."""

    textons: Textons
    descriptor_projection: Projection
    token_projection: Projection | None

    def __post_init__(self) -> None:
        expect(self.descriptor_projection.basis, np.float32, descriptors.LENGTH, None)

    @classmethod
    def learn(
        cls, images: Sequence[Array], tokens: Tokens | None, seed: int, workers: Workers
    ) -> "Describer":
        """From a few working copies."""

        def some_responses(image: Array) -> Floats:
            responses = filter_responses(to_lab(image))
            flat = responses.reshape(-1, responses.shape[2])
            return np.random.default_rng(seed).choice(flat, TEXTON_SAMPLES // len(images))

        def described(image: Array) -> Floats:
            lab = to_lab(image)
            return descriptors.describe(build_hierarchy(lab), lab, textons)

        rng = np.random.default_rng(seed)
        textons = Textons.learn(np.concatenate(workers.map(some_responses, images)), rng)
        rows = np.concatenate(workers.map(described, images, "Learning textures"))
        if tokens is None:
            return cls(textons, Projection.learn(rows, DESCRIPTOR_COMPONENTS, rng), None)
        grids = workers.map(lambda image: _token_grid(image, tokens), images, "Learning features")
        token_rows = np.concatenate([grid.reshape(-1, grid.shape[2])[::3] for grid in grids])
        return cls(
            textons,
            Projection.learn(rows, DESCRIPTOR_COMPONENTS_BESIDE_TOKENS, rng),
            Projection.learn(token_rows, TOKEN_COMPONENTS, rng),
        )

    @property
    def width(self) -> int:
        """The length of a region's features."""
        projections = self.descriptor_projection, self.token_projection
        own = sum(len(projection.offset) for projection in projections if projection)
        return own + sum(min(components, own) for _, components in SURROUNDINGS) + 2

    def describe(self, image: Array, tokens: Tokens | None) -> Regions:
        """The regions of a working copy."""
        lab = to_lab(image)
        hierarchy = build_hierarchy(lab)
        described = descriptors.describe(hierarchy, lab, self.textons)
        own = self.descriptor_projection(described)
        if tokens and self.token_projection:
            grid = self.token_projection(_token_grid(image, tokens))
            own = np.hstack([descriptors.mean_features(hierarchy, grid), own])
        centroids = described[:, -2:]
        around = [
            _pooled(hierarchy, centroids, own[:, :components], radius)
            for radius, components in SURROUNDINGS
        ]
        # Spread evenly over the image, a centroid then has the unit variance of a component.
        position = (centroids - 0.5) * np.sqrt(12)
        return Regions(hierarchy, described, np.hstack([own, *around, position], dtype=np.float32))


def _pooled(hierarchy: Hierarchy, centroids: Floats, features: Floats, radius: float) -> Floats:
    """The mean of the finest regions' features under a Gaussian around each region."""
    finest = slice(hierarchy.parts.shape[1])
    squares = sum((axis[:, None] - axis[finest]) ** 2 for axis in centroids.T)
    weights = (np.exp(-squares / (2 * radius**2)) + 1e-9) * np.float32(hierarchy.areas[finest])
    return weights @ features[finest] / weights.sum(1, keepdims=True)


def _token_grid(image: Array, tokens: Tokens) -> Array:
    counts = np.rint(np.multiply(image.shape[1::-1], TOKENS_A_SIDE / max(image.shape[:2])))
    return tokens(_resized(image, np.maximum(counts, 1) * PATCH))


def _resized(image: Array, size: Array) -> Array:
    return resize(image, (int(size[0]), int(size[1])))
