"""Opening a saved model of any kind."""

import os

from houghforest.models import modelfile
from houghforest.models.detector import Detector
from houghforest.models.trained import Trained


def load(
    path: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    weights: str | os.PathLike[str] | None = None,
) -> Detector:
    """The model in a file. Loading runs no code from it, and checks every array.

    Args:
        path: A file that `save` or `houghforest train` wrote.
        jobs: How many threads it may use; `None` is one for each core.
        weights: A folder with the DINOv2 weights, to use in place of the download.
    """
    return Detector.of(modelfile.read(path, Trained), jobs=jobs, weights=weights)
