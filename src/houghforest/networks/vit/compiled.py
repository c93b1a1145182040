"""The transformer on our own kernels, for processors with AVX2."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.jit import cpu_features
from houghforest.networks.vit.attention import GLOBAL_TOKENS, Windows
from houghforest.networks.vit.folded import Block, Embedding, Layer
from houghforest.networks.vit.kernels import Packed, attend, project, tap, update
from houghforest.networks.vit.products import ROWS, least_steps, panels

LAYERS = "triple", "mix", "widen", "narrow"
CACHE_LINE = 64


def is_fastest() -> bool:
    """Whether the processor has AVX2 and lacks VNNI, whose products onnxruntime would use."""
    features = cpu_features()
    return "avx2" in features and not features & {"avxvnni", "avx512vnni"}


def build(weights: Mapping[str, Floats], taps: Sequence[int]) -> dict[str, Array]:
    """The arrays that `Compiled` takes. They are cached by name: see `dinov2._load`."""
    arrays = Embedding.of(weights)._asdict()
    for index in range(max(taps)):
        block = Block.of(weights, index)
        triple = Layer(*map(np.hstack, zip(*block[:3], strict=True)))
        for name, layer in zip(LAYERS, [triple, *block[3:]], strict=True):
            arrays |= {f"{index}.{name}.{part}": x for part, x in pack(layer)._asdict().items()}
    return arrays


def pack(layer: Layer) -> Packed:
    levels, steps = layer.quantised(least_steps(layer.weight))
    return Packed(panels(levels), steps.astype(np.float32), layer.bias.astype(np.float32))


class Compiled:
    """A `dinov2.Transformer`."""

    def __init__(self, arrays: Mapping[str, Array], taps: Sequence[int], threads: int) -> None:
        def layer(name: str) -> Packed:
            return Packed(*(_aligned(arrays[f"{name}.{part}"]) for part in Packed._fields))

        self._embedding = Embedding(*(arrays[part] for part in Embedding._fields))
        self._blocks = [[layer(f"{i}.{name}") for name in LAYERS] for i in range(max(taps))]
        self._taps, self._threads = taps, threads

    def __call__(self, patches: Array, down: Floats, across: Floats, windows: Windows) -> Array:
        count, width = GLOBAL_TOKENS + len(patches), self._embedding.width
        stream = np.zeros((count + -count % ROWS, width), np.float32)
        stream[:count] = self._embedding(patches, down, across)
        triples = np.empty((len(stream), 3 * width), np.int16)
        attended = np.empty((GLOBAL_TOKENS + windows.queries.size, width), np.int32)

        # The global tokens are one more window, which sees everything.
        tokens = np.arange(count, dtype=np.int64)
        leading = tokens[:GLOBAL_TOKENS], tokens, np.zeros(count, np.float32), attended
        outs = np.split(attended[GLOBAL_TOKENS:], len(windows.queries))
        views = [leading, *zip(windows.queries, windows.keys, windows.weights, outs, strict=True)]
        places = np.concatenate([tokens[:GLOBAL_TOKENS], GLOBAL_TOKENS + windows.places])
        places = np.resize(places, len(stream))
        ends = np.linspace(0, len(stream) // ROWS, self._threads + 1).astype(int) * ROWS
        shares = list(map(slice, ends, ends[1:]))

        def through(each: Callable, triple: Packed, *layers: Packed) -> None:
            list(each(lambda rows: project(stream[rows], triple, triples[rows]), shares))
            list(each(lambda view: attend(triples, *view), views))
            list(each(lambda rows: update(stream[rows], attended, places[rows], layers), shares))

        tapped = {number: np.empty((count, width), np.int8) for number in self._taps}
        with ThreadPoolExecutor(self._threads) as pool:
            for number, block in enumerate(self._blocks, 1):
                through(pool.map if self._threads > 1 else map, *block)
                if number in tapped:
                    tap(stream, tapped[number])
        return np.hstack(list(tapped.values()))


def _aligned(array: Array) -> Array:
    """A copy that starts on a cache line, so that no vector straddles two."""
    room = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy
