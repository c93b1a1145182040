"""The image encoder: Hiera's blocks, then a feature pyramid. Tokens are rows in reading order.

The graph takes images of any size. What depends on the size comes in as the arrays of `layout`.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from houghforest.data.arrays import Array, Floats, Ints
from houghforest.networks.graph import MICROSOFT, Graph
from houghforest.networks.layer import DEVIATION, MEAN, Layer, under

HEAD_WIDTH = 96
NORM_EPSILON = 1e-6

LEAST_CANVAS = 128
"""An image with fewer tokens a side has the positions of the middle of one with this many."""

STAGES = (8,), (8, 4), (4, 14, 0, 14, 0, 14, 0), (14, 7)
"""The side of each block's attention windows, or 0 for the whole image. After the first stage,
a stage's first block halves the grid."""

WINDOWS = (0, 8), (1, 4), (2, 2), (2, 14), (2, 0), (3, 7), (0, 2), (1, 2)
"""Each stage and side at which tokens are grouped, for attention or for pooling."""


def build(weights: Mapping[str, Floats], quantised: bool) -> dict[str, Array]:
    """The graph, from uint8 `pixels` to three maps with a row a cell; and what `layout` takes."""
    graph, trunk = Graph(quantised), under(weights, "vision_encoder.backbone.")
    for stage, side in WINDOWS:
        graph.input(f"members{stage}.{side}", np.int64, None, None)
        graph.input(f"places{stage}.{side}", np.int64, None)
    x, blocks, outputs = _embed(graph, under(trunk, "patch_embed.projection.")), 0, []
    for stage, sides in enumerate(STAGES):
        for side in sides:
            x, blocks = _block(graph, x, under(trunk, f"blocks.{blocks}."), stage, side), blocks + 1
        outputs.append(x)
    return {
        "encoder": graph.serialised(*_pyramid(graph, outputs, weights)),
        "stretched": trunk["pos_embed"][0].transpose(1, 2, 0),
        "tiled": trunk["pos_embed_window"][0].transpose(1, 2, 0),
    }


