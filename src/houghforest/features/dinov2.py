"""Frozen DINOv2 features, one vector for each 14 x 14 pixels, on onnxruntime."""

import os
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from houghforest.data.arrays import Array, Floats
from houghforest.errors import InputError
from houghforest.features import attention, cache
from houghforest.features.weights import BASE, SMALL, Release

PATCH = 14
BLOCKS = 12
LEARNED_SIDE = 37
RECIPE = "imagenet-rgb/rotated/w7a8/3"
"""Names the preprocessing and the arithmetic. Change it with anything that changes the tokens."""

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}

# Else importing onnxruntime starts a thread that reports to its makers, and breaks after a fork.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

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
        if self.release not in (SMALL, BASE) or self.recipe != RECIPE:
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


@dataclass(frozen=True, eq=False)
class Network:
    """A loaded backbone. Any number of threads may call it at once."""

    backbone: Backbone
    session: Any
    device: str = "cpu"

    def tokens(self, pixels: Array, remember: bool = False) -> Array:
        """`(rows, columns, width)` int8, for uint8 pixels whose sides are multiples of `PATCH`.

        Bands go through the network three at a time. With `remember`, the result is kept on disk;
        call `cache.trim` afterwards.
        """
        if remember:
            settings = repr(self.backbone) + ("" if self.device == "cpu" else self.device)
            return cache.features_of(pixels, settings, self.tokens)
        bands = pixels.shape[2]
        triples = np.minimum(np.arange(bands + -bands % 3), bands - 1).reshape(-1, 3)
        return np.concatenate([self._run(pixels.take(triple, 2)) for triple in triples], axis=2)

    def _run(self, rgb: Array) -> Array:
        rows, columns = rgb.shape[0] // PATCH, rgb.shape[1] // PATCH
        patches = rgb.reshape(rows, PATCH, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
        inputs = {
            "patches": patches,
            "down": _resampling(rows),
            "across": _resampling(columns),
            **attention.windows(rows, columns, self.backbone.window),
        }
        (output,) = self.session.run(None, inputs)
        return output[attention.GLOBAL_TOKENS :].reshape(rows, columns, -1)


@lru_cache(maxsize=256)
def _resampling(count: int) -> Floats:
    """The matrix that stretches the learned positions along one axis: bicubic, antialiased."""
    identity = Image.fromarray(np.eye(LEARNED_SIDE, dtype=np.float32))
    return np.array(identity.resize((LEARNED_SIDE, count), Image.Resampling.BICUBIC))


@lru_cache(maxsize=4)
def _load(backbone: Backbone, weights: Path | None, threads: int, device: str) -> Network:
    import onnxruntime

    provider, quantised = PROVIDERS[device], device == "cpu"  # CUDA lacks the integer operators.
    if provider not in onnxruntime.get_available_providers():
        raise InputError(
            f"the device is {device}, but this onnxruntime is not the GPU build: "
            "pip uninstall onnxruntime; pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )
    if device == "cuda":
        onnxruntime.preload_dlls()

    def build() -> dict[str, Array]:
        from houghforest.features import vit_graph

        graph = vit_graph.build(backbone.release.read(weights), backbone.taps, quantised)
        return {"graph": np.frombuffer(graph, np.uint8)}

    parts = "dinov2", backbone.release.sha256[:8], *RECIPE.split("/"), *backbone.taps
    name = "-".join(map(str, parts))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # It would keep a plan for every size of image.
    graph = cache.stored(name if quantised else f"{name}-floats", build)["graph"].tobytes()
    session = onnxruntime.InferenceSession(graph, options, providers=[provider])
    if provider not in session.get_providers():
        raise InputError("onnxruntime could not start CUDA; it needs an NVIDIA GPU and its driver")
    return Network(backbone, session, device)


def _before_fork() -> None:
    """A child would inherit a session without its threads, so both processes load their own."""
    _loading.acquire()
    _load.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_loading.release, after_in_child=_loading.release
    )
