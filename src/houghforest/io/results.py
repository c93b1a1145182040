"""What the writers of the formats are given."""

from pathlib import Path
from typing import NamedTuple

from houghforest.data import Detections
from houghforest.io.inputs import ImageFile


class Run(NamedTuple):
    """What all the results of one output share."""

    output: Path
    classes: tuple[str, ...]
    category_ids: tuple[int, ...] | None = None


class Result(NamedTuple):
    """What was found in one image."""

    image: ImageFile
    found: Detections
