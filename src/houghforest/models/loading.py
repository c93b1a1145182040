"""Opening a saved model of any kind."""

import os
from typing import Any

from houghforest.errors import InputError
from houghforest.models import modelfile
from houghforest.models.choices import Device
from houghforest.models.detector import Detector
from houghforest.models.region_detector import InstanceModel
from houghforest.models.segmenter import Segmenter, SemanticModel
from houghforest.models.trained import Trained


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
        weights: A folder with the DINOv2 weights, to use in place of the download.
        device: Where the backbone runs. `"cuda"` needs onnxruntime's GPU build.
    """
    model = modelfile.read(path, Trained | InstanceModel | SemanticModel)
    if isinstance(model, SemanticModel):
        if device != "cpu":
            raise InputError(f"{path}: the rfrf method runs only on the CPU")
        return Segmenter.of(model, jobs=jobs, weights=weights)
    return Detector.of(model, jobs=jobs, weights=weights, device=device)


def load_detector(path: str | os.PathLike[str], **running: Any) -> Detector:
    """`load`, for work that needs objects."""
    model = load(path, **running)
    if isinstance(model, Segmenter):
        raise InputError(f"{path}: gives a class to every pixel, and this needs a model of objects")
    return model
