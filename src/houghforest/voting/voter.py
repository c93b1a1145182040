"""The default voter: two forests, the second of which sees how a cell's neighbours voted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.features.projection import Projection
from houghforest.features.views import Grid, cell_centres
from houghforest.runtime import Workers
from houghforest.voting.examples import Cells, Example, decode
from houghforest.voting.maxima import SAME, distinct, peaks
from houghforest.voting.stage import Ballot, Stage

NEAR_PARTS, PART_RADII = 8, (1, 2)
VOTE_RADII = 1, 2, 4
VOTE_ORIGIN, VOTE_SCALE = np.array([[0, 0, 0, 1.3, 1.3], [3, 4, 4, 2, 2]], np.float32)
"""Bring a presence and a box vector to variances near 1, with sizes counted from four cells."""

EASY_BACKGROUND = 0.2
"""The second stage draws background in proportion to this plus the first stage's belief in it."""

GROUPED_WEIGHT = 0.75
"""The second stage's exponent in the fusion; the first has the rest."""

LEAST_PRESENCE = 0.03
LEAST_SUPPORT = 0.02
AREA_POWER = 0.85
"""A peak's height is divided by this power of its area, since a larger object has more voters."""


class Hypotheses(NamedTuple):
    """Boxes that the votes agree on, whatever their class, and how much support each has."""

    xyxy: Floats
    support: Floats
    ballot: Ballot


@dataclass(frozen=True, eq=False)
class Voter:
    """Finds hypotheses in a grid."""

    parts: Projection
    first: Stage
    second: Stage

    def check(self, width: int, class_count: int) -> None:
        blank = Grid(np.zeros((1, 1, width), np.float32), np.zeros((1, 1, 1)), np.ones((1, 1)))
        rows = _first_rows(blank, self.parts)
        self.first.check(rows.shape[1], class_count)
        self.second.check(_second_rows(blank, rows, self.first.cast(rows)).shape[1], class_count)

    @classmethod
    def train(
        cls,
        examples: Sequence[Example],
        parts: Projection,
        class_count: int,
        trees: int,
        workers: Workers,
        random: np.random.Generator,
    ) -> tuple["Voter", list[Hypotheses]]:
        """The voter, and its out-of-fold hypotheses for each example."""
        cells, numbers = Cells.of(examples, class_count), range(len(examples))

        def first_rows(i: int) -> Floats:
            return _first_rows(examples[i].grid, parts)

        def second_rows(i: int) -> Floats:
            return _second_rows(examples[i].grid, first_rows(i), ballots[i])

        def propose(i: int) -> Hypotheses:
            grid, labels = examples[i]
            return _hypotheses(grid, ballots[i], second.cast(second_rows(i), labels.folds))

        first = Stage.train(cells, first_rows, class_count, trees, 1.0, workers, random)
        ballots = workers.map(lambda i: first.cast(first_rows(i), examples[i][1].folds), numbers)
        interest = EASY_BACKGROUND + np.concatenate([ballot.presence for ballot in ballots])
        second = Stage.train(cells, second_rows, class_count, trees, interest, workers, random)
        return cls(parts, first, second), workers.map(propose, numbers, "Voting")

    def __call__(self, grid: Grid) -> Hypotheses:
        ballot, rows = self._first_pass(grid)
        return _hypotheses(grid, ballot, self.second.cast(rows))

    def sources(self, grid: Grid, cells: Ints) -> tuple[Ints, Floats]:
        """The training objects behind some cells' votes, `(cells, k)`, and the share of each."""
        leaves = self.second.leaves(self._first_pass(grid)[1], cells)
        sources = self.second.sources[leaves]
        shares = (1 - self.second.shares[leaves, :1]) * (sources >= 0)
        shares /= shares.sum((1, 2), keepdims=True) + 1e-9
        shape = len(cells), leaves.shape[1] * sources.shape[2]
        return sources.reshape(shape), shares.reshape(shape)

    def _first_pass(self, grid: Grid) -> tuple[Ballot, Floats]:
        rows = _first_rows(grid, self.parts)
        ballot = self.first.cast(rows)
        return ballot, _second_rows(grid, rows, ballot)


def _first_rows(grid: Grid, parts: Projection) -> Floats:
    nearby = _around(2 * parts(grid.features)[..., :NEAR_PARTS], PART_RADII)
    return np.dstack([grid.features, *nearby]).reshape(grid.valid.size, -1)


def _second_rows(grid: Grid, rows: Floats, ballot: Ballot) -> Floats:
    vote = np.hstack([np.ones((len(rows), 1), np.float32), ballot.vectors])
    vote = (vote - VOTE_ORIGIN) * VOTE_SCALE
    vote = (vote * ballot.presence[:, None]).reshape(*grid.valid.shape, -1)
    groups = rows.reshape(*grid.valid.shape, -1), vote, *_around(vote, VOTE_RADII)
    return np.dstack(groups).reshape(len(rows), -1)


def _around(channels: Floats, radii: Sequence[int]) -> list[Floats]:
    """The channels pooled at each radius to the left and right of a cell, above and below it."""
    rows, columns, _ = channels.shape
    pooled = []
    for r in radii:
        blurred = cv2.blur(channels, (r | 1, r | 1), borderType=cv2.BORDER_CONSTANT)
        padded = np.zeros((rows + 2 * r, columns + 2 * r, channels.shape[2]), np.float32)
        padded[r:-r, r:-r] = blurred
        corners = (r, 0), (r, 2 * r), (0, r), (2 * r, r)
        pooled += [padded[y : y + rows, x : x + columns] for y, x in corners]
    return pooled


def _hypotheses(grid: Grid, first: Ballot, second: Ballot) -> Hypotheses:
    shares = second.shares**GROUPED_WEIGHT * (first.shares + 0.01) ** (1 - GROUPED_WEIGHT)
    shares[:, 0] += np.where(grid.valid.ravel(), 1e-9, 1e9)
    ballot = Ballot(shares / shares.sum(1, keepdims=True), second.vectors)
    voters = np.flatnonzero(ballot.presence > LEAST_PRESENCE)
    votes = decode(cell_centres(grid.size)[voters], ballot.vectors[voters])
    xyxy, height = peaks(votes, ballot.presence[voters] ** 2)
    support = height / np.maximum(boxes.areas(xyxy), 1.5) ** AREA_POWER
    kept = distinct(xyxy, support * (support > LEAST_SUPPORT), SAME)
    return Hypotheses(xyxy[kept], support[kept], ballot)
