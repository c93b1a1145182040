"""Which views to learn from: tiles of the images, and collages or crops of their objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.tiling.pyramid import Pyramid
from houghforest.tiling.scale import Scale
from houghforest.tiling.tiles import Tile, Tiling
from houghforest.training.collage import collages
from houghforest.training.crops import crops
from houghforest.training.images import TrainingImages
from houghforest.training.labels import ImageLabels
from houghforest.training.training_set import TrainingSet


class Budget(NamedTuple):
    """How much to look at, in cells.

    Attributes:
        most_cells: Of the images themselves. Past it, tiles are sampled; this bounds memory.
        extra_share: Cells of collages or crops for each cell of the images...
        extra_cells: ...within this range.
    """

    most_cells: int
    extra_share: float = 0
    extra_cells: tuple[int, int] = (0, 0)


def plan_views(
    images: TrainingImages,
    tiling: Tiling,
    budget: Budget,
    mirror: bool | None,
    random: np.random.Generator,
) -> TrainingSet:
    """From the labels alone. Only a tiling at the objects' scale gets extra views."""
    tiles = choose_tiles(images.labels, tiling, budget.most_cells, random, images.by_user)
    if not isinstance(tiling, Scale):
        return TrainingSet(images, tiling, tiles, (), images.symmetry(mirror)._replace(turn=False))
    cells = [tile.size[0] * tile.size[1] for _, tile in tiles]
    extra_cells = np.clip(budget.extra_share * sum(cells), *budget.extra_cells)
    symmetry = images.symmetry(mirror, keep_facing=isinstance(tiling, Pyramid))
    if isinstance(tiling, Pyramid):
        extra = crops(images.objects, tiling, symmetry, extra_cells, random)
    else:
        usual = np.sqrt(np.quantile(cells, 0.75))
        extra = collages(images.objects, tiling, symmetry, extra_cells, usual, random)
    return TrainingSet(images, tiling, tiles, extra, symmetry)


def choose_tiles(
    known: Sequence[ImageLabels],
    tiling: Tiling,
    most_cells: int,
    random: np.random.Generator,
    first: int = 0,
) -> list[tuple[int, Tile]]:
    """All tiles, or as many as the budget allows, favouring those with objects of rare classes.

    Those of the `first` images come before any others.
    """
    counts = np.bincount(np.concatenate([labels.objects.class_id for labels in known]))
    tiles, values = [], []
    for image, (objects, _, ignore, _) in enumerate(known):
        centres, worth = boxes.centres(objects.xyxy), 1 / counts[objects.class_id]
        for tile in tiling.tiles(objects.size):
            value, window = worth[tile.owns(centres)].sum(), boxes.as_boxes(tile.window)
            if value or boxes.intersections(window, ignore).max(initial=0) < boxes.areas(window)[0]:
                tiles.append((image, tile))
                values.append(value)
    cells, empty = np.array([np.prod(tile.size) for _, tile in tiles]), np.equal(values, 0)
    ranks = random.exponential(size=len(tiles)) / np.where(empty, 1, values)
    order = np.lexsort((ranks, np.array([image >= first for image, _ in tiles])))
    kept = np.zeros(len(tiles), bool)
    # Empty tiles may take as many cells as those with objects, and a quarter of the budget.
    for_empty = min(max(cells[~empty].sum(), most_cells // 20), most_cells // 4, cells[empty].sum())
    for kind, allowed in (empty, for_empty), (~empty, most_cells - for_empty):
        queue = order[kind[order]]
        kept[queue[np.cumsum(cells[queue]) - cells[queue] < allowed]] = True
    return [tile for tile, keep in zip(tiles, kept, strict=True) if keep]