def layout(height: int, width: int, stretched: Floats, tiled: Floats) -> dict[str, Array]:
    """The graph's other inputs, for an image whose sides are multiples of 32."""
    rows, columns, side = height // 4, width // 4, len(tiled)
    canvas = max(columns, LEAST_CANVAS), max(rows, LEAST_CANVAS)
    positions = cv2.resize(stretched, canvas, interpolation=cv2.INTER_CUBIC)
    positions = positions[(canvas[1] - rows) // 2 :, (canvas[0] - columns) // 2 :][:rows, :columns]
    positions = positions.reshape(rows // side, side, -1, side, HEAD_WIDTH) + tiled[:, None]
    inputs = {"positions": positions.reshape(-1, HEAD_WIDTH)}
    for stage, side in WINDOWS:
        members = inputs[f"members{stage}.{side}"] = _windows(rows >> stage, columns >> stage, side)
        places = np.empty(rows * columns // 4**stage + 1, np.int64)
        places[members.ravel()] = np.arange(members.size)
        inputs[f"places{stage}.{side}"] = places[:-1]
    return inputs


def _windows(rows: int, columns: int, side: int) -> Ints:
    """The tokens of each window, and -1 where it overhangs."""
    tokens = np.arange(rows * columns, dtype=np.int64).reshape(rows, columns)
    if not side:
        return tokens.reshape(1, -1)
    tokens = np.pad(tokens, [(0, -rows % side), (0, -columns % side)], constant_values=-1)
    return tokens.reshape(len(tokens) // side, side, -1, side).swapaxes(1, 2).reshape(-1, side**2)


def _embed(graph: Graph, kernel: Mapping[str, Floats]) -> str:
    op, pixels = graph.op, graph.input("pixels", np.uint8, 1, 3, None, None)
    x = op("Sub", op("Cast", pixels, to=1), 255 * MEAN[:, None, None])
    weight = kernel["weight"] / (255 * DEVIATION[:, None, None])
    x = op("Conv", x, weight, kernel["bias"], strides=[4, 4], pads=[3] * 4)
    x = op("Reshape", op("Transpose", x, perm=[0, 2, 3, 1]), [-1, HEAD_WIDTH])
    return op("Add", x, graph.input("positions", np.float32, None, HEAD_WIDTH))


def _block(graph: Graph, x: str, own: Mapping[str, Floats], stage: int, side: int) -> str:
    op, triple = graph.op, Layer.of(own, "attn.qkv")
    normed, width = _norm(graph, x, len(triple.weight)), len(triple.bias) // 3
    parts = list(map(Layer, np.hsplit(triple.weight, 3), np.split(triple.bias, 3)))
    query, *offered = (graph.linear(normed, part.after_norm(own, "layer_norm1")) for part in parts)
    keys = asking = f"{stage}.{side}"
    if "proj.weight" in own:
        x = graph.linear(normed, Layer.of(own, "proj").after_norm(own, "layer_norm1"))
        x, query = (_pool(graph, tokens, stage - 1) for tokens in (x, query))
        keys, asking = f"{stage - 1}.{side}", f"{stage}.{side // 2}"
    if side % 7 == 0:  # Windows that overhang hold zeros, whose keys and values are the biases.
        pairs = zip(offered, parts[1:], strict=True)
        offered = [op("Concat", y, part.bias[None], axis=0) for y, part in pairs]
    heads = width // HEAD_WIDTH
    first_head = op("Mul", op("Unsqueeze", f"members{keys}", [1]), heads)
    each_head = op("Add", first_head, np.arange(heads)[:, None])
    offered = [op("Gather", op("Reshape", y, [-1, HEAD_WIDTH]), each_head) for y in offered]
    query = op("Gather", query, f"members{asking}")
    attended = op("MultiHeadAttention", query, *offered, num_heads=heads, domain=MICROSOFT)
    attended = op("Gather", op("Reshape", attended, [-1, width]), f"places{asking}")

    x = op("Add", x, graph.linear(attended, Layer.of(own, "attn.proj")))
    widen = Layer.of(own, "mlp.proj_in").after_norm(own, "layer_norm2")
    hidden = graph.linear(_norm(graph, x, width), widen)
    return op("Add", x, graph.gelu_linear(hidden, Layer.of(own, "mlp.proj_out")))


def _pyramid(graph: Graph, stages: list[str], weights: Mapping[str, Floats]) -> list[str]:
    """The decoder's layers that need no prompt are folded in."""
    fourth, third, second, first = (
        Layer.of(weights, f"vision_encoder.neck.convs.{index}") for index in range(4)
    )
    op, linear = graph.op, graph.exact_linear
    fine = linear(stages[0], first.then(Layer.of(weights, "mask_decoder.conv_s0")))
    middle = linear(stages[1], second.then(Layer.of(weights, "mask_decoder.conv_s1")))
    absent = weights["no_memory_embedding"][0] + weights["prompt_encoder.no_mask_embed.weight"]
    coarse = linear(stages[2], third._replace(bias=third.bias + absent[0]))
    above = op("Gather", linear(stages[3], fourth), op("Div", "places2.2", 4))
    # A cell's row holds its four quarters, and each of those its own four.
    fine = op("Gather", op("Gather", fine, "members0.2"), "members1.2")
    finer = (op("Flatten", x) for x in (fine, op("Gather", middle, "members1.2")))
    return [*finer, op("Add", coarse, above)]


def _norm(graph: Graph, x: str, width: int) -> str:
    return graph.op("LayerNormalization", x, np.ones(width), epsilon=NORM_EPSILON)


def _pool(graph: Graph, x: str, stage: int) -> str:
    corners = (graph.op("Gather", f"members{stage}.2", i, axis=1) for i in range(4))
    return graph.op("Max", *(graph.op("Gather", x, corner) for corner in corners))
