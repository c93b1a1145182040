"""The transformer's operations as ONNX nodes, for any processor and for CUDA."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from houghforest.data.arrays import Array
from houghforest.networks.graph import MICROSOFT, Graph
from houghforest.networks.layer import GELU, NORM, NORM_EPSILON, NOTHING, Layer
from houghforest.networks.session import Session
from houghforest.networks.vit.attention import GLOBAL_TOKENS, Windows
from houghforest.networks.vit.folded import Block, Embedding, Patches
from houghforest.networks.vit.transformer import (
    HEAD_WIDTH,
    NORMED_STEP,
    forward,
)

FLOAT = 1
"""ONNX's number for float32."""


def build(
    embedding: Embedding, blocks: Iterable[Block], taps: Sequence[int], quantised: bool
) -> dict[str, Array]:
    """The arrays that `Transformer` takes."""
    graph = Graph(quantised)
    ops = _Operations(graph, embedding.leading.shape[1])
    tapped = forward(ops, ops.embed(embedding), blocks, taps)
    return {"graph": graph.serialised(graph.op("Concat", *tapped, axis=-1))}


class Transformer:
    def __init__(self, arrays: Mapping[str, Array], threads: int, device: str) -> None:
        self._session = Session(arrays["graph"], threads, device)

    def __call__(self, patches: Patches, windows: Windows) -> Array:
        return self._session(**patches._asdict(), **windows._asdict())[0]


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

    def embed(self, embedding: Embedding) -> str:
        """`embedding(patches)`. NumPy would round otherwise, and so shift saved models' results."""
        op, graph, side = self.op, self.graph, len(embedding.positions)
        down, across = (graph.input(name, np.float32, None, None) for name in ("down", "across"))
        pixels = op("Cast", graph.input("pixels", np.uint8, None, None), to=FLOAT)
        rows = op("Reshape", op("MatMul", down, embedding.positions), [-1, side, self.width])
        positions = op("Reshape", op("MatMul", across, rows), [-1, self.width])
        own = op("Add", op("MatMul", pixels, embedding.patches), positions)
        return op("Concat", embedding.leading, own, axis=0)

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
