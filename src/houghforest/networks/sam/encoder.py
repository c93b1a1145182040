"""The image encoder, for any size: patches, Hiera's blocks, then a feature pyramid."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from houghforest.data.arrays import Array, Floats
from houghforest.networks.layer import DEVIATION, MEAN, Layer, under
from houghforest.networks.sam import on_onnx, on_x86
from houghforest.networks.sam.hiera import HEAD_WIDTH, blocks_of, groupings
from houghforest.networks.session import Session
from houghforest.networks.x86.operations import pack

PATCH, STRIDE = 7, 4

LEAST_CANVAS = 128
"""An image with fewer tokens a side has the positions of the middle of one with this many."""

LAYERS = "patches", "fine", "middle", "coarse", "above"


def build(weights: Mapping[str, Floats], arithmetic: str) -> dict[str, Array]:
    """The arrays of an `Encoder`. The decoder's layers that need no prompt are folded in."""
    trunk = under(weights, "vision_encoder.backbone.")
    kernel = trunk["patch_embed.projection.weight"].transpose(2, 3, 1, 0) / DEVIATION[:, None] / 255
    fourth, third, second, first = (
        Layer.of(weights, f"vision_encoder.neck.convs.{index}") for index in range(4)
    )
    absent = weights["no_memory_embedding"][0] + weights["prompt_encoder.no_mask_embed.weight"]
    layers = (
        Layer(kernel.reshape(-1, HEAD_WIDTH), trunk["patch_embed.projection.bias"]),
        first.then(Layer.of(weights, "mask_decoder.conv_s0")),
        second.then(Layer.of(weights, "mask_decoder.conv_s1")),
        third._replace(bias=third.bias + absent[0]),
        fourth,
    )
    arrays = {name: np.vstack(x, dtype=np.float32) for name, x in zip(LAYERS, layers, strict=True)}
    arrays["stretched"] = trunk["pos_embed"][0].transpose(1, 2, 0)
    arrays["tiled"] = trunk["pos_embed_window"][0].transpose(1, 2, 0)
    if arithmetic == "x86":
        return arrays | pack(blocks_of(trunk))
    return arrays | {"trunk": on_onnx.build(blocks_of(trunk), arithmetic == "onnx")}


class Encoder(NamedTuple):
    """Each of the `layers` has its bias as the last row."""

    trunk: Callable[..., list[Floats]]
    layers: Mapping[str, Floats]
    stretched: Floats
    tiled: Floats

    @classmethod
    def of(cls, arrays: Mapping[str, Array], threads: int, device: str) -> "Encoder":
        graph = arrays.get("trunk")
        trunk = on_x86.Trunk(arrays, threads) if graph is None else Session(graph, threads, device)
        return cls(trunk, {x: arrays[x] for x in LAYERS}, arrays["stretched"], arrays["tiled"])

    def __call__(self, rgb: Array) -> dict[str, Floats]:
        """Three maps with a row a cell, for uint8 pixels whose sides are multiples of 32."""
        named = groupings(rgb.shape[0] // STRIDE, rgb.shape[1] // STRIDE)
        stages = zip(LAYERS[1:], self.trunk(stream=self._embed(rgb), **named), strict=True)
        fine, middle, coarse, above = (self._linear(name, x) for name, x in stages)
        # A cell's row holds its four quarters, and each of those its own four.
        return {
            "fine": fine[named["members0.2"][named["members1.2"]]].reshape(len(coarse), -1),
            "middle": middle[named["members1.2"]].reshape(len(coarse), -1),
            "coarse": coarse + above[named["places2.2"] // 4],
        }

    def _embed(self, rgb: Array) -> Floats:
        padded = np.pad(rgb - np.float32(255 * MEAN), [(PATCH // 2,) * 2] * 2 + [(0, 0)])
        patches = sliding_window_view(padded, (PATCH, PATCH, 3))[::STRIDE, ::STRIDE]
        (rows, columns), side = patches.shape[:2], len(self.tiled)
        canvas = max(columns, LEAST_CANVAS), max(rows, LEAST_CANVAS)
        positions = cv2.resize(self.stretched, canvas, interpolation=cv2.INTER_CUBIC)
        positions = positions[(canvas[1] - rows) // 2 :, (canvas[0] - columns) // 2 :]
        stream = self._linear("patches", patches.reshape(rows * columns, -1))
        stream.reshape(rows, columns, -1)[:] += positions[:rows, :columns]
        stream.reshape(rows // side, side, -1, side, HEAD_WIDTH)[:] += self.tiled[:, None]
        return stream

    def _linear(self, name: str, x: Floats) -> Floats:
        product = x @ self.layers[name][:-1]
        product += self.layers[name][-1]
        return product
