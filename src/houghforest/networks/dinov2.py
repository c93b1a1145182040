"""Frozen DINOv2 features, one vector for each 14 x 14 pixels."""

import os
import threading
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image

from houghforest.data.arrays import Array, Floats
from houghforest.networks import cache
from houghforest.networks.session import Session
from houghforest.networks.vit import attention, compiled
from houghforest.networks.weights import RELEASES, SMALL, Release

PATCH = 14
BLOCKS = 12
LEARNED_SIDE = 37
RECIPE = "imagenet-rgb/rotated/w7a8/3"
"""Names the preprocessing and the arithmetic. Change it with anything that changes the tokens."""

_loading = threading.Lock()


@dataclass(frozen=True)
class Backbone:
    """The identity and settings of the network; a model file keeps them.

    Attributes:
        taps: The blocks whose outputs are joined, counted from 1. Later blocks do not run.
        window: The side of an attention window, in tokens.
    """

    taps: tuple[int, ...] = (6, 9, 12)
    window: int = 8
    release: Release = SMALL
    recipe: str = RECIPE

    def __post_init__(self) -> None:
        if self.release not in RELEASES.values() or self.recipe != RECIPE:
            raise ValueError(f"it needs another backbone: {self.release.repository}, {self.recipe}")
        rising = list(self.taps) == sorted(set(self.taps) & set(range(1, BLOCKS + 1)))
        if not (self.taps and rising and 8 <= self.window <= 64):
            raise ValueError("the backbone's settings are out of range")

    def width(self, bands: int) -> int:
        """The length of a token for images with this many bands."""
        return self.release.width * len(self.taps) * -(-bands // 3)

    def load(self, weights: Path | None = None, threads: int = 1, device: str = "cpu") -> "Network":
        """The network, ready to run. `weights` is a folder to use in place of the download."""
        with _loading:
            return _load(self, weights, threads if device == "cpu" else 1, device)


class Transformer(Protocol):
    """The blocks, in one of their two implementations."""

    def __call__(
        self, patches: Array, down: Floats, across: Floats, windows: attention.Windows
    ) -> Array:
        """From rows of RGB bytes, and the matrices that resample the learned positions to the grid.

        Gives an int8 row for each token, the global ones first: each tap layer-normalised without
        gain, times `rotation`, in units of `NORMED_STEP`.
        """


@dataclass(frozen=True, eq=False)
class Network:
    """A loaded backbone. Any number of threads may call it at once.

    Attributes:
        arithmetic: Names how the transformer rounds, since the cache must keep them apart.
    """

    backbone: Backbone
    transformer: Transformer
    arithmetic: str

    def tokens(self, pixels: Array, remember: bool = False) -> Array:
        """`(rows, columns, width)` int8, for uint8 pixels whose sides are multiples of `PATCH`.

        Bands go through the network three at a time. With `remember`, the result is kept on disk;
        call `cache.trim` afterwards.
        """
        if remember:
            return cache.features_of(pixels, f"{self.backbone} {self.arithmetic}", self.tokens)
        bands = pixels.shape[2]
        triples = np.minimum(np.arange(bands + -bands % 3), bands - 1).reshape(-1, 3)
        return np.concatenate([self._run(pixels.take(triple, 2)) for triple in triples], axis=2)

    def _run(self, rgb: Array) -> Array:
        rows, columns = rgb.shape[0] // PATCH, rgb.shape[1] // PATCH
        patches = rgb.reshape(rows, PATCH, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
        windows = attention.windows(rows, columns, self.backbone.window)
        output = self.transformer(patches, _resampling(rows), _resampling(columns), windows)
        return output[attention.GLOBAL_TOKENS :].reshape(rows, columns, -1)


@lru_cache(maxsize=256)
def _resampling(count: int) -> Floats:
    """The matrix that stretches the learned positions along one axis: bicubic, antialiased."""
    identity = Image.fromarray(np.eye(LEARNED_SIDE, dtype=np.float32))
    return np.array(identity.resize((LEARNED_SIDE, count), Image.Resampling.BICUBIC))


@lru_cache(maxsize=4)
def _load(backbone: Backbone, weights: Path | None, threads: int, device: str) -> Network:
    quantised, taps = device == "cpu", backbone.taps  # CUDA lacks the integer operators.
    arithmetic = "floats" if not quantised else "avx2" if compiled.is_fastest() else "onnx"
    parts = "dinov2", backbone.release.sha256[:8], *RECIPE.split("/"), *taps, arithmetic
    stored = partial(cache.stored, "-".join(map(str, parts)))
    read = partial(backbone.release.read, weights)

    def build_graph() -> dict[str, Array]:
        from houghforest.networks.vit import graph

        return {"graph": np.frombuffer(graph.build(read(), taps, quantised), np.uint8)}

    transformer: Transformer
    if arithmetic == "avx2":
        transformer = compiled.Compiled(stored(lambda: compiled.build(read(), taps)), taps, threads)
    else:
        transformer = Session(lambda: stored(build_graph)["graph"].tobytes(), threads, device)
    return Network(backbone, transformer, arithmetic)


def _before_fork() -> None:
    """A child would inherit a session without its threads, so both processes load their own."""
    _loading.acquire()
    _load.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_loading.release, after_in_child=_loading.release
    )
