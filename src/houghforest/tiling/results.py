"""What each stage hands to the next about one tile.

Boxes are in cells. Classes are counted from 0, over those that had training objects; where the
background is among them it comes first and shifts the others up by one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import Crop, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid, cell_centres


def encode(points: Floats, xyxy: Floats) -> Floats:
    """Box vectors: the offset to the centre in half sides, and the logarithms of the sides."""
    sides = boxes.sides(xyxy)
    return np.hstack([(boxes.centres(xyxy) - points) / np.maximum(sides, 1) * 2, np.log(sides)])


def decode(points: Floats, vectors: Floats) -> Floats:
    """The boxes that `vectors` stand for, seen from `points`."""
    sides = np.exp(vectors[..., 2:].clip(-8, 8))
    return boxes.from_centres(points + vectors[..., :2] * np.maximum(sides, 1) / 2, sides)


class Votes(NamedTuple):
    """The votes of a grid's cells, row after row.

    Attributes:
        shares: `(cells, 1 + classes)` probabilities, the background's first.
        vectors: `(cells, 4)` the box vector, if the cell is on an object.
    """

    shares: Floats
    vectors: Floats

    @property
    def presence(self) -> Floats:
        """The probability that each cell lies on an object."""
        return 1 - self.shares[:, 0]

    def xyxy(self, size: tuple[int, int]) -> Floats:
        """The box that each cell of a grid with these columns and rows votes for."""
        return decode(cell_centres(size), self.vectors)

    def keep_to(self, valid: Bools) -> None:
        """Make every cell without data vote for the background."""
        self.shares[~valid.ravel()] = np.arange(self.shares.shape[1]) == 0


class Candidates(NamedTuple):
    """Scored boxes, before suppression.

    Attributes:
        votes: Those that led to them, if any did.
        masks: In pixels of the image, if a stage has drawn them.
    """

    xyxy: Floats
    class_id: Ints
    score: Floats
    votes: Votes | None = None
    masks: Sequence[Crop] | None = None

    def only(self, kept: Ints) -> "Candidates":
        masks = self.masks and [self.masks[i] for i in kept]
        return Candidates(self.xyxy[kept], self.class_id[kept], self.score[kept], self.votes, masks)


class TileResult(NamedTuple):
    """One tile of an image, its features, and what was found in it."""

    tile: Tile
    grid: Grid
    candidates: Candidates

    @property
    def votes(self) -> Votes:
        """For the stages that only follow a Hough forest."""
        assert self.candidates.votes
        return self.candidates.votes
