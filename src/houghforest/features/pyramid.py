"""A working scale with many close levels, at one of which each object has the same size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Bools, Floats
from houghforest.errors import InputError
from houghforest.features.scale import MAX_ENLARGEMENT, MOST_LEVELS, Resolution, Scale, Sizes
from houghforest.features.views import Frame

WIDENING = 2.0
"""The levels reach from the usual size over this to the usual size times this, at the least."""

USUAL = 0.02, 0.98
"""They also reach these quantiles of the training sizes."""

SLACK, DOUBT = 0.03, 0.25
"""In logarithms of size: how far neighbouring levels overlap, and how far past that an object is
neither right for a level nor background."""

SMALLEST_FRAME = 0.7
"""A level is skipped where the whole image is smaller than this share of an object."""

CONTEXT_CELLS = 5


class Layout(NamedTuple):
    """How to build a pyramid.

    Attributes:
        resolution: Objects get from its `small_cells` to its `usual_cells`, as images allow.
        ratio: Between neighbouring levels.
        tile: The most cells along the side of a frame.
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
        return Pyramid(
            step, known.images, known.follow_image, levels, self.tile, margin, cells, self.ratio
        )


@dataclass(frozen=True)
class Pyramid(Scale):
    """Each level answers for the objects whose size (root of the area) is `object_cells` in it."""

    object_cells: float
    ratio: float

    @property
    def leeway(self) -> float:
        """How far the logarithm of a size may be from `object_cells` before the next level's."""
        return float(np.log(self.ratio)) / 2

    def searching(self, sizes: tuple[float, float], cell: int) -> "Pyramid":
        """With levels for objects from the one size to the other, in pixels."""
        least = self.object_cells * cell / MAX_ENLARGEMENT
        if sizes[0] < least:
            raise InputError(
                f"the object size starts at {sizes[0]:g} pixels, but these features find nothing "
                f"under {np.ceil(least):g}"
            )
        step, levels = _levels(*sizes, self.object_cells, self.ratio)
        return replace(self, step=step, levels=levels)

    def frames(self, size: tuple[int, int], step: float) -> list[Frame]:
        largest = np.sqrt(size[0] * size[1]) / step / (SMALLEST_FRAME * self.object_cells)
        frames = (frame._replace(least=0) for frame in super().frames(size, step))
        return [frame for frame in frames if not frame.level or self.levels[frame.level] < largest]

    def suits(self, xyxy: Floats, level: int) -> tuple[Bools, Bools]:
        misfit = np.abs(np.log(boxes.areas(xyxy) / self.object_cells**2)) / 2 - self.leeway
        return misfit <= SLACK, misfit > DOUBT


def _levels(least: float, most: float, cells: float, ratio: float) -> tuple[float, tuple]:
    """The finest step and its multiples, spread evenly about the middle of a range of sizes."""
    span = np.log(max(most / least, 1))
    count = int(np.clip(np.ceil(span / np.log(ratio) + 1e-6), 1, MOST_LEVELS))
    finest = least * np.exp(span / 2) / ratio ** ((count - 1) / 2)
    return float(finest / cells), tuple(ratio**level for level in range(count))
