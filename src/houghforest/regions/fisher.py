"""Fisher vectors of dense patches: how a region's patches differ from the words nearest to them.

A histogram of words keeps only how many there are of each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from houghforest.data.arrays import Floats, Ints, expect, normalised
from houghforest.features.projection import Projection
from houghforest.regions.hierarchy import Hierarchy
from houghforest.regions.words import group_sums, learn_words, nearest_words
from houghforest.storage.schema import stored

STRIDE, CELL, OCTAVES = 5, 4, 3
"""In pixels, between patches and between a patch's cells. Each octave doubles the second."""

GRADIENT_CELLS, COLOUR_CELLS = 4, 3
_ANGLES = np.arange(8) * np.pi / 4
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)

SIZES = (40, 48, 320), (16, 32, 96)
"""For gradients and for colours: a patch's components, the words, and a region's components."""
PATCH_SAMPLES, REGION_SAMPLES = 30_000, 6000


@stored("patch_projection words spread")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Typical patches of one kind, and the spread of the patches around each."""

    projection: Projection
    words: Floats
    spread: Floats

    def __post_init__(self) -> None:
        expect(self.words, np.float32, None, len(self.projection.offset))
        expect(self.spread, np.float32, *self.words.shape)

    @classmethod
    def learn(
        cls, patches: Floats, components: int, count: int, random: np.random.Generator
    ) -> "Vocabulary":
        projection = Projection.learn(patches, components, random)
        words = learn_words(rows := projection(patches), count, random)
        nearest = nearest_words(rows, words)
        squares = group_sums(nearest, (rows - words[nearest]) ** 2, count) + 0.1
        members = np.bincount(nearest, minlength=count)[:, None] + 1
        return cls(projection, words, np.sqrt(squares / members, dtype=np.float32))

    def sums(self, patches: Floats, regions: Ints, count: int) -> Floats:
        """By region and nearest word, the first and second moments of the patches' residuals."""
        nearest = nearest_words(rows := self.projection(patches), self.words)
        residuals = (rows - self.words[nearest]) / self.spread[nearest]
        moments = np.hstack([residuals, (residuals * residuals - 1) / 2])
        groups = regions * len(self.words) + nearest
        return group_sums(groups, moments, count * len(self.words)).reshape(count, -1)


