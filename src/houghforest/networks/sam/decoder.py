"""The prompt encoder and the mask decoder, for one prompt and a choice of the image's cells."""

from collections.abc import Mapping

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.networks.graph import MICROSOFT, Graph
from houghforest.networks.layer import Layer, under

HEADS, LAYERS, MASKS = 8, 2, 4

LEAST_CANVAS = 1024
"""The network was trained on this many pixels a side. A smaller image is placed in the middle of
them: with its positions stretched instead, a small one gives far worse masks."""

OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT = range(4)
"""The kinds of a prompt's points."""


def build(weights: Mapping[str, Floats], quantised: bool) -> dict[str, Array]:
    """The graph, and the frequencies that `positions` takes.

    It attends to `cells`, each of which stands for `exp(log_weights)` of the image's, and gives
    the logits of the first `shown`, and the IoU that it expects of each mask.
    """
    graph = Graph(quantised)
    op, own = graph.op, under(weights, "mask_decoder.")
    cells = graph.input("cells", np.int64, 1, None)
    image, places = (
        op("Gather", graph.input(name, np.float32, None, 256), cells)
        for name in ("coarse", "positions")
    )
    tokens = _tokens(graph, weights)
    count = op("Concat", [1, 1], op("Shape", tokens, start=1, end=2), [1], axis=0)
    bias = op("Expand", graph.input("log_weights", np.float32, None), count)
    tokens, image = _transformer(graph, under(own, "transformer."), tokens, image, places, bias)

    def answer(name: str, token: int) -> str:
        return _perceptron(graph, own, name, op("Gather", tokens, token, axis=1))

    heads = (answer(f"output_hypernetworks_mlps.{i}", 2 + i) for i in range(MASKS))
    logits = op("Gemm", op("Concat", *heads, axis=0), _upscale(graph, own, image, cells), transB=1)
    return {
        "decoder": graph.serialised(logits, op("Sigmoid", answer("iou_prediction_head", 1))),
        "frequencies": weights["shared_image_embedding.positional_embedding"],
    }


def positions(xy: Floats, size: tuple[int, int], frequencies: Floats) -> Floats:
    """The codes of `(n, 2)` points in an image of this width and height."""
    shares = (xy - np.divide(size, 2)) / np.maximum(size, LEAST_CANVAS)
    angles = (4 * np.pi * shares @ frequencies).astype(np.float32)
    return np.hstack([np.sin(angles), np.cos(angles)])


def _tokens(graph: Graph, weights: Mapping[str, Floats]) -> str:
    """Those that will hold the answers, then the prompt's."""
    op, own = graph.op, under(weights, "prompt_encoder.")
    kinds = op("Gather", own["point_embed.weight"], graph.input("kinds", np.int64, None))
    prompt = op("Add", graph.input("points", np.float32, None, 256), kinds)
    names = "obj_score_token", "iou_token", "mask_tokens"
    answers = (weights[f"mask_decoder.{name}.weight"] for name in names)
    padding = own["not_a_point_embed.weight"]
    return op("Unsqueeze", op("Concat", *answers, prompt, padding, axis=0), [0])


def _transformer(
    graph: Graph, own: Mapping[str, Floats], prompt: str, image: str, places: str, bias: str
) -> tuple[str, str]:
    """Tokens and cells attend to each other in turn."""
    op = graph.op

    def attend(name: str, asking: str, key: str, value: str, *bias: str) -> str:
        layers = (Layer.of(own, f"{name}.{part}_proj") for part in "qkv")
        operands = *map(graph.linear, (asking, key, value), layers), "", "", *bias
        attended = op("MultiHeadAttention", *operands, num_heads=HEADS, domain=MICROSOFT)
        return graph.linear(attended, Layer.of(own, f"{name}.o_proj"))

    def norm(name: str, *terms: str) -> str:
        return _norm(graph, own, name, op("Sum", *terms), 1e-5)

    def asking(tokens: str) -> str:
        return op("Add", tokens, prompt)

    tokens = prompt
    for index in range(LAYERS):
        layer, placed = f"layers.{index}", op("Add", image, places)
        query = asking(tokens) if index else tokens
        heard = attend(f"{layer}.self_attn", query, query, tokens)
        tokens = norm(f"{layer}.layer_norm1", heard, *[tokens][:index])
        heard = attend(f"{layer}.cross_attn_token_to_image", asking(tokens), placed, image, bias)
        tokens = norm(f"{layer}.layer_norm2", tokens, heard)
        tokens = norm(
            f"{layer}.layer_norm3", tokens, _perceptron(graph, own, f"{layer}.mlp", tokens)
        )
        heard = attend(f"{layer}.cross_attn_image_to_token", placed, asking(tokens), tokens)
        image = norm(f"{layer}.layer_norm4", image, heard)
    placed = op("Add", image, places)
    heard = attend("final_attn_token_to_image", asking(tokens), placed, image, bias)
    return norm("layer_norm_final_attn", tokens, heard), image


def _upscale(graph: Graph, own: Mapping[str, Floats], image: str, cells: str) -> str:
    op, shown = graph.op, graph.input("shown", np.int64, 1)
    x, cells = (op("Slice", y, [0], shown, [1]) for y in (image, cells))

    def double(x: str, name: str, skip: str) -> str:
        kernel = own[f"{name}.weight"].transpose(0, 2, 3, 1)
        layer = Layer(kernel.reshape(len(kernel), -1), np.tile(own[f"{name}.bias"], 4))
        rows = [-1, kernel.shape[-1]]
        finer = op("Gather", graph.input(skip, np.float32, None, None), cells)
        return op("Add", op("Reshape", graph.linear(x, layer), rows), op("Reshape", finer, rows))

    x = _norm(graph, own, "upscale_layer_norm", double(x, "upscale_conv1", "middle"), 1e-6)
    return graph.gelu(double(graph.gelu(x), "upscale_conv2", "fine"))


def _perceptron(graph: Graph, own: Mapping[str, Floats], name: str, x: str) -> str:
    for layer in f"{name}.proj_in", f"{name}.layers.0":
        if f"{layer}.weight" in own:
            x = graph.op("Relu", graph.linear(x, Layer.of(own, layer)))
    return graph.linear(x, Layer.of(own, f"{name}.proj_out"))


def _norm(graph: Graph, own: Mapping[str, Floats], name: str, x: str, epsilon: float) -> str:
    gain, shift = own[f"{name}.weight"], own[f"{name}.bias"]
    return graph.op("LayerNormalization", x, gain, shift, epsilon=epsilon)
