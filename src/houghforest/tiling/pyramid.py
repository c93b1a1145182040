"""A working scale with many close levels, at one of which each object has the same size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Bools, Floats
from houghforest.errors import InputError
from houghforest.storage.schema import stored
from houghforest.tiling.scale import MAX_ENLARGEMENT, MOST_LEVELS, Resolution, Scale, Sizes
from houghforest.tiling.tiles import Tile

WIDENING = 2.0
"""The levels reach from the usual size over this to the usual size times this, at the least."""

USUAL = 0.02, 0.98
"""They also reach these quantiles of the training sizes."""

SLACK, DOUBT = 0.03, 0.25
"""In logarithms of size: how far neighbouring levels overlap, and how far past that an object is
neither right for a level nor background."""

SMALLEST_TILE = 0.7
"""A level is skipped where the whole image is smaller than this share of an object."""

CONTEXT_CELLS = 5


class Layout(NamedTuple):
    """How to build a pyramid.

    Attributes:
        resolution: Objects get from its `small_cells` to its `usual_cells`, as images allow.
        ratio: Between neighbouring levels.
        tile: The most cells along the side of a tile.
        in_pixels: Whether sizes must stay in pixels, whatever the size of the image.
    """

    resolution: Resolution
    ratio: float
    tile: int
    in_pixels: bool = False

    def scale(self, labels: Sequence[Detections], cell: int) -> "Pyramid":
        known, wanted = Sizes.of(labels, self.in_pixels), self.resolution
        sizes = np.sqrt(known.sides.prod(1))
        low, usual, high = (known.quantile(sizes, share) for share in (USUAL[0], 0.5, USUAL[1]))
        cells = usual * np.sqrt(wanted.image_cells) / known.images[1]
        cells = float(np.clip(cells, wanted.small_cells, wanted.usual_cells))
        least = max(min(low, usual / WIDENING), cells * cell / MAX_ENLARGEMENT)
        step, levels = _levels(least, max(high, usual * WIDENING), cells, self.ratio)
        longest = cells * known.quantile(known.sides.max(1) / sizes, 0.95)
        margin = min(int(longest / 2) + CONTEXT_CELLS, self.tile // 3)
        images = known.images, known.follow_image
        return Pyramid(cell, step, *images, levels, self.tile, margin, cells, self.ratio)


@stored("cell step image_sizes follows_image levels tile margin object_cells ratio", "pyramid")
@dataclass(frozen=True)
class Pyramid(Scale):
    """Each level answers for the objects whose size (root of the area) is `object_cells` in it."""

    object_cells: float
    ratio: float

    @property
    def leeway(self) -> float:
        """How far the logarithm of a size may be from `object_cells` before the next level's."""
        return float(np.log(self.ratio)) / 2

    def searching(self, sizes: tuple[float, float]) -> "Pyramid":
        least = self.object_cells * self.cell / MAX_ENLARGEMENT
        if sizes[0] < least:
            raise InputError(
                f"the object size starts at {sizes[0]:g} pixels, but these features find nothing "
                f"under {np.ceil(least):g}"
            )
        step, levels = _levels(*sizes, self.object_cells, self.ratio)
        return replace(self, step=step, levels=levels)

    def tiles(self, size: tuple[int, int], scale: float | None = None) -> list[Tile]:
        step = self.step * (scale or self.expected(size))
        largest = np.sqrt(size[0] * size[1]) / step / (SMALLEST_TILE * self.object_cells)
        tiles = (tile._replace(least=0) for tile in super().tiles(size, scale))
        return [tile for tile in tiles if not tile.level or self.levels[tile.level] < largest]

    def suits(self, xyxy: Floats, level: int) -> tuple[Bools, Bools]:
        misfit = np.abs(np.log(boxes.areas(xyxy) / self.object_cells**2)) / 2 - self.leeway
        return misfit <= SLACK, misfit > DOUBT


def _levels(least: float, most: float, cells: float, ratio: float) -> tuple[float, tuple]:
    """The finest step and its multiples, spread evenly about the middle of a range of sizes."""
    span = np.log(max(most / least, 1))
    count = int(np.clip(np.ceil(span / np.log(ratio) + 1e-6), 1, MOST_LEVELS))
    finest = least * np.exp(span / 2) / ratio ** ((count - 1) / 2)
    return float(finest / cells), tuple(ratio**level for level in range(count))
