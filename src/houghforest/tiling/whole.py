"""The random field's views: the whole image, or tiles where that would lose too much."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from houghforest.data import VOID, Detections
from houghforest.data.arrays import Ints
from houghforest.storage.schema import stored
from houghforest.tiling.scale import Scale, Sizes
from houghforest.tiling.tiles import Tile, Tiling

LONG_SIDE = 320, 480

OBJECT_SIZE, THICKNESS = 48, 16
"""In pixels of a view, what a small object and a thin class need to have regions of their own."""
WORTH_TILES = 1.5
"""Training images are cut only if that shows them this many times larger."""

MARGIN, SLACK = 48, 8
"""In pixels of a view: how far a tile reaches past its core, and how far cores overlap.

Two tiles place an object on their seam a little differently, and each might leave it to the other.
"""


@stored(
    "long_side step largest tiled margin",
    "whole image",
    step=None,
    largest=0,
    tiled=False,
    margin=0,
)
@dataclass(frozen=True)
class WholeImage(Tiling):
    """Resizes an image until its long side is within a range, or cuts it. Each pixel is a cell.

    Attributes:
        step: The side of a cell in a typical training image. Without it, no image is cut.
        largest: The longest side of any training image.
        tiled: Whether those were cut.
    """

    long_side: tuple[int, int] = LONG_SIDE
    step: float | None = None
    largest: int = 0
    tiled: bool = False
    margin: int = 0
    cell = 1

    def __post_init__(self) -> None:
        if not 0 < self.long_side[0] <= self.long_side[1] <= 2048:
            raise ValueError("the working size is out of range")
        if self.step is not None:
            self._scale()

    @classmethod
    def for_objects(cls, labels: Sequence[Detections]) -> "WholeImage":
        """From each training image's objects."""
        known = Sizes.of(labels, in_pixels=True)
        small = known.quantile(np.sqrt(known.sides.prod(1)), 0.25)
        reach = known.quantile(known.sides.max(1), 0.95) / 2
        return cls._showing([objects.size for objects in labels], small / OBJECT_SIZE, reach)

    @classmethod
    def for_classes(cls, sizes: Sequence[tuple[int, int]], labels: Iterable[Ints]) -> "WholeImage":
        """From the training images' sizes and some of their label images.

        A class's thickness is twice its area over its perimeter, so strokes keep every pixel.
        """
        thickness: dict[int, list[float]] = {}
        for classes in labels:
            areas = np.bincount(classes[classes != VOID])
            pairs = (classes[1:], classes[:-1]), (classes[:, 1:], classes[:, :-1])
            edges = np.concatenate([side[a != b] for a, b in pairs for side in (a, b)])
            perimeters = np.bincount(edges[edges != VOID], minlength=len(areas))
            for own in np.flatnonzero(perimeters).tolist():
                thickness.setdefault(own, []).append(2 * areas[own] / perimeters[own])
        thin = np.quantile([np.median(each) for each in thickness.values()] or 1e9, 0.25)
        return cls._showing(sizes, float(thin) / THICKNESS, 0)

    @classmethod
    def _showing(
        cls, sizes: Sequence[tuple[int, int]], needed: float, reach: float
    ) -> "WholeImage":
        """With a step of about `needed`, or less, and tiles that overlap by `reach` pixels."""
        typical, needed = float(np.median(np.max(sizes, 1))), max(needed, 1.0)
        whole = max(typical / float(np.clip(typical, *LONG_SIDE)), 0.01)
        step = needed if (tiled := whole > WORTH_TILES * needed) else whole
        margin = int(np.clip(reach / step + SLACK, MARGIN, LONG_SIDE[1] // 3))
        return cls(LONG_SIDE, step, int(np.max(sizes)), tiled, margin)

    def tiles(self, size: tuple[int, int], scale: float | None = None) -> list[Tile]:
        if scale is not None or self.tiled:
            tiles, wider = self._scale().tiles(size, scale), SLACK * np.array([-1, -1, 1, 1])
            return [x._replace(core=tuple(x.core + wider * np.tile(x.step, 2))) for x in tiles]
        zoom = np.clip(max(size), *self.long_side) / max(size)
        columns, rows = (max(round(side * zoom), 1) for side in size)
        return [Tile((0, 0, *size), (columns, rows))]

    def facts(self) -> dict[str, Any]:
        return {"tiled": self.tiled}

    def _scale(self) -> Scale:
        return Scale(1, self.step or 0, (1, 1, 1), False, (1.0,), self.long_side[1], self.margin)


def window_size(tile: Tile) -> tuple[int, int]:
    """The width and height of a tile in its image."""
    x0, y0, x1, y1 = tile.window
    return x1 - x0, y1 - y0
