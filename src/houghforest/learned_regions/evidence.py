"""What the tokens and their votes say of regions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from houghforest.data import boxes
from houghforest.data.arrays import Bools, Floats, normalised
from houghforest.learned_regions.windows import groups
from houghforest.masks.outliner import best_tiles
from houghforest.tiling.results import TileResult
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import cell_centres

POINTS, RIM = 20, 2
"""A region is sampled at this many points a side, of which that many lie outside each edge."""

REACH = POINTS / (POINTS - 2 * RIM)
LEADING = 32
"""Tokens are compared by their first principal components."""


class Cells(NamedTuple):
    """What is kept of a tile, with a row for each cell.

    Attributes:
        presence: The chance that it lies on an object.
        votes: The box in the image that it voted for.
        leading: The start of its token, with a length of 1.
        classes: The class probe's scores; before there is a probe, the whole token and a 1.
    """

    tile: Tile
    presence: Floats
    votes: Floats
    leading: Floats
    classes: Floats

    @classmethod
    def of(cls, result: TileResult, probe: Floats | None = None) -> "Cells":
        tile, grid, _ = result
        tokens = grid.features.reshape(grid.valid.size, -1)
        whole = np.c_[normalised(tokens), np.ones(len(tokens), np.float32)]
        votes = tile.to_image(result.votes.xyxy(grid.size)).astype(np.float32)
        halves = normalised(tokens[:, :LEADING]), whole if probe is None else whole @ probe
        return cls(tile, result.votes.presence, votes, *(x.astype(np.float16) for x in halves))

    def voters(self, least: float) -> Floats:
        """`x, y`, the presence and the vote of the cells in the core that reach a presence."""
        centres = self.tile.to_image(cell_centres(self.tile.size))
        rows = np.c_[centres, self.presence, self.votes]
        return rows[self.tile.owns(centres) & (self.presence >= least)]


def read(
    tiles: Sequence[Cells], xyxy: Floats, masks: Bools
) -> tuple[dict[str, Floats], Floats, Floats]:
    """Cues; the presence along each edge; and the mean of `classes`, for sampled masks."""
    rings = scipy.ndimage.maximum_filter(masks, (1, 2 * RIM + 1, 2 * RIM + 1)) & ~masks
    presence, agreement = np.zeros((2, *masks.shape), np.float32)
    inner, outer = np.zeros((2, len(xyxy), tiles[0].leading.shape[1]), np.float32)
    classes = np.zeros((len(xyxy), tiles[0].classes.shape[1]), np.float32)
    offsets = ((np.arange(POINTS) + 0.5) / POINTS - 0.5) * REACH
    for number, own in groups(best_tiles([cells.tile for cells in tiles], xyxy)).items():
        cells = tiles[number]
        box, last = cells.tile.to_cells(xyxy[own]), np.subtract(cells.tile.size, 1)[:, None]
        points = boxes.centres(box)[..., None] + boxes.sides(box)[..., None] * offsets
        x, y = points.astype(int).clip(0, last).swapaxes(0, 1)
        places = y[:, :, None] * cells.tile.size[0] + x[:, None]
        used, columns = np.unique(places, return_inverse=True)
        presence[own] = cells.presence[places]
        overlap = boxes.iou(xyxy[own].astype(np.float32), cells.votes[used])
        agreement[own] = overlap[np.arange(len(own))[:, None, None], columns] * presence[own]
        inside, around = (_averaging(x[own], columns, len(used)) for x in (masks, rings))
        leading = cells.leading[used].astype(np.float32)
        inner[own], outer[own] = inside @ leading, around @ leading
        classes[own] = inside @ cells.classes[used].astype(np.float32)
    cues = {
        "presence": _mean(presence, masks),
        "least presence": _mean(np.minimum(presence, 0.3), masks),
        "presence around": _mean(presence, rings),
        "votes": _mean(agreement, masks) / (_mean(presence, masks) + 0.01),
        "votes around": _mean(agreement, rings),
        "alike": np.linalg.norm(inner, axis=1),
        "like around": (normalised(inner) * normalised(outer)).sum(1),
    }
    edges = [_mean(presence[side], masks[side]) for side in strips(3)]
    return cues, np.stack(edges, 1), classes


def strips(width: int) -> list[tuple[slice, ...]]:
    """Of sampled masks, the points along the left, top, right and bottom edge."""
    first, last = slice(RIM, RIM + width), slice(-RIM - width, -RIM)
    return [np.s_[:, :, first], np.s_[:, first], np.s_[:, :, last], np.s_[:, last]]


def _averaging(masks: Bools, columns: Floats, count: int) -> "scipy.sparse.csr_array":
    rows = np.nonzero(masks)[0]
    shares = (1 / np.bincount(rows)[rows]).astype(np.float32)
    return scipy.sparse.coo_array((shares, (rows, columns[masks])), (len(masks), count)).tocsr()


def _mean(values: Floats, masks: Bools) -> Floats:
    return (values * masks).sum((1, 2)) / masks.sum((1, 2)).clip(1)
