"""Frozen DINOv2 features, one vector for each 14 x 14 pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from houghforest.data.arrays import Array, Floats
from houghforest.networks import cache, session
from houghforest.networks.layer import in_threes
from houghforest.networks.vit import attention, on_onnx, on_x86
from houghforest.networks.vit.folded import Block, Embedding, Patches
from houghforest.networks.weights import RELEASES, SMALL, Release
from houghforest.networks.x86.operations import cache_name, fastest_arithmetic
from houghforest.networks.x86.products import VNNI
from houghforest.storage.schema import stored

PATCH = 14
BLOCKS = 12
LEARNED_SIDE = 37
RECIPE = "imagenet-rgb/rotated/w7a8/4"
"""Fixes all else that tokens depend on: the preprocessing, the rotation, the choice of keys and the
steps. Saved models name it, so a change to any of these needs a new name beside this one."""

ONNX_RECIPE = "imagenet-rgb/rotated/w7a8/3"
"""The same, but with onnxruntime's rounding on processors that have VNNI."""

CACHE_LAYOUT = 5
"""Raise it with any change to the arrays that `load_network` keeps."""


@stored("taps window release recipe", "dinov2")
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
        if self.release not in RELEASES.values() or self.recipe not in (RECIPE, ONNX_RECIPE):
            raise ValueError(f"it needs another backbone: {self.release.repository}, {self.recipe}")
        rising = list(self.taps) == sorted(set(self.taps) & set(range(1, BLOCKS + 1)))
        if not (self.taps and rising and 8 <= self.window <= 64):
            raise ValueError("the backbone's settings are out of range")

    def width(self, bands: int) -> int:
        """The length of a token for images with this many bands."""
        return self.release.width * len(self.taps) * -(-bands // 3)

    def load(self, weights: Path | None = None, threads: int = 1, device: str = "cpu") -> "Network":
        """The network, ready to run. `weights` is a folder to use in place of the download."""
        return session.shared(load_network, self, weights, threads, device)


@dataclass(frozen=True, eq=False)
class Network:
    """A loaded backbone. Any number of threads may call it at once.

    Attributes:
        transformer: Gives an int8 row for each token: each tap layer-normalised without gain,
            times `folded.rotation`, in units of `NORMED_STEP`.
        arithmetic: Names how the transformer rounds, since the cache must keep them apart.
    """

    backbone: Backbone
    transformer: Callable[[Patches, attention.Windows], Array]
    arithmetic: str

    def tokens(self, pixels: Array, remember: bool = False) -> Array:
        """`(rows, columns, width)` int8, for uint8 pixels whose sides are multiples of `PATCH`.

        Bands go through the network three at a time. With `remember`, the result is kept on disk;
        call `cache.trim` afterwards.
        """
        if remember:
            settings = f"{self.backbone} {self.arithmetic}"
            return cache.features_of(pixels, settings, lambda x: {"grid": self.tokens(x)})["grid"]
        return np.concatenate([self._run(rgb) for rgb in in_threes(pixels)], axis=2)

    def _run(self, rgb: Array) -> Array:
        rows, columns = rgb.shape[0] // PATCH, rgb.shape[1] // PATCH
        patches = rgb.reshape(rows, PATCH, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
        windows = attention.windows(rows, columns, self.backbone.window)
        output = self.transformer(
            Patches(patches, _resampling(rows), _resampling(columns)), windows
        )
        return output[attention.GLOBAL_TOKENS :].reshape(rows, columns, -1)


@lru_cache(maxsize=256)
def _resampling(count: int) -> Floats:
    """The matrix that stretches the learned positions along one axis: bicubic, antialiased."""
    identity = Image.fromarray(np.eye(LEARNED_SIDE, dtype=np.float32))
    return np.array(identity.resize((LEARNED_SIDE, count), Image.Resampling.BICUBIC))


def load_network(
    backbone: Backbone,
    weights: Path | None = None,
    threads: int = 1,
    device: str = "cpu",
    arithmetic: str = "",
) -> Network:
    """`Backbone.load`, unshared. `arithmetic` is `x86`, `onnx` or `floats`; else the fastest."""
    usual, taps = fastest_arithmetic(device), backbone.taps
    if (usual, backbone.recipe) == ("x86", ONNX_RECIPE) and VNNI:
        usual = "onnx"
    arithmetic = arithmetic or usual

    def build() -> dict[str, Array]:
        arrays = backbone.release.read(weights)
        blocks = (Block.of(arrays, index) for index in range(max(taps)))
        if arithmetic == "x86":
            return on_x86.build(Embedding.of(arrays), blocks)
        return on_onnx.build(Embedding.of(arrays), blocks, taps, arithmetic == "onnx")

    parts = "dinov2", backbone.release.sha256[:8], *RECIPE.split("/"), *taps, cache_name(arithmetic)
    kept = cache.stored("-".join(map(str, [*parts, CACHE_LAYOUT])), build)
    transformer = (
        on_x86.Transformer(kept, taps, threads)
        if arithmetic == "x86"
        else on_onnx.Transformer(kept, threads, device)
    )
    return Network(backbone, transformer, arithmetic)
