"""DINOv2's transformer blocks as an ONNX graph, rewritten to be fast on a CPU.

Three changes to the published network, none of which needs training data:

- The residual stream is centred and rotated. Layer norm becomes a plain RMS norm, its gain folds
  into the next matrix, and no channel stands out, so 8-bit activations lose almost nothing.
- Weights are 7-bit integers. With the eighth bit, sums saturate on CPUs that lack VNNI, and
  results would depend on the machine.
- Attention runs in windows that the caller lays out, so time is linear in the number of tokens.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from houghforest.data.arrays import Array, Floats
from houghforest.features.attention import GLOBAL_TOKENS

HEAD_WIDTH = 64
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
WEIGHT_LEVELS = 64
NORMED_STEP = 1 / 28  # After the norm a channel is near N(0, 1); a byte then spans 4.5 deviations.
MICROSOFT = "com.microsoft"


class _Graph:
    """Collects nodes. An operand is the name of an earlier result, or a constant."""

    def __init__(self, quantised: bool) -> None:
        self.quantised = quantised
        self.nodes: list = []
        self.constants: list = []

    def op(self, kind: str, *operands: str | Array | float, domain: str = "", **how: float) -> str:
        result = f"{kind}{len(self.nodes)}"
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        self.nodes.append(helper.make_node(kind, names, [result], None, None, domain, None, **how))
        return result

    def _constant(self, value: Array | float) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def norm(self, x: str, width: int) -> str:
        return self.op("SimplifiedLayerNormalization", x, np.ones(width), epsilon=1e-6, axis=-1)

    def normed_linear(self, x: str, weight: Floats, bias: Floats) -> str:
        """`x @ weight + bias`, for an `x` that comes straight from the norm."""
        if not self.quantised:
            return self.linear(x, weight, bias)
        zero = np.array(128, np.uint8)
        levels, step = _quantise(weight)
        operands = self.op("QuantizeLinear", x, NORMED_STEP, zero), levels, NORMED_STEP, step
        return self.op("MatMulIntegerToFloat", *operands, zero, "", bias, domain=MICROSOFT)

    def linear(self, x: str, weight: Floats, bias: Floats) -> str:
        if not self.quantised:
            return self.op("Add", self.op("MatMul", x, weight), bias)
        return self.op("DynamicQuantizeMatMul", x, *_quantise(weight), "", bias, domain=MICROSOFT)

    def peaky_linear(self, x: str, weight: Floats, bias: Floats) -> str:
        """For GELU's output, where a few tokens are a hundred times the rest: scale each alone."""
        peak = self.op("Add", self.op("ReduceMax", x, np.array([-1])), 0.3)
        product = self.linear(self.op("Div", x, peak), weight, np.zeros_like(bias))
        return self.op("Add", self.op("Mul", product, peak), bias)


def _quantise(weight: Floats) -> tuple[Array, Floats]:
    step = np.abs(weight).max(0) / WEIGHT_LEVELS
    return np.round(weight / step).astype(np.int8), step


def rotation(width: int) -> Floats:
    """A fixed orthogonal matrix that spreads each channel over all of them (Hartley's)."""
    angle = 2 * np.pi * np.outer(np.arange(width), np.arange(width)) / width
    signs = np.where(np.arange(width) ** 3 % 389 < 195, 1, -1)
    return signs[:, None] * (np.cos(angle) + np.sin(angle)) / np.sqrt(width)


def build(weights: Mapping[str, Floats], taps: Sequence[int], quantised: bool = True) -> bytes:
    """The graph from patches to the outputs of the blocks in `taps`, counted from 1.

    Inputs are `patches`, each a row of RGB bytes; `down` and `across`, which resample the learned
    positions to the grid; `queries` and `keys`, which list the tokens of each attention window;
    `weights`, the logarithm of each key's; and `places`, where each patch stands in the flattened
    `queries`. The output is int8, a row a token: each tap layer-normalised without gain, times
    `rotation`, in units of `NORMED_STEP`.
    """
    width = len(weights["layernorm.weight"])
    graph = _Graph(quantised)
    turn = rotation(width)
    x = _embed(graph, weights, turn - turn.mean(0))
    window_size = graph.op("Shape", "queries", start=1)
    shape = graph.op("Concat", np.array([1, 1]), window_size, np.array([1]), axis=0)
    bias = graph.op("Expand", "weights", shape)
    tapped = []
    for block in range(max(taps)):
        prefix = f"encoder.layer.{block}."
        own = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
        x = _block(graph, x, bias, own, turn)
        if block + 1 in taps:
            tapped.append(graph.norm(x, width))
    joined = graph.op("Concat", *tapped, axis=-1)
    output = graph.op("QuantizeLinear", joined, NORMED_STEP, np.array(0, np.int8))

    tensor = helper.make_tensor_value_info
    inputs = [
        tensor("patches", TensorProto.UINT8, ["patches", None]),
        tensor("down", TensorProto.FLOAT, ["rows", None]),
        tensor("across", TensorProto.FLOAT, ["columns", None]),
        tensor("queries", TensorProto.INT64, ["windows", "q"]),
        tensor("keys", TensorProto.INT64, ["windows", "k"]),
        tensor("weights", TensorProto.FLOAT, ["windows", 1, 1, "k"]),
        tensor("places", TensorProto.INT64, ["patches"]),
    ]
    outputs = [tensor(output, TensorProto.INT8, ["n", len(taps) * width])]
    body = helper.make_graph(graph.nodes, "dinov2", inputs, outputs, graph.constants)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(body, opset_imports=opsets, ir_version=9).SerializeToString()


