"""The transformer's operations as ONNX nodes, for any processor and for CUDA."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.networks.graph import MICROSOFT, Graph
from houghforest.networks.layer import Layer
from houghforest.networks.session import Session
from houghforest.networks.vit.attention import GLOBAL_TOKENS, Windows
from houghforest.networks.vit.folded import Block
from houghforest.networks.vit.transformer import (
    GELU,
    HEAD_WIDTH,
    NORM,
    NORM_EPSILON,
    NORMED_STEP,
    NOTHING,
    forward,
)


def build(
    blocks: Iterable[Block], width: int, taps: Sequence[int], quantised: bool
) -> dict[str, Array]:
    """The arrays that `Transformer` takes."""
    graph = Graph(quantised)
    stream = graph.input("stream", np.float32, None, width)
    tapped = forward(_Operations(graph, width), stream, blocks, taps)
    return {"graph": graph.serialised(graph.op("Concat", *tapped, axis=-1))}


class Transformer:
    def __init__(self, arrays: Mapping[str, Array], threads: int, device: str) -> None:
        self._session = Session(arrays["graph"], threads, device)

    def __call__(self, stream: Floats, windows: Windows) -> Array:
        return self._session(stream=stream, **windows._asdict())[0]


class _Operations:
    def __init__(self, graph: Graph, width: int) -> None:
        self.graph, self.op, self.width = graph, graph.op, width
        self.queries = graph.input("queries", np.int64, None, None)
        self.places = graph.input("places", np.int64, None)
        # Gathered head by head, the keys and values need no transposing.
        heads, keys = width // HEAD_WIDTH, graph.input("keys", np.int64, None, None)
        first_head = self.op("Mul", self.op("Unsqueeze", keys, [1]), heads)
        self.keys = self.op("Add", first_head, np.arange(heads)[:, None])
        weights = self.op("Unsqueeze", graph.input("weights", np.float32, None, None), [1, 2])
        shape = self.op("Concat", [1, 1], self.op("Shape", self.queries, start=1), [1], axis=0)
        self.bias = self.op("Expand", weights, shape)

    def linear(self, x: str, layer: Layer, first: int = NOTHING, plus: str | None = None) -> str:
        ways = {NOTHING: self.graph.linear, NORM: self._norm_linear, GELU: self.graph.gelu_linear}
        product = ways[first](x, layer)
        return self.op("Add", plus, product) if plus else product

    def attend(self, triples: str) -> str:
        def attention(*operands: str) -> str:
            heads = self.width // HEAD_WIDTH
            result = op("MultiHeadAttention", *operands, num_heads=heads, domain=MICROSOFT)
            return op("Reshape", result, [-1, self.width])

        op = self.op
        query, *offered = self.graph.ops("Split", 3, triples, axis=1, num_outputs=3)
        everything = (op("Unsqueeze", x, [0]) for x in offered)
        leading = attention(op("Gather", query, np.arange(GLOBAL_TOKENS)[None]), *everything)
        nearby = (op("Gather", op("Reshape", x, [-1, HEAD_WIDTH]), self.keys) for x in offered)
        patches = attention(op("Gather", query, self.queries), *nearby, "", "", self.bias)
        return op("Concat", leading, op("Gather", patches, self.places), axis=0)

    def tap(self, x: str) -> str:
        return self.op("QuantizeLinear", self._norm(x), NORMED_STEP, np.int8(0))

    def _norm(self, x: str) -> str:
        gain = np.ones(self.width)
        return self.op("SimplifiedLayerNormalization", x, gain, epsilon=NORM_EPSILON, axis=-1)

    def _norm_linear(self, x: str, layer: Layer) -> str:
        """The norm's output has a known range, which need not be measured."""
        if not self.graph.quantised:
            return self.graph.linear(self._norm(x), layer)
        zero, (levels, steps) = np.uint8(128), layer.quantised()
        x = self.op("QuantizeLinear", self._norm(x), NORMED_STEP, zero)
        operands = x, levels, NORMED_STEP, steps, zero, "", layer.bias
        return self.op("MatMulIntegerToFloat", *operands, domain=MICROSOFT)
