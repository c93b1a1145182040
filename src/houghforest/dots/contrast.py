"""How much a box of each size and shape around a dot differs from its surround."""

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats
from houghforest.dots.blocks import blocks
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Picture

STEPS = 3
"""Sizes in an octave."""
LEVELS, OCTAVES, LEAST = 4, 3, 5
"""Each level covers that many octaves of sizes, from `LEAST` of its own pixels."""

SIZES = LEAST * 2 ** (np.arange(LEVELS * OCTAVES * STEPS) / STEPS)
ASPECTS = 2 ** np.linspace(-1.5, 1.5, 5)
SIDES = SIZES[:, None, None] * np.sqrt(np.c_[ASPECTS, 1 / ASPECTS])
"""`(sizes, aspects, 2)`, the width and height of each box that is tried."""

SURROUND = 1.6
BLOCK = 1024


def contrasts(picture: Picture, points: Floats) -> Floats:
    """`(dots, sizes, aspects)`, the distance between the mean colours of box and surround."""
    result = np.zeros((len(points), *SIDES.shape[:2]), np.float32)
    for level, tried in enumerate(np.split(np.arange(len(SIZES)), LEVELS)):
        if SIZES[tried[0]] > max(picture.size):
            break
        zoom, sides = 0.5 ** (OCTAVES * level), SIDES[tried].reshape(-1, 2)
        margin = SURROUND * sides.max() * zoom / 2
        for ((x0, y0, x1, y1), _), own in blocks(points, picture.size, zoom, BLOCK, margin):
            width, height = (max(round(side * zoom), 1) for side in (x1 - x0, y1 - y0))
            tile = Tile((x0, y0, x1, y1), (width, height))
            sums = np.pad(tile.view(picture, 1).pixels, [(1, 0), (1, 0), (0, 0)])
            sums = sums.cumsum(0, np.float64).cumsum(1)
            found = _contrasts(sums, tile.to_cells(points[own])[:, None], sides / tile.step)
            result[own[:, None], tried] = found.reshape(len(own), len(tried), -1)
    return result


def _contrasts(sums: Floats, centres: Floats, sides: Floats) -> Floats:
    """From an integral image. A surround counts for less where the image cuts it off."""

    def total(sides: Floats) -> tuple[Floats, Floats]:
        size = sums.shape[1] - 1, sums.shape[0] - 1
        xyxy = boxes.clip(boxes.from_centres(centres, sides), size).round().astype(int)
        x0, y0, x1, y1 = np.moveaxis(xyxy, -1, 0)
        return sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0], boxes.areas(xyxy)

    (inner, area), (outer, both) = total(sides), total(SURROUND * sides)
    ring = both - area
    step = inner / area.clip(1)[..., None] - (outer - inner) / ring.clip(1)[..., None]
    seen = np.minimum(ring / sides.prod(1) / (SURROUND**2 - 1), 1)
    return np.sqrt(np.square(step).mean(-1)) * seen
