"""Texture as words: filter responses, and the k-means dictionary that names them."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from houghforest.data.arrays import Floats, Ints, expect
from houghforest.regions.words import learn_words, nearest_words
from houghforest.storage.schema import stored

WORDS = 250
STRIDE = 2
"""Responses are kept at every second pixel: they are smooth, and regions only count them."""

OCTAVES = 3
TEXTURE_RESPONSES = 3 * OCTAVES
ORIENTATIONS = 6


@cache
def _oriented_filters() -> Floats:
    """MR8's finest edge and bar filters, `(2, orientations, 11, 11)`."""
    y, x = np.mgrid[-5:6, -5:6]
    angles = np.pi * np.arange(ORIENTATIONS)[:, None, None] / ORIENTATIONS
    across, along = x * np.cos(angles) + y * np.sin(angles), y * np.cos(angles) - x * np.sin(angles)
    envelope = np.exp(-(across**2 + (along / 3) ** 2) / 2)
    filters = np.stack([across * envelope, (across**2 - 1) * envelope])
    filters -= filters.mean((2, 3), keepdims=True)
    return (filters / np.abs(filters).sum((2, 3), keepdims=True)).astype(np.float32)


def filter_responses(lab: Floats) -> Floats:
    """MR8 and Laplacian-of-Gaussian responses at every `STRIDE`-th pixel.

    At each of three octaves: the strongest edge and bar over six orientations, and the Laplacian.
    MR8's Gaussian is taken of every band, so that words have colour.
    """
    smooth = cv2.GaussianBlur(lab, (0, 0), 1.5)[::STRIDE, ::STRIDE]
    size = smooth.shape[1::-1]
    lightness = np.ascontiguousarray(lab[..., 0])
    responses = []
    for _ in range(OCTAVES):
        planes = [
            np.abs([cv2.filter2D(lightness, -1, one) for one in kind]).max(0)
            for kind in _oriented_filters()
        ]
        planes.append(cv2.Laplacian(cv2.GaussianBlur(lightness, (0, 0), 1), -1))
        responses += [cv2.resize(plane, size) for plane in planes]
        lightness = cv2.pyrDown(lightness)
    # Contrast spans orders of magnitude, and k-means would spend every word on the top one.
    return np.dstack([smooth, np.arcsinh(2 * np.dstack(responses))])


@stored("words spread")
@dataclass(frozen=True, eq=False)
class Textons:
    """A dictionary of `WORDS` typical responses, in units of each response's `spread`."""

    words: Floats
    spread: Floats

    def __post_init__(self) -> None:
        expect(self.words, np.float32, WORDS, None)
        expect(self.spread, np.float32, self.words.shape[1])

    @classmethod
    def learn(cls, responses: Floats, rng: np.random.Generator) -> "Textons":
        """K-means on `(samples, responses)`."""
        spread = np.maximum(responses.std(0), 0.1)
        return cls(learn_words(responses / spread, WORDS, rng), spread)

    def name(self, responses: Floats) -> Ints:
        """The nearest word to each of `(..., responses)`."""
        return nearest_words(responses / self.spread, self.words)
