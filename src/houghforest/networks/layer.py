"""A linear layer, in floats and in 8 bits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
"""ImageNet's, by which the networks expect their pixels to be standardised."""

NOTHING, NORM, CENTRE, GELU = range(4)
"""What a layer does to its input first. `NORM` divides each token by its root mean square, and
`CENTRE` takes off its mean before that."""

NORM_EPSILON = 1e-6

WEIGHT_LEVELS = 64
"""With an eighth bit, sums saturate on CPUs that lack VNNI."""


class Layer(NamedTuple):
    """`x @ weight + bias`."""

    weight: Floats
    bias: Floats

    @classmethod
    def of(cls, weights: Mapping[str, Floats], name: str) -> "Layer":
        """From PyTorch's linear layer, or convolution of one pixel."""
        weight = weights[f"{name}.weight"]
        return cls(weight.reshape(len(weight), -1).T.astype(float), weights[f"{name}.bias"])

    def then(self, other: "Layer") -> "Layer":
        return Layer(self.weight @ other.weight, self.bias @ other.weight + other.bias)

    def after_norm(self, weights: Mapping[str, Floats], name: str) -> "Layer":
        """With a layer norm's gain and shift folded in."""
        gain, shift = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return Layer(gain[:, None] * self.weight, self.bias + shift @ self.weight)

    def quantised(self, least_step: Floats | float = 0) -> tuple[Array, Floats]:
        """The weights as whole numbers, and the step of each column."""
        step = np.maximum(np.abs(self.weight).max(0) / WEIGHT_LEVELS, least_step)
        return np.round(self.weight / step).astype(np.int8), step


def in_threes(pixels: Array) -> list[Array]:
    """An image's bands as colour images. The last band fills up the last of them."""
    bands = pixels.shape[2]
    triples = np.minimum(np.arange(bands + -bands % 3), bands - 1).reshape(-1, 3)
    return [pixels.take(triple, 2) for triple in triples]


def under(weights: Mapping[str, Floats], prefix: str) -> dict[str, Floats]:
    """The arrays of one module, without its name."""
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
