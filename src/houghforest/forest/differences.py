"""Tests on the difference between two pixels of a patch, read where the patch lies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats, Ints
from houghforest.forest.targets import Trial
from houghforest.forest.trees import Forest
from houghforest.jit import random_below


class PixelDifferences(NamedTuple):
    """Tests `I[p, c] - I[q, c]`. The terms are the row of `p` and its byte in that row, then `q`'s.

    Attributes:
        buffer: The bytes of any number of `(height, width, channels)` images, end to end.
        places: `(n, 2)` where each patch's first pixel lies in it, and the length of a row there.
        side: Of a patch, in pixels.
    """

    buffer: Array
    places: Ints
    side: int
    channels: int

    @classmethod
    def of(cls, images: Sequence[Array], corners: Sequence[Ints], side: int) -> "PixelDifferences":
        """The patches whose first pixels are at `corners`, an `(n, 2)` of `x, y` for each image."""
        places, start = [], 0
        for image, (x, y) in zip(images, map(np.transpose, corners), strict=True):
            height, width, channels = image.shape
            if len(x) and not (x.max() + side <= width and y.max() + side <= height):
                raise ValueError("a patch does not lie inside its image")
            firsts = start + (y * width + x) * channels
            places.append(np.stack([firsts, np.full(len(x), width * channels)], axis=1))
            start += image.size
        buffer = images[0].ravel() if len(images) == 1 else np.concatenate(images, axis=None)
        return cls(buffer, np.concatenate(places).astype(np.uint64), side, channels)

    @staticmethod
    def check(forest: Forest, side: int, channels: int) -> None:
        """Raise `ValueError` unless every test of `forest` stays inside a patch."""
        forest.check((4, 0), range(side * channels))
        if (forest.terms[:, ::2] >= side).any():
            raise ValueError("a test reads a pixel outside its patch")

    @property
    def widths(self) -> tuple[int, int]:
        return 4, 0

    def propose(self, trial: Trial, random: Ints, terms: Ints, weights: Floats) -> None:
        for test in range(len(terms)):
            channel = random_below(random, self.channels)
            for k in (0, 2):
                terms[test, k] = random_below(random, self.side)
                terms[test, k + 1] = random_below(random, self.side) * self.channels + channel

    def respond(self, sample: int, terms: Ints, weights: Floats, test: int) -> float:
        first, pitch = self.places[np.uint64(sample), 0], self.places[np.uint64(sample), 1]
        p = first + np.uint32(terms[test, 0]) * pitch + np.uint32(terms[test, 1])
        q = first + np.uint32(terms[test, 2]) * pitch + np.uint32(terms[test, 3])
        return np.float32(np.int32(self.buffer[p]) - np.int32(self.buffer[q]))  # type: ignore[return-value]
