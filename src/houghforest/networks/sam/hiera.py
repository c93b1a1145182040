"""Hiera's blocks, in the operations that a runtime must supply. Tokens are in reading order."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.networks.layer import CENTRE, GELU, NOTHING, Layer, under

Tensor = TypeVar("Tensor")

HEAD_WIDTH = 96

STAGES = (8,), (8, 4), (4, 14, 0, 14, 0, 14, 0), (14, 7)
"""The side of each block's attention windows, or 0 for the whole image. After the first stage,
a stage's first block halves the grid."""

WINDOWS = (0, 8), (1, 4), (2, 2), (2, 14), (2, 0), (3, 7), (0, 2), (1, 2)
"""Each stage and side at which tokens are grouped, for attention or for pooling."""


class Operations(Protocol[Tensor]):
    """A grouping is named by its stage and side, as in `groupings`."""

    def linear(
        self, x: Tensor, layer: Any, first: int = NOTHING, plus: Tensor | None = None
    ) -> Tensor:
        """`first(x) @ weight + bias + plus`."""

    def pool(self, x: Tensor, members: str) -> Tensor:
        """The maximum over each window of 2 x 2."""

    def attend(self, triples: Tensor, width: int, asking: str, keys: str, pool: str) -> Tensor:
        """From each token's query, key and value. The queries are pooled if `pool` names how."""


def forward(ops: Operations[Tensor], x: Tensor, blocks: Sequence[Mapping]) -> Iterator[Tensor]:
    """The output of each stage, from the layers of `blocks_of`."""
    waiting = iter(blocks)
    for stage, sides in enumerate(STAGES):
        for side, block in zip(sides, waiting, strict=False):
            triples = ops.linear(x, block["triple"], CENTRE)
            asking, keys, pool = f"{stage}.{side}", f"{stage}.{side}", ""
            if "shortcut" in block:
                asking, keys, pool = f"{stage}.{side // 2}", f"{stage - 1}.{side}", f"{stage - 1}.2"
                x = ops.pool(ops.linear(x, block["shortcut"], CENTRE), pool)
            attended = ops.attend(triples, HEAD_WIDTH << stage, asking, keys, pool)
            x = ops.linear(attended, block["mix"], plus=x)
            x = ops.linear(ops.linear(x, block["widen"], CENTRE), block["narrow"], GELU, plus=x)
        yield x


def blocks_of(trunk: Mapping[str, Floats]) -> list[dict[str, Layer]]:
    """The layers of each block, with the norms' gains folded in."""
    return [_block(under(trunk, f"blocks.{index}.")) for index in range(sum(map(len, STAGES)))]


def _block(own: Mapping[str, Floats]) -> dict[str, Layer]:
    # Where a window overhangs, its keys and values are the layer's bias. Taking that from all of
    # them changes no weight of the attention, and leaves zeros there.
    triple, mix = Layer.of(own, "attn.qkv"), Layer.of(own, "attn.proj")
    query, key, value = np.split(triple.bias, 3)
    triple = triple._replace(bias=np.r_[query, 0 * key, 0 * value])
    layers = {
        "triple": triple.after_norm(own, "layer_norm1"),
        "mix": mix._replace(bias=mix.bias + value @ mix.weight),
        "widen": Layer.of(own, "mlp.proj_in").after_norm(own, "layer_norm2"),
        "narrow": Layer.of(own, "mlp.proj_out"),
    }
    if "proj.weight" in own:
        layers["shortcut"] = Layer.of(own, "proj").after_norm(own, "layer_norm1")
    return layers


def groupings(rows: int, columns: int) -> dict[str, Ints]:
    """For each of `WINDOWS`, the `members` of its windows, and the `places` of the tokens there."""
    named = {}
    for stage, side in WINDOWS:
        members = named[f"members{stage}.{side}"] = _windows(rows >> stage, columns >> stage, side)
        places = np.empty(rows * columns // 4**stage + 1, np.int64)
        places[members.ravel()] = np.arange(members.size)
        named[f"places{stage}.{side}"] = places[:-1]
    return named


def _windows(rows: int, columns: int, side: int) -> Ints:
    """The tokens of each window, and -1 where it overhangs."""
    tokens = np.arange(rows * columns, dtype=np.int64).reshape(rows, columns)
    if not side:
        return tokens.reshape(1, -1)
    tokens = np.pad(tokens, [(0, -rows % side), (0, -columns % side)], constant_values=-1)
    return tokens.reshape(len(tokens) // side, side, -1, side).swapaxes(1, 2).reshape(-1, side**2)
