"""SAM 2.1, which outlines whatever a box or some points of an image point at."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from houghforest.data.arrays import Array, Floats, Ints
from houghforest.networks import cache, session
from houghforest.networks.sam import decoder, encoder
from houghforest.networks.weights import SAM2_TINY, Release
from houghforest.networks.x86.operations import cache_name, fastest_arithmetic
from houghforest.storage.schema import stored

SIDE_STEP, CELL, MASK_STEP = 32, 16, 4
"""In pixels: what an image's sides are multiples of, a cell's side, and that of a mask's logit."""

FAR_CELLS = 48
"""Beyond a prompt's window, about this many cells stand for the rest of the image."""

CACHE_LAYOUT = 3
"""Raise it with any change to the arrays that `load_network` keeps."""


class Prompt(NamedTuple):
    """`(n, 2)` points on pixel edges, and the kind of each."""

    xy: Floats
    kinds: Ints

    @classmethod
    def of(cls, box: ArrayLike = (), inside: ArrayLike = (), outside: ArrayLike = ()) -> "Prompt":
        """From a box around the object, points on it, points beside it, or any of these."""
        parts = [np.reshape(part, (-1, 2)) for part in (inside, outside, box)]
        kinds = np.repeat([decoder.INSIDE, decoder.OUTSIDE], [len(parts[0]), len(parts[1])])
        corners = [decoder.TOP_LEFT, decoder.BOTTOM_RIGHT][: len(parts[2])]
        return cls(np.concatenate(parts), np.array([*kinds, *corners], np.int64))


class Masks(NamedTuple):
    """Four answers to a prompt: the first for a clear one, the rest for a part, a whole and so on.

    Attributes:
        logits: `(4, rows, columns)`, positive on the object, one for `MASK_STEP` pixels each way.
        window: `x0, y0, x1, y1`, the pixels that they cover.
        quality: `(4,)`, the IoU that the network expects of each.
    """

    logits: Floats
    window: Ints
    quality: Floats


class Embedding(NamedTuple):
    """An encoded image: its width and height, and the decoder's inputs that no prompt changes."""

    size: tuple[int, int]
    maps: dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Network:
    """The loaded network. Any number of threads may call it at once."""

    encoder: encoder.Encoder
    decoder: session.Session
    frequencies: Floats

    def encode(self, rgb: Array) -> Embedding:
        """For uint8 pixels whose sides are multiples of `SIDE_STEP`, and best about 512."""
        height, width, _ = rgb.shape
        centres = np.indices((height // CELL, width // CELL))[::-1].reshape(2, -1).T + 0.5
        positions = decoder.positions(centres * CELL, (width, height), self.frequencies)
        return Embedding((width, height), self.encoder(rgb) | {"positions": positions})

    def decode(self, image: Embedding, prompt: Prompt, within: ArrayLike | None = None) -> Masks:
        """The masks in the whole image, or only `within` a box, which is faster by its area."""
        grid = np.array(image.size) // CELL
        box = np.array([0, 0, *image.size] if within is None else within) / CELL
        x0, y0 = low = np.floor(box[:2]).clip(0, grid - 1).astype(int)
        x1, y1 = high = np.ceil(box[2:]).clip(low + 1, grid).astype(int)
        numbers = np.arange(grid.prod()).reshape(grid[::-1])
        near = numbers[y0:y1, x0:x1].flatten()
        numbers[y0:y1, x0:x1] = -1
        stride = max(round((grid.prod() / FAR_CELLS) ** 0.5), 2)
        far = numbers[stride // 2 :: stride, stride // 2 :: stride]
        far = far[far >= 0]
        weight = np.log(max(grid.prod() - len(near), 1) / max(len(far), 1))
        logits, quality = self.decoder(
            **image.maps,
            cells=np.concatenate([near, far], dtype=np.int64)[None],
            shown=np.array([len(near)], np.int64),
            log_weights=np.repeat(np.array([0, weight], np.float32), [len(near), len(far)]),
            points=decoder.positions(prompt.xy, image.size, self.frequencies),
            kinds=prompt.kinds,
        )
        logits = logits.reshape(-1, y1 - y0, x1 - x0, 2, 2, 2, 2).transpose(0, 1, 3, 5, 2, 4, 6)
        logits = logits.reshape(decoder.MASKS, (y1 - y0) * CELL // MASK_STEP, -1)
        return Masks(logits, CELL * np.concatenate([low, high]), quality[0])


@stored("release", "sam2")
@dataclass(frozen=True)
class Sam:
    """The identity of the network; a model file keeps it."""

    release: Release = SAM2_TINY

    def __post_init__(self) -> None:
        if self.release != SAM2_TINY:
            raise ValueError(f"it needs another network: {self.release.repository}")

    def load(self, weights: Path | None = None, threads: int = 1, device: str = "cpu") -> Network:
        """The network, ready to run. `weights` is a folder to use in place of the download."""
        return session.shared(load_network, self.release, weights, threads, device)


def load_network(
    release: Release = SAM2_TINY,
    weights: Path | None = None,
    threads: int = 1,
    device: str = "cpu",
    arithmetic: str = "",
) -> Network:
    """`Sam.load`, unshared. `arithmetic` is `x86`, `onnx` or `floats`; else the fastest."""
    arithmetic = arithmetic or fastest_arithmetic(device)

    def build() -> dict[str, Array]:
        arrays = release.read(weights)
        return encoder.build(arrays, arithmetic) | decoder.build(arrays, arithmetic != "floats")

    kept = cache.stored(f"sam2-{release.sha256[:8]}-{cache_name(arithmetic)}-{CACHE_LAYOUT}", build)
    prompted = session.Session(kept["decoder"], 1, device)
    return Network(encoder.Encoder.of(kept, threads, device), prompted, kept["frequencies"])
