"""A second, finer search of the tiles that are full of doubtful small objects.

Small neighbours that share tokens are merged or missed. Enlarged, they look like the larger objects
of their class, if training had any. Where a class has one size, enlarging only misleads.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.storage.schema import stored
from houghforest.tiling.scale import LARGEST_CELLS, MAX_ENLARGEMENT, Scale, spread_within
from houghforest.tiling.tiles import Tile, Tiling

VARIED = 0.35
"""The least spread, within classes, of the logarithms of the training objects' sizes."""


def doubt(found: Detections) -> float:
    """The variance of an image's count, were each detection right with its own confidence."""
    return float((found.confidence * (1 - found.confidence)).sum())


@stored("zoom small_cells doubt_share least_doubt longest", "rescan")
@dataclass(frozen=True)
class Rescan:
    """When and how to search a tile again.

    Attributes:
        zoom: How much finer.
        small_cells: The doubt of the detections under this size...
        doubt_share: ...must pass this share of all the tile's confidence...
        least_doubt: ...by this much.
        longest: The first search still answers for objects that are longer, in cells.
    """

    zoom: float = 1.5
    small_cells: float = 4.0
    doubt_share: float = 0.2
    least_doubt: float = 0.25
    longest: float = LARGEST_CELLS / 2

    def __post_init__(self) -> None:
        if not 1 <= self.zoom <= 4:
            raise ValueError("the zoom of a rescan is out of range")

    @classmethod
    def learn(cls, labels: Sequence[Detections], scale: Tiling) -> "Rescan | None":
        """`None` unless the training objects of a class have many sizes."""
        assert isinstance(scale, Scale)
        sizes = np.concatenate([boxes.log_sizes(objects.xyxy) for objects in labels])
        # Where objects grow with their images, sizes in pixels compare only within one.
        stride = len(labels[0].classes) * scale.follows_image
        groups = np.concatenate([x.class_id + i * stride for i, x in enumerate(labels)])
        return cls() if spread_within(sizes, groups) > VARIED else None

    def tiles(self, tile: Tile, found: Detections, scale: Tiling) -> list[Tile]:
        """Finer tiles whose cores cover that of `tile`, if its detections call for them."""
        assert isinstance(scale, Scale)
        small = found[boxes.areas(tile.to_cells(found.xyxy)) < self.small_cells**2]
        doubtful = doubt(small) > self.doubt_share * found.confidence.sum() + self.least_doubt
        blurred = tile.step.min() / self.zoom < scale.cell / MAX_ENLARGEMENT
        if tile.level > 0 or blurred or not doubtful:
            return []
        x0, y0, x1, y1 = tile.window
        parts = scale.tiles((x1 - x0, y1 - y0), np.sqrt(tile.step.prod()) / self.zoom / scale.step)
        finer = [x.within(tile.window, tile.core)._replace(level=-1) for x in parts if not x.level]
        return [part for part in finer if boxes.sides(np.array(part.core)).min() > 0]