def _embed(graph: _Graph, weights: Mapping[str, Floats], into: Floats) -> str:
    own = {key.removeprefix("embeddings."): value for key, value in weights.items()}
    width = len(into)
    kernel = own["patch_embeddings.projection.weight"].transpose(2, 3, 1, 0) / DEVIATION[:, None]
    bias = own["patch_embeddings.projection.bias"] - (kernel * MEAN[:, None]).sum((0, 1, 2))
    patches = graph.op("Cast", "patches", to=TensorProto.FLOAT)
    patches = graph.op("MatMul", patches, kernel.reshape(-1, width) @ into / 255)

    first, learned = np.split(own["position_embeddings"][0], [1])
    side = math.isqrt(len(learned))
    positions = graph.op("MatMul", "down", ((learned + bias) @ into).reshape(side, -1))
    positions = graph.op("Reshape", positions, np.array([-1, side, width]))
    positions = graph.op("Reshape", graph.op("MatMul", "across", positions), np.array([-1, width]))
    leading = np.concatenate([own["cls_token"][0] + first, own["register_tokens"][0]])
    return graph.op("Concat", leading @ into, graph.op("Add", patches, positions), axis=0)


def _block(graph: _Graph, x: str, bias: str, weights: Mapping[str, Floats], turn: Floats) -> str:
    width = len(turn)

    def reading(norm: str, layer: str) -> tuple[Floats, Floats]:
        weight = weights[f"{layer}.weight"].T.astype(float)
        gain, shift = weights[f"{norm}.weight"], weights[f"{norm}.bias"]
        return turn.T @ (gain[:, None] * weight), weights[f"{layer}.bias"] + shift @ weight

    def writing(scale: str, layer: str) -> tuple[Floats, Floats]:
        into = weights[f"{scale}.lambda1"][:, None] * (turn - turn.mean(0))
        return weights[f"{layer}.weight"].T @ into, weights[f"{layer}.bias"] @ into

    normed = graph.norm(x, width)
    query, key, value = (
        graph.normed_linear(normed, *reading("norm1", f"attention.attention.{part}"))
        for part in ("query", "key", "value")
    )
    attended = _attend(graph, query, key, value, bias, width)
    update = graph.linear(attended, *writing("layer_scale1", "attention.output.dense"))
    x = graph.op("Add", x, update)

    hidden = graph.normed_linear(graph.norm(x, width), *reading("norm2", "mlp.fc1"))
    hidden = graph.op("FastGelu" if graph.quantised else "Gelu", hidden, domain=MICROSOFT)
    return graph.op("Add", x, graph.peaky_linear(hidden, *writing("layer_scale2", "mlp.fc2")))


def _attend(graph: _Graph, query: str, key: str, value: str, bias: str, width: int) -> str:
    heads = width // HEAD_WIDTH

    def attention(*operands: str) -> str:
        result = graph.op("MultiHeadAttention", *operands, num_heads=heads, domain=MICROSOFT)
        return graph.op("Reshape", result, np.array([-1, width]))

    everything = (graph.op("Unsqueeze", x, np.array([0])) for x in (key, value))
    leading = attention(graph.op("Gather", query, np.arange(GLOBAL_TOKENS)[None]), *everything)
    # Gathered head by head, the keys and values need no transposing.
    first_head = graph.op("Mul", graph.op("Unsqueeze", "keys", np.array([1])), np.array(heads))
    each_head = graph.op("Add", first_head, np.arange(heads)[:, None])
    split = (graph.op("Reshape", x, np.array([-1, HEAD_WIDTH])) for x in (key, value))
    nearby = (graph.op("Gather", x, each_head) for x in split)
    patches = attention(graph.op("Gather", query, "queries"), *nearby, "", "", bias)
    return graph.op("Concat", leading, graph.op("Gather", patches, "places"), axis=0)
