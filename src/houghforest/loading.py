"""Opening a saved model of any kind."""

import os
from typing import Any

from houghforest.detector import Detector
from houghforest.errors import InputError, check_type
from houghforest.field import instances  # noqa: F401 (a stage that only earlier files hold)
from houghforest.pipeline.model import Model
from houghforest.pipeline.semantic import SemanticModel
from houghforest.segmenter import Segmenter
from houghforest.settings import Device
from houghforest.storage import file


def load(
    path: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    weights: str | os.PathLike[str] | None = None,
    device: Device = "cpu",
) -> Detector | Segmenter:
    """The model in a file. Loading runs no code from it, and checks every array.

    Args:
        path: A file that `save` or `houghforest train` wrote.
        jobs: How many threads it may use; `None` is one for each core.
        weights: A folder with the networks' weights, to use in place of the download.
        device: Where the backbone runs. `"cuda"` needs onnxruntime's GPU build.
    """
    check_type("path", path, str | os.PathLike, "the path of a model file")
    model = file.read(path, Model | SemanticModel)
    if isinstance(model, SemanticModel):
        return Segmenter.of(model, jobs=jobs, weights=weights, device=device)
    return Detector.of(model, jobs=jobs, weights=weights, device=device)


def load_detector(path: str | os.PathLike[str], **running: Any) -> Detector:
    """`load`, for work that needs objects."""
    model = load(path, **running)
    if isinstance(model, Segmenter):
        raise InputError(f"{path}: gives a class to every pixel, and this needs a model of objects")
    return model
