"""How models of format 2 search a tile again: finer, if it is full of doubtful small objects."""

from dataclasses import dataclass

from houghforest.data import Detections, boxes
from houghforest.storage.schema import stored
from houghforest.tiling.scale import LARGEST_CELLS, MAX_ENLARGEMENT, Scale
from houghforest.tiling.tiles import Tile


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

    def again(self, tile: Tile, found: Detections, scale: Scale) -> list[Tile]:
        """The tile as it now stands and, if its detections call for them, finer ones."""
        small = found[boxes.areas(tile.to_cells(found.xyxy)) < self.small_cells**2]
        doubtful = doubt(small) > self.doubt_share * found.confidence.sum() + self.least_doubt
        blurred = tile.step.min() / self.zoom < scale.cell / MAX_ENLARGEMENT
        if tile.level > 0 or blurred or not doubtful:
            return [tile]
        finer = (part._replace(level=-1) for part in scale.zoomed(tile, self.zoom))
        return [tile._replace(least=self.longest), *finer]