@stored("vocabularies projections", "fisher vectors")
@dataclass(frozen=True, eq=False)
class FisherVectors:
    """A vocabulary of gradient patches and one of colour patches, and what shortens each vector."""

    vocabularies: tuple[Vocabulary, Vocabulary]
    projections: tuple[Projection, Projection]

    @classmethod
    def learn(
        cls, images: Sequence[tuple[Floats, Hierarchy]], random: np.random.Generator
    ) -> "FisherVectors":
        """From images that `to_lab` converted, with their regions."""
        few = images[:: -(-len(images) // 32)]
        drawn = [
            [random.choice(kind, PATCH_SAMPLES // len(few)) for kind in dense_patches(lab)]
            for lab, _ in few
        ]
        gradients, colours = (
            Vocabulary.learn(np.concatenate(patches), components, words, random)
            for patches, (components, words, _) in zip(zip(*drawn, strict=True), SIZES, strict=True)
        )
        rows = []
        for lab, hierarchy in images:
            # Large regions have the steadier vectors.
            order = np.argsort(random.exponential(size=len(hierarchy)) / np.sqrt(hierarchy.areas))
            parts = hierarchy.parts[order[: REGION_SAMPLES // len(images)]]
            rows.append([_rooted(parts @ x) for x in _sums((gradients, colours), lab, hierarchy)])
        first, second = (
            Projection.learn(np.concatenate(vectors), components, random)
            for vectors, (*_, components) in zip(zip(*rows, strict=True), SIZES, strict=True)
        )
        return cls((gradients, colours), (first, second))

    def __call__(self, lab: Floats, hierarchy: Hierarchy) -> tuple[Floats, Floats]:
        """Each region's shortened vector, and the whole image's in full."""
        sums = list(_sums(self.vocabularies, lab, hierarchy))
        pairs = zip(self.projections, sums, strict=True)
        regions = np.hstack([shorten(_rooted(hierarchy.parts @ x)) for shorten, x in pairs])
        return regions, normalised(np.hstack([_rooted(x.sum(0)) for x in sums]))

    def widths(self, bands: int) -> tuple[int, int]:
        """Those of its two results. Raises `ValueError` if it was made for other bands."""
        patches = GRADIENT_CELLS**2 * len(_ANGLES) + 1, COLOUR_CELLS**2 * (max(bands, 3) + 1)
        for width, own, shorten in zip(patches, self.vocabularies, self.projections, strict=True):
            expect(own.projection.basis, np.float32, width, None)
            expect(shorten.basis, np.float32, 2 * own.words.size, None)
        whole, short = np.sum([x.basis.shape for x in self.projections], axis=0).tolist()
        return short, whole


def dense_patches(lab: Floats) -> tuple[Floats, Floats]:
    """Patches on a lattice, octave after octave: of gradients as in RootSIFT, and of colours."""
    lattice, gradients, colours = _lattice(lab), [], []
    for _ in range(OCTAVES):
        smooth = cv2.GaussianBlur(lab[..., 0], (0, 0), 0.6)
        across, down = cv2.Sobel(smooth, -1, 1, 0, ksize=1), cv2.Sobel(smooth, -1, 0, 1, ksize=1)
        size = np.hypot(across, down)[..., None]
        energy = np.maximum(np.dstack([across, down]) @ _DIRECTIONS - 0.707 * size, 0)
        cells = _cells(energy, GRADIENT_CELLS, lattice)
        contrast = cells.sum(1, keepdims=True) + 2
        gradients.append(np.hstack([np.sqrt(cells / contrast), np.log(contrast) / 10]))
        bands = lab[..., :1] / 25, np.arcsinh(lab[..., 1:] / 15), np.log1p(size) / 2
        colours.append(_cells(np.dstack(bands), COLOUR_CELLS, lattice))
        lab = cv2.pyrDown(lab)
    return np.concatenate(gradients), np.concatenate(colours)


def _lattice(lab: Floats) -> tuple[int, int]:
    """Rows and columns of patches."""
    return max(lab.shape[0] // STRIDE, 1), max(lab.shape[1] // STRIDE, 1)


def _cells(planes: Floats, side: int, lattice: tuple[int, int]) -> Floats:
    """The planes' local means in `side` x `side` cells around each point of the lattice."""
    smooth = cv2.GaussianBlur(planes, (0, 0), 0.4 * CELL)
    offsets = (np.arange(side) - (side - 1) / 2) * CELL
    rows, columns = (
        ((np.arange(count)[:, None] + 0.5) * length / count + offsets).clip(0, length - 1)
        for count, length in zip(lattice, smooth.shape, strict=False)
    )
    places = rows.astype(int)[:, None, :, None] * smooth.shape[1] + columns.astype(int)[:, None]
    return smooth.reshape(-1, smooth.shape[2]).take(places, 0).reshape(np.prod(lattice), -1)


def _sums(kinds: Sequence[Vocabulary], lab: Floats, hierarchy: Hierarchy) -> Iterator[Floats]:
    """Of each kind, for the finest regions."""
    under = cv2.resize(hierarchy.finest, _lattice(lab)[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    for vocabulary, patches in zip(kinds, dense_patches(lab), strict=True):
        yield vocabulary.sums(patches, np.tile(under.ravel(), OCTAVES), hierarchy.parts.shape[1])


def _rooted(sums: Floats) -> Floats:
    """The signed root damps a texture that repeats."""
    return normalised(np.copysign(np.sqrt(np.abs(sums)), sums))
