"""The backbone on OpenVINO, in the fastest form found for AVX2 that keeps the tokens' accuracy.

Its 8-bit products are twice as fast written as convolutions. Fixed steps for every layer's input
save under 1%, and lower the cosine with exact tokens from 0.993 to 0.966.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from houghforest.networks.dinov2 import Network
from houghforest.networks.layer import Layer
from houghforest.networks.vit import attention, transformer
from houghforest.networks.vit.folded import Block, Embedding
from houghforest.networks.vit.transformer import GELU, HEAD_WIDTH, NORM, NORMED_STEP, NOTHING

sys.modules["openvino_telemetry"] = None  # Else importing OpenVINO reports to its makers.
import openvino  # noqa: E402
from openvino import opset13 as op  # noqa: E402


def like(network: Network, rows: int, columns: int) -> Network:
    """The same network on one thread, compiled for one size of grid."""
    backbone = network.backbone
    weights, windows = backbone.release.read(), attention.windows(rows, columns, backbone.window)
    ops = Operations(windows, attention.GLOBAL_TOKENS + rows * columns, backbone.release.width)
    stream = op.parameter([ops.count, ops.width], np.float32)
    blocks = (Block.of(weights, index) for index in range(max(backbone.taps)))
    tapped = op.concat(list(transformer.forward(ops, stream, blocks, backbone.taps)), 1)
    settings = {
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    model = openvino.compile_model(openvino.Model([tapped], [stream]), "CPU", settings)
    embed = Embedding.of(backbone.release.read())
    return replace(network, transformer=lambda x, _: model(embed(x))[0], arithmetic="openvino")


class Operations:
    def __init__(self, windows: attention.Windows, count: int, width: int) -> None:
        self.windows, self.count, self.width = windows, count, width

    def linear(self, x: Any, layer: Layer, first: int = NOTHING, plus: Any = None) -> Any:
        if first == NORM:
            product = self._product(_norm(x), layer, -128 * NORMED_STEP, 127 * NORMED_STEP)
        else:
            x = op.gelu(x, "tanh") if first == GELU else x
            peak = op.reduce_max(x if first == GELU else op.abs(x), [-1], True) + _float(0.3)
            low = -1 / 4 if first == GELU else -128 / 127
            product = self._product(x / peak, layer, low, 1) * peak
        product += _float(layer.bias[None])
        return product if plus is None else plus + product

    def attend(self, triples: Any) -> Any:
        heads, split = self.width // HEAD_WIDTH, op.reshape(triples, [-1, HEAD_WIDTH], False)

        def gather(tokens: np.ndarray, part: int) -> Any:
            rows = (3 * tokens[:, None] + part) * heads + np.arange(heads)[:, None]
            return op.gather(split, rows.astype(np.int32), 0)

        def among(queries: np.ndarray, keys: np.ndarray, weights: np.ndarray) -> Any:
            operands = gather(queries, 0) * _float(HEAD_WIDTH**-0.5), gather(keys, 1)
            logits = op.matmul(*operands, False, True) + _float(weights[:, None, None])
            mixed = op.matmul(op.softmax(logits, -1), gather(keys, 2), False, False)
            return op.reshape(op.transpose(mixed, [0, 2, 1, 3]), [-1, self.width], False)

        tokens = np.arange(self.count)[None]
        leading = among(tokens[:, : attention.GLOBAL_TOKENS], tokens, 0 * tokens)
        return op.concat([leading, op.gather(among(*self.windows[:3]), self.windows.places, 0)], 0)

    def tap(self, x: Any) -> Any:
        levels = op.round(_norm(x) / _float(NORMED_STEP), "half_to_even")
        return op.convert(op.clamp(levels, -128, 127), np.int8)

    def _product(self, x: Any, layer: Layer, low: float, high: float) -> Any:
        levels, steps = layer.quantised()
        weights = op.convert(op.constant(levels.T[..., None, None].copy()), np.float32)
        weights *= _float(steps[:, None, None, None])
        image = op.transpose(op.reshape(x, [1, 1, self.count, -1], False), [0, 3, 1, 2])
        image = op.fake_quantize(image, *map(_float, (low, high, low, high)), 256)
        product = op.convolution(image, weights, [1, 1], [0, 0], [0, 0], [1, 1])
        return op.reshape(op.transpose(product, [0, 2, 3, 1]), [self.count, -1], False)


def _norm(x: Any) -> Any:
    square = op.reduce_mean(op.power(x, _float(2)), [-1], True)
    return x * op.power(square + _float(transformer.NORM_EPSILON), _float(-0.5))


def _float(value: Any) -> Any:
    return op.constant(np.asarray(value, np.float32))
