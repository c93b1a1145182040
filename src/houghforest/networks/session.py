"""The transformer on onnxruntime."""

import os
from collections.abc import Callable

from houghforest.data.arrays import Array, Floats
from houghforest.errors import InputError
from houghforest.networks.vit.attention import Windows

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}

# Else importing onnxruntime starts a thread that reports to its makers, and breaks after a fork.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


class Session:
    """A `dinov2.Transformer`. `graph` gives what `graph.build` does, once the device is found."""

    def __init__(self, graph: Callable[[], bytes], threads: int = 1, device: str = "cpu") -> None:
        import onnxruntime

        provider = PROVIDERS[device]
        if provider not in onnxruntime.get_available_providers():
            raise InputError(
                f"the device is {device}, but this onnxruntime is not the GPU build: "
                "pip uninstall onnxruntime; pip install 'onnxruntime-gpu[cuda,cudnn]'"
            )
        if device == "cuda":
            onnxruntime.preload_dlls()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # It would keep a plan for every size of image.
        self._session = onnxruntime.InferenceSession(graph(), options, providers=[provider])
        if provider not in self._session.get_providers():
            raise InputError(
                "onnxruntime could not start CUDA; it needs an NVIDIA GPU and its driver"
            )

    def __call__(self, patches: Array, down: Floats, across: Floats, windows: Windows) -> Array:
        inputs = {"patches": patches, "down": down, "across": across, **windows._asdict()}
        return self._session.run(None, inputs)[0]
