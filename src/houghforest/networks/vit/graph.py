"""The transformer as an ONNX graph, for processors and GPUs that our own kernels do not suit."""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from houghforest.data.arrays import Array, Floats
from houghforest.networks.vit.attention import GLOBAL_TOKENS
from houghforest.networks.vit.folded import (
    HEAD_WIDTH,
    NORM_EPSILON,
    NORMED_STEP,
    Block,
    Embedding,
    Layer,
)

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
        gain = np.ones(width)
        return self.op("SimplifiedLayerNormalization", x, gain, epsilon=NORM_EPSILON, axis=-1)

    def linear(self, x: str, layer: Layer) -> str:
        if not self.quantised:
            return self.op("Add", self.op("MatMul", x, layer.weight), layer.bias)
        operands = x, *layer.quantised(), "", layer.bias
        return self.op("DynamicQuantizeMatMul", *operands, domain=MICROSOFT)

    def normed_linear(self, x: str, layer: Layer) -> str:
        """For an `x` that comes straight from the norm."""
        if not self.quantised:
            return self.linear(x, layer)
        zero = np.array(128, np.uint8)
        levels, step = layer.quantised()
        operands = self.op("QuantizeLinear", x, NORMED_STEP, zero), levels, NORMED_STEP, step
        return self.op("MatMulIntegerToFloat", *operands, zero, "", layer.bias, domain=MICROSOFT)

    def peaky_linear(self, x: str, layer: Layer) -> str:
        """For GELU's output, where a few tokens are a hundred times the rest: scale each alone."""
        peak = self.op("Add", self.op("ReduceMax", x, np.array([-1])), 0.3)
        product = self.linear(self.op("Div", x, peak), layer._replace(bias=0 * layer.bias))
        return self.op("Add", self.op("Mul", product, peak), layer.bias)


def build(weights: Mapping[str, Floats], taps: Sequence[int], quantised: bool = True) -> bytes:
    """A serialised `dinov2.Transformer`."""
    graph, embedding = _Graph(quantised), Embedding.of(weights)
    x, width = _embed(graph, embedding), embedding.width
    window_size = graph.op("Shape", "queries", start=1)
    shape = graph.op("Concat", np.array([1, 1]), window_size, np.array([1]), axis=0)
    bias = graph.op("Expand", graph.op("Unsqueeze", "weights", np.array([1, 2])), shape)
    tapped = []
    for index in range(max(taps)):
        x = _block(graph, x, bias, Block.of(weights, index), width)
        if index + 1 in taps:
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
        tensor("weights", TensorProto.FLOAT, ["windows", "k"]),
        tensor("places", TensorProto.INT64, ["patches"]),
    ]
    outputs = [tensor(output, TensorProto.INT8, ["n", len(taps) * width])]
    body = helper.make_graph(graph.nodes, "dinov2", inputs, outputs, graph.constants)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(body, opset_imports=opsets, ir_version=9).SerializeToString()


def _embed(graph: _Graph, embedding: Embedding) -> str:
    side, width = len(embedding.positions), embedding.width
    patches = graph.op("Cast", "patches", to=TensorProto.FLOAT)
    patches = graph.op("MatMul", patches, embedding.patches)
    positions = graph.op("MatMul", "down", embedding.positions)
    positions = graph.op("Reshape", positions, np.array([-1, side, width]))
    positions = graph.op("Reshape", graph.op("MatMul", "across", positions), np.array([-1, width]))
    return graph.op("Concat", embedding.leading, graph.op("Add", patches, positions), axis=0)


def _block(graph: _Graph, x: str, bias: str, block: Block, width: int) -> str:
    normed = graph.norm(x, width)
    query, key, value = (graph.normed_linear(normed, layer) for layer in block[:3])
    attended = _attend(graph, query, key, value, bias, width)
    x = graph.op("Add", x, graph.linear(attended, block.mix))
    hidden = graph.normed_linear(graph.norm(x, width), block.widen)
    hidden = graph.op("FastGelu" if graph.quantised else "Gelu", hidden, domain=MICROSOFT)
    return graph.op("Add", x, graph.peaky_linear(hidden, block.narrow))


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
