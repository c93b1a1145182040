"""One tile for the whole image, as the random field wants it."""

from dataclasses import dataclass

import numpy as np

from houghforest.storage.schema import stored
from houghforest.tiling.tiles import Tile, Tiling


@stored("long_side", "whole image")
@dataclass(frozen=True)
class WholeImage(Tiling):
    """Resizes an image until its long side is within a range. Each pixel is a cell."""

    long_side: tuple[int, int] = (320, 480)
    cell = 1

    def __post_init__(self) -> None:
        if not 0 < self.long_side[0] <= self.long_side[1] <= 2048:
            raise ValueError("the working size is out of range")

    def tiles(self, size: tuple[int, int], scale: float | None = None) -> list[Tile]:
        zoom = np.clip(max(size), *self.long_side) / max(size)
        columns, rows = (max(round(side * zoom), 1) for side in size)
        return [Tile((0, 0, *size), (columns, rows))]
