"""What each stage of a finder hands to the next."""

from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Bools, Floats, Ints


class Ballot(NamedTuple):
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

    def keep_to(self, valid: Bools) -> None:
        """Make every cell without data vote for the background."""
        self.shares[~valid.ravel()] = np.arange(self.shares.shape[1]) == 0


class Candidates(NamedTuple):
    """Scored boxes in one grid, before suppression, with the votes that led to them."""

    xyxy: Floats
    class_id: Ints
    score: Floats
    ballot: Ballot

    def only(self, kept: Ints) -> "Candidates":
        return Candidates(self.xyxy[kept], self.class_id[kept], self.score[kept], self.ballot)
