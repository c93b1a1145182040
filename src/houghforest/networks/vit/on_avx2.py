"""The transformer's operations on our own kernels, for processors with AVX2."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.jit import cpu_features
from houghforest.networks.layer import Layer
from houghforest.networks.vit import kernels
from houghforest.networks.vit.attention import GLOBAL_TOKENS, Windows
from houghforest.networks.vit.folded import Block, Embedding, Patches
from houghforest.networks.vit.products import least_steps, panels
from houghforest.networks.vit.transformer import NOTHING, forward

CACHE_LINE = 64

Packed = tuple[Array, Floats, Floats]
PARTS = "panels", "steps", "bias"
"""Of a layer as `kernels.linear` takes it."""


def is_fastest() -> bool:
    """Whether the processor has AVX2 and lacks VNNI, whose products onnxruntime would use."""
    features = cpu_features()
    return "avx2" in features and not features & {"avxvnni", "avx512vnni"}


def build(embedding: Embedding, blocks: Iterable[Block]) -> dict[str, Array]:
    """The arrays that `Transformer` takes."""
    return embedding._asdict() | {
        f"{index}.{name}.{part}": array
        for index, block in enumerate(blocks)
        for name, layer in block._asdict().items()
        for part, array in zip(PARTS, pack(layer), strict=True)
    }


def pack(layer: Layer) -> Packed:
    levels, steps = layer.quantised(least_steps(layer.weight))
    return panels(levels), steps.astype(np.float32), layer.bias.astype(np.float32)


class Transformer:
    def __init__(self, arrays: Mapping[str, Array], taps: Sequence[int], threads: int) -> None:
        self._taps, self._threads = taps, threads
        self._embedding = Embedding(*(arrays[part] for part in Embedding._fields))
        self._blocks = [
            [[_aligned(arrays[f"{i}.{name}.{part}"]) for part in PARTS] for name in Block._fields]
            for i in range(max(taps))
        ]

    def __call__(self, patches: Patches, windows: Windows) -> Array:
        stream = self._embedding(patches)
        with ThreadPoolExecutor(self._threads) as pool:
            ops = Operations(windows, self._threads, pool.map if self._threads > 1 else map)
            return np.hstack(list(forward(ops, stream, self._blocks, self._taps)))


@dataclass
class Operations:
    """Rows are cut into `shares`, over which `each` maps a function."""

    windows: Windows
    shares: int = 1
    each: Callable = map

    def linear(
        self, x: Floats, layer: Packed, first: int = NOTHING, plus: Floats | None = None
    ) -> Floats:
        """The result takes the place of `plus`."""
        out = np.empty((len(x), len(layer[-1])), np.float32) if plus is None else plus

        def share(rows: slice) -> None:
            kernels.linear(x[rows], *layer, first, plus is not None, out[rows])

        ends = [len(x) * index // self.shares for index in range(self.shares + 1)]
        list(self.each(share, map(slice, ends, ends[1:])))
        return out

    def attend(self, triples: Floats) -> Floats:
        (queries, keys, weights, places), shorts = self.windows, kernels.shorts(triples)
        out = np.empty((GLOBAL_TOKENS + queries.size, triples.shape[1] // 3), np.float32)
        # The global tokens are one more window, which sees everything.
        tokens = np.arange(len(triples), dtype=np.int64)
        leading = tokens[:GLOBAL_TOKENS], tokens, np.zeros(len(tokens), np.float32), out
        patches = zip(
            queries, keys, weights, out[GLOBAL_TOKENS:].reshape(*queries.shape, -1), strict=True
        )
        list(self.each(lambda window: kernels.attend(shorts, *window), [leading, *patches]))
        return out[np.concatenate([tokens[:GLOBAL_TOKENS], GLOBAL_TOKENS + places])]

    def tap(self, x: Floats) -> Array:
        return kernels.tap(x)


def _aligned(array: Array) -> Array:
    """A copy that starts on a cache line, so that no vector straddles two."""
    room = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy
