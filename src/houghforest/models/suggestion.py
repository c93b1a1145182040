"""Which unlabelled images would teach a model the most."""

from houghforest.data import Detections


def doubt(found: Detections) -> float:
    """The variance of an image's count, were each detection right with its own confidence."""
    return float((found.confidence * (1 - found.confidence)).sum())
