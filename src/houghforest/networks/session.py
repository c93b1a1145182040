"""Running a graph on onnxruntime, and sharing loaded networks within a process."""

import os
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from houghforest.data.arrays import Array
from houghforest.errors import InputError

Network = TypeVar("Network")

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}

# Else importing onnxruntime starts a thread that reports to its makers, and breaks after a fork.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_loading = threading.Lock()


class Session:
    """A serialised graph, ready to run. Any number of threads may call it at once."""

    def __init__(self, graph: Array, threads: int = 1, device: str = "cpu") -> None:
        import onnxruntime

        provider = PROVIDERS[device]
        if device == "cuda":
            onnxruntime.preload_dlls()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # It would keep a plan for every size of image.
        self._session = onnxruntime.InferenceSession(graph.tobytes(), options, providers=[provider])
        if provider not in self._session.get_providers():
            raise InputError(
                "onnxruntime could not start CUDA; it needs an NVIDIA GPU and its driver"
            )

    def __call__(self, **inputs: Array) -> list[Array]:
        return self._session.run(None, inputs)


def shared(
    load: Callable[..., Network], settings: object, weights: Path | None, threads: int, device: str
) -> Network:
    """`load(settings, weights, threads, device)`, called once for all who ask for the same."""
    with _loading:
        return _loaded(load, settings, weights, threads if device == "cpu" else 1, device)


def release() -> None:
    """Let go of the loaded networks, and so of the working memory that onnxruntime keeps."""
    _loaded.cache_clear()


@lru_cache(maxsize=6)
def _loaded(
    load: Callable, settings: object, weights: Path | None, threads: int, device: str
) -> Any:
    if device != "cpu":  # Before the download, which would be in vain.
        import onnxruntime

        if PROVIDERS[device] not in onnxruntime.get_available_providers():
            raise InputError(
                f"the device is {device}, but this onnxruntime is not the GPU build: "
                "pip uninstall onnxruntime; pip install 'onnxruntime-gpu[cuda,cudnn]'"
            )
    return load(settings, weights, threads, device)


def _before_fork() -> None:
    """A child would inherit a session without its threads, so both processes load their own."""
    _loading.acquire()
    _loaded.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_loading.release, after_in_child=_loading.release
    )
