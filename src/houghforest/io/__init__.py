"""Images, label files and results, to and from disk."""

from houghforest.io.readers import read_dataset

__all__ = ["read_dataset"]
