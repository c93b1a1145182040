"""The Hough space of a whole image, as one map for each class."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data.arrays import Floats
from houghforest.features.views import Frame
from houghforest.models.trained import Sighting, Trained

MOST_VALUES = 2**24
"""Of all the maps together. A larger image gets coarser maps."""


class HoughSpace(NamedTuple):
    """Where the votes place the centres of objects.

    Attributes:
        heights: `(classes, rows, columns)` float32, spanning the image: at each place, the weight
            of the votes for the size and aspect that has most. Compare within one model only.
        classes: The name of each map.
    """

    heights: Floats
    classes: tuple[str, ...]


def hough_space(model: Trained, sightings: Iterable[Sighting], size: tuple[int, int]) -> HoughSpace:
    """The maps have the image's own size, up to `MOST_VALUES`."""
    zoom = min(np.sqrt(MOST_VALUES / len(model.classes) / size[0] / size[1]), 1)
    columns, rows = (max(int(side * zoom), 1) for side in size)
    heights = np.zeros((len(model.classes), rows, columns), np.float32)
    for frame, grid, _ in sightings:
        for class_id, plane in zip(model.class_ids, model.finder.voter.space(grid), strict=True):
            _raise(heights[class_id], plane, frame, np.divide([columns, rows] * 2, size * 2))
    return HoughSpace(heights, model.classes)


def _raise(heights: Floats, plane: Floats, frame: Frame, zoom: Floats) -> None:
    """Lift the part of a map that lies in a frame's core to the frame's plane."""
    window = np.round(frame.window * zoom).astype(int)
    x0, y0, x1, y1 = (
        np.round(frame.core * zoom).clip([*window[:2]] * 2, [*window[2:]] * 2).astype(int)
    )
    if x1 > x0 and y1 > y0:
        plane = cv2.resize(plane, window[2:] - window[:2])[y0 - window[1] :, x0 - window[0] :]
        np.maximum(heights[y0:y1, x0:x1], plane[: y1 - y0, : x1 - x0], out=heights[y0:y1, x0:x1])
