"""The kernels as operations on whole tensors, shared out over threads."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats, Ints
from houghforest.jit import cpu_features
from houghforest.networks.layer import NOTHING, Layer
from houghforest.networks.x86 import kernels
from houghforest.networks.x86.products import INSTRUCTIONS, RUN, least_steps, panels

CACHE_LINE = 64


def fastest_arithmetic(device: str) -> str:
    """`x86` for these kernels; else onnxruntime's integers, `onnx`, which CUDA lacks."""
    return "floats" if device != "cpu" else "x86" if "avx2" in cpu_features() else "onnx"


def cache_name(arithmetic: str) -> str:
    """Tells apart the ways in which weights are laid out."""
    return INSTRUCTIONS if arithmetic == "x86" else arithmetic


class Packed(NamedTuple):
    """A layer as `kernels.linear` takes it."""

    panels: Array
    steps: Floats
    bias: Floats

    @classmethod
    def of(cls, layer: Layer) -> "Packed":
        weight = np.pad(layer.weight, [(0, -len(layer.weight) % (4 * RUN)), (0, 0)])
        levels, steps = layer._replace(weight=weight).quantised(least_steps(weight))
        return cls(panels(levels), steps.astype(np.float32), layer.bias.astype(np.float32))


def pack(blocks: Iterable[Mapping[str, Layer]]) -> dict[str, Array]:
    """The layers of some blocks, as arrays for the cache."""
    return {
        f"block.{index}.{name}.{part}": array
        for index, block in enumerate(blocks)
        for name, layer in block.items()
        for part, array in Packed.of(layer)._asdict().items()
    }


def unpack(arrays: Mapping[str, Array]) -> list[dict[str, Packed]]:
    """The blocks that `pack` was given."""
    blocks: dict[str, dict[str, Packed]] = {}
    for key in arrays:
        if key.startswith("block.") and key.endswith(".bias"):
            _, index, name, _ = key.split(".")
            parts = (_aligned(arrays[f"block.{index}.{name}.{x}"]) for x in Packed._fields)
            blocks.setdefault(index, {})[name] = Packed(*parts)
    return [blocks[index] for index in sorted(blocks, key=int)]


class Kernels(NamedTuple):
    """Work is cut into `shares`, over which `each` maps a function."""

    shares: int = 1
    each: Callable = map

    def linear(
        self, x: Floats, layer: Packed, first: int = NOTHING, plus: Floats | None = None
    ) -> Floats:
        """The result takes the place of `plus`."""
        out = np.empty((len(x), len(layer.bias)), np.float32) if plus is None else plus
        self._share(len(x), lambda i: kernels.linear(x[i], *layer, first, out is plus, out[i]))
        return out

    def attend(
        self, asked: Array, offered: Array, queries: Ints, keys: Ints, weights: Floats, head: int
    ) -> Floats:
        """A row for each of `queries`, window after window. See `kernels.attend`."""
        out = np.empty((*queries.shape, offered.shape[1] // 3), np.float32)
        self._share(
            len(queries),
            lambda i: kernels.attend(asked, offered, queries[i], keys[i], weights[i], head, out[i]),
        )
        return out.reshape(queries.size, -1)

    def _share(self, count: int, work: Callable[[slice], None]) -> None:
        ends = [count * index // self.shares for index in range(self.shares + 1)]
        list(self.each(work, map(slice, ends, ends[1:])))


@contextmanager
def on_threads(threads: int) -> Iterator[Kernels]:
    with ThreadPoolExecutor(threads) as pool:
        yield Kernels(threads, pool.map if threads > 1 else map)


def _aligned(array: Array) -> Array:
    """A copy that starts on a cache line, so that no vector straddles two."""
    room = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy
