"""The parts of an image that hold dots, so that a mosaic is never read whole."""

from collections.abc import Iterator

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.learned_regions.windows import Window, groups, grown


def blocks(
    points: Floats, size: tuple[int, int], zoom: float, side: float, margin: float
) -> Iterator[tuple[Window, Ints]]:
    """Windows, each with its points. `side` and `margin` around them are in zoomed pixels."""
    counts = np.maximum(np.round(np.multiply(size, zoom / side)), 1)
    places = np.minimum(points / size * counts, counts - 1).astype(int)
    for own in groups(places @ [1, 2**31]).values():
        around = grown(np.r_[points[own].min(0), points[own].max(0)], margin / zoom)
        yield Window(tuple(boxes.clip(around, size).round().astype(int).tolist()), zoom), own
