"""Hiera's operations as ONNX nodes, for any processor and for CUDA."""

from collections.abc import Mapping, Sequence

import numpy as np

from houghforest.data.arrays import Array
from houghforest.networks.graph import MICROSOFT, Graph
from houghforest.networks.layer import CENTRE, GELU, NORM_EPSILON, NOTHING, Layer
from houghforest.networks.sam.hiera import HEAD_WIDTH, WINDOWS, forward


def build(blocks: Sequence[Mapping[str, Layer]], quantised: bool) -> Array:
    """The graph, from the `stream` and the `groupings` to the output of each stage."""
    graph = Graph(quantised)
    for stage, side in WINDOWS:
        graph.input(f"members{stage}.{side}", np.int64, None, None)
        graph.input(f"places{stage}.{side}", np.int64, None)
    stream = graph.input("stream", np.float32, None, HEAD_WIDTH)
    return graph.serialised(*forward(_Operations(graph), stream, blocks))


class _Operations:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.op = graph, graph.op

    def linear(self, x: str, layer: Layer, first: int = NOTHING, plus: str | None = None) -> str:
        if first == CENTRE:
            x = self.op("LayerNormalization", x, np.ones(len(layer.weight)), epsilon=NORM_EPSILON)
        product = (self.graph.gelu_linear if first == GELU else self.graph.linear)(x, layer)
        return self.op("Add", plus, product) if plus else product

    def pool(self, x: str, members: str) -> str:
        corners = (self.op("Gather", f"members{members}", i, axis=1) for i in range(4))
        return self.op("Max", *(self.op("Gather", x, corner) for corner in corners))

    def attend(self, triples: str, width: int, asking: str, keys: str, pool: str) -> str:
        op, heads = self.op, width // HEAD_WIDTH
        query, *offered = self.graph.ops("Split", 3, triples, axis=1, num_outputs=3)
        query = op("Gather", self.pool(query, pool) if pool else query, f"members{asking}")
        offered = [op("Concat", x, np.zeros((1, width)), axis=0) for x in offered]
        first_head = op("Mul", op("Unsqueeze", f"members{keys}", [1]), heads)
        each_head = op("Add", first_head, np.arange(heads)[:, None])
        offered = [op("Gather", op("Reshape", x, [-1, HEAD_WIDTH]), each_head) for x in offered]
        attended = op("MultiHeadAttention", query, *offered, num_heads=heads, domain=MICROSOFT)
        return op("Gather", op("Reshape", attended, [-1, width]), f"places{asking}")
