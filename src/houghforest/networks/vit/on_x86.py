"""The transformer's operations on our own kernels."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.networks.vit.attention import GLOBAL_TOKENS, Windows
from houghforest.networks.vit.folded import Block, Embedding, Patches
from houghforest.networks.vit.transformer import HEAD_WIDTH, NORMED_STEP, forward
from houghforest.networks.x86 import kernels
from houghforest.networks.x86.operations import Kernels, on_threads, pack, unpack


def build(embedding: Embedding, blocks: Iterable[Block]) -> dict[str, Array]:
    """The arrays that `Transformer` takes."""
    return embedding._asdict() | pack(block._asdict() for block in blocks)


class Transformer:
    def __init__(self, arrays: Mapping[str, Array], taps: Sequence[int], threads: int) -> None:
        self._taps, self._threads = taps, threads
        self._embedding = Embedding(*(arrays[part] for part in Embedding._fields))
        self._blocks = [[block[name] for name in Block._fields] for block in unpack(arrays)]

    def __call__(self, patches: Patches, windows: Windows) -> Array:
        with on_threads(self._threads) as threads:
            ops = _Operations(threads, windows)
            return np.hstack(list(forward(ops, self._embedding(patches), self._blocks, self._taps)))


class _Operations:
    def __init__(self, threads: Kernels, windows: Windows) -> None:
        self.linear, self._attend, self._windows = threads.linear, threads.attend, windows

    def attend(self, triples: Floats) -> Floats:
        (queries, keys, weights, places), shorts = self._windows, kernels.shorts(triples)
        # The global tokens are one more window, which sees everything.
        tokens = np.arange(len(triples), dtype=np.int64)[None]
        everything = tokens[:, :GLOBAL_TOKENS], tokens, np.zeros(tokens.shape, np.float32)
        leading = self._attend(shorts, shorts, *everything, HEAD_WIDTH)
        own = self._attend(shorts, shorts, queries, keys, weights, HEAD_WIDTH)
        return np.concatenate([leading, own[places]])

    def tap(self, x: Floats) -> Array:
        return kernels.tap(x, NORMED_STEP)
