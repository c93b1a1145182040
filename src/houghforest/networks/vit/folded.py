"""DINOv2's weights, rewritten so that 8-bit arithmetic loses almost nothing.

The residual stream is centred and rotated. Layer norm then is a plain RMS norm, its gain folds into
the next matrix, and no channel stands out. None of this needs training data.
"""

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.networks.layer import DEVIATION, MEAN, Layer, under


class Block(NamedTuple):
    """The layers of one block. `triple` gives the query, key and value side by side."""

    triple: Layer
    mix: Layer
    widen: Layer
    narrow: Layer

    @classmethod
    def of(cls, weights: Mapping[str, Floats], index: int) -> "Block":
        own = under(weights, f"encoder.layer.{index}.")
        turn = rotation(len(own["norm1.weight"]))

        def reading(norm: str, layer: str) -> Layer:
            weight = own[f"{layer}.weight"].T.astype(float)
            gain, shift = own[f"{norm}.weight"], own[f"{norm}.bias"]
            return Layer(turn.T @ (gain[:, None] * weight), own[f"{layer}.bias"] + shift @ weight)

        def writing(scale: str, layer: str) -> Layer:
            into = own[f"{scale}.lambda1"][:, None] * (turn - turn.mean(0))
            return Layer(own[f"{layer}.weight"].T @ into, own[f"{layer}.bias"] @ into)

        parts = (reading("norm1", f"attention.attention.{x}") for x in ("query", "key", "value"))
        return cls(
            triple=Layer(*map(np.hstack, zip(*parts, strict=True))),
            mix=writing("layer_scale1", "attention.output.dense"),
            widen=reading("norm2", "mlp.fc1"),
            narrow=writing("layer_scale2", "mlp.fc2"),
        )


class Patches(NamedTuple):
    """A row of bytes for each token, and the matrices that resample the learned positions."""

    pixels: Array
    down: Floats
    across: Floats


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
        own = under(weights, "embeddings.")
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

    def __call__(self, patches: Patches) -> Floats:
        """The stream before the first block."""
        (pixels, down, across), width = patches, self.leading.shape[1]
        positions = across @ (down @ self.positions).reshape(len(down), -1, width)
        own = pixels.astype(np.float32) @ self.patches + positions.reshape(-1, width)
        return np.concatenate([self.leading, own])


@cache
def rotation(width: int) -> Floats:
    """A fixed orthogonal matrix that spreads each channel over all of them (Hartley's)."""
    angle = 2 * np.pi * np.outer(np.arange(width), np.arange(width)) / width
    signs = np.where(np.arange(width) ** 3 % 389 < 195, 1, -1)
    return signs[:, None] * (np.cos(angle) + np.sin(angle)) / np.sqrt(width)
