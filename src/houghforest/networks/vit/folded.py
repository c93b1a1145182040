"""DINOv2's weights, rewritten so that 8-bit arithmetic loses almost nothing.

The residual stream is centred and rotated. Layer norm then is a plain RMS norm, its gain folds into
the next matrix, and no channel stands out. None of this needs training data.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats

HEAD_WIDTH = 64
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
NORM_EPSILON = 1e-6

NORMED_STEP = 1 / 28
"""After the norm a channel is near N(0, 1); a byte then spans 4.5 deviations to each side."""

WEIGHT_LEVELS = 64
"""With an eighth bit, sums saturate on CPUs that lack VNNI."""


class Layer(NamedTuple):
    """`x @ weight + bias`."""

    weight: Floats
    bias: Floats

    def quantised(self, least_step: Floats | float = 0) -> tuple[Array, Floats]:
        """The weights as whole numbers, and the step of each column."""
        step = np.maximum(np.abs(self.weight).max(0) / WEIGHT_LEVELS, least_step)
        return np.round(self.weight / step).astype(np.int8), step


class Block(NamedTuple):
    """The layers of one block. `query`, `key`, `value` and `widen` read the normed stream."""

    query: Layer
    key: Layer
    value: Layer
    mix: Layer
    widen: Layer
    narrow: Layer

    @classmethod
    def of(cls, weights: Mapping[str, Floats], index: int) -> "Block":
        own = _under(weights, f"encoder.layer.{index}.")
        turn = rotation(len(own["norm1.weight"]))

        def reading(norm: str, layer: str) -> Layer:
            weight = own[f"{layer}.weight"].T.astype(float)
            gain, shift = own[f"{norm}.weight"], own[f"{norm}.bias"]
            return Layer(turn.T @ (gain[:, None] * weight), own[f"{layer}.bias"] + shift @ weight)

        def writing(scale: str, layer: str) -> Layer:
            into = own[f"{scale}.lambda1"][:, None] * (turn - turn.mean(0))
            return Layer(own[f"{layer}.weight"].T @ into, own[f"{layer}.bias"] @ into)

        return cls(
            query=reading("norm1", "attention.attention.query"),
            key=reading("norm1", "attention.attention.key"),
            value=reading("norm1", "attention.attention.value"),
            mix=writing("layer_scale1", "attention.output.dense"),
            widen=reading("norm2", "mlp.fc1"),
            narrow=writing("layer_scale2", "mlp.fc2"),
        )


class Embedding(NamedTuple):
    """From pixels to the stream.

    Attributes:
        patches: `(bytes of a patch, width)`.
        positions: `(side, side * width)`, to be resampled to the grid and added.
        leading: `(GLOBAL_TOKENS, width)`, the class and register tokens.
    """

    patches: Floats
    positions: Floats
    leading: Floats

    @classmethod
    def of(cls, weights: Mapping[str, Floats]) -> "Embedding":
        own = _under(weights, "embeddings.")
        kernel = own["patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
        kernel = kernel / DEVIATION[:, None]
        bias = own["patch_embeddings.projection.bias"] - (kernel * MEAN[:, None]).sum((0, 1, 2))
        first, learned = np.split(own["position_embeddings"][0], [1])
        turn = rotation(len(bias))
        into = turn - turn.mean(0)
        parts = (
            kernel.reshape(-1, len(bias)) @ into / 255,
            ((learned + bias) @ into).reshape(math.isqrt(len(learned)), -1),
            np.concatenate([own["cls_token"][0] + first, own["register_tokens"][0]]) @ into,
        )
        return cls(*(part.astype(np.float32) for part in parts))

    @property
    def width(self) -> int:
        return self.leading.shape[1]

    def __call__(self, patches: Array, down: Floats, across: Floats) -> Floats:
        """The stream before the first block. `down` and `across` resample the positions."""
        positions = across @ (down @ self.positions).reshape(len(down), -1, self.width)
        own = patches.astype(np.float32) @ self.patches + positions.reshape(-1, self.width)
        return np.concatenate([self.leading, own])


def rotation(width: int) -> Floats:
    """A fixed orthogonal matrix that spreads each channel over all of them (Hartley's)."""
    angle = 2 * np.pi * np.outer(np.arange(width), np.arange(width)) / width
    signs = np.where(np.arange(width) ** 3 % 389 < 195, 1, -1)
    return signs[:, None] * (np.cos(angle) + np.sin(angle)) / np.sqrt(width)


def _under(weights: Mapping[str, Floats], prefix: str) -> dict[str, Floats]:
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
