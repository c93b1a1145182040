"""The Hough space of a whole image, as one map for each class."""

from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data.arrays import Floats
from houghforest.pipeline.scale_choice import choose_scale
from houghforest.pipeline.search import Search
from houghforest.settings import StatedScale
from houghforest.tiling.tiles import Tile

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


def hough_space(search: Search, scale: StatedScale) -> HoughSpace:
    """The maps have the image's own size, up to `MOST_VALUES`."""
    model, size = search.model, search.picture.size
    zoom = min(np.sqrt(MOST_VALUES / len(model.classes) / size[0] / size[1]), 1)
    columns, rows = (max(int(side * zoom), 1) for side in size)
    heights = np.zeros((len(model.classes), rows, columns), np.float32)
    for result in search.results(search.tiles(choose_scale([search], scale))):
        for class_id, plane in zip(model.class_ids, model.proposer.space(result), strict=True):
            _raise(heights[class_id], plane, result.tile, np.divide([columns, rows] * 2, size * 2))
    return HoughSpace(heights, model.classes)


def _raise(heights: Floats, plane: Floats, tile: Tile, zoom: Floats) -> None:
    """Lift the part of a map that lies in a tile's core to the tile's plane."""
    window = np.round(tile.window * zoom).astype(int)
    x0, y0, x1, y1 = (
        np.round(tile.core * zoom).clip([*window[:2]] * 2, [*window[2:]] * 2).astype(int)
    )
    if x1 > x0 and y1 > y0:
        plane = cv2.resize(plane, window[2:] - window[:2])[y0 - window[1] :, x0 - window[0] :]
        np.maximum(heights[y0:y1, x0:x1], plane[: y1 - y0, : x1 - x0], out=heights[y0:y1, x0:x1])
