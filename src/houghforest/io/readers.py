"""Recognising a label file or folder, and reading it."""

import os
from pathlib import Path

from houghforest.data import Dataset
from houghforest.io.builder import Builder
from houghforest.io.files import read_json, reading
from houghforest.io.formats import coco, semantic


def read_dataset(
    path: str | os.PathLike[str], images: str | os.PathLike[str] | None = None
) -> Dataset:
    """The labelled images of a label file."""
    path = Path(path)
    builder = Builder(path, None if images is None else Path(images))
    with reading(path, "labels"):
        if path.suffix == ".txt":
            semantic.read(builder, path)
        else:
            coco.read(builder, path, read_json(path))
    return builder.finish()
