"""The default voter: a forest that sees each cell and the parts that its neighbours show."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.features.projection import Projection
from houghforest.features.views import Grid, cell_centres
from houghforest.runtime import Workers
from houghforest.voting.candidates import Ballot, Candidates
from houghforest.voting.examples import Cells, Example, decode
from houghforest.voting.maxima import SAME, distinct, peaks
from houghforest.voting.parts import learn_parts
from houghforest.voting.space import smooth
from houghforest.voting.stage import Stage

PART_RADII = 1, 2
LEAST_PRESENCE = 0.03
LEAST_SUPPORT = 0.02
AREA_POWER = 0.85
"""A peak's height is divided by this power of its area, since a larger object has more voters."""

SHRINK = 0.6
"""Averaging pulls votes towards the usual size, which merges small neighbours. So the votes are
searched a second time, shrunk by this factor towards their voters..."""

SHRUNK_PRESENCE, SHRUNK_OVERLAP, SHRUNK_SUPPORT = 0.2, 0.5, 0.3
"""...among surer cells, more sparsely, and for a share of the support."""

BINS_PER_CELL, SMOOTHING = 4, 2.0


@dataclass(frozen=True, eq=False)
class Voter:
    """Finds the boxes that the votes agree on. It leaves naming their class to the rescorer."""

    parts: Projection
    stage: Stage

    def check(self, width: int, class_count: int) -> None:
        self.stage.check(_rows(Grid.blank(width), self.parts).shape[1], class_count)

    @classmethod
    def train(
        cls,
        examples: Sequence[Example],
        class_count: int,
        trees: int,
        workers: Workers,
        random: np.random.Generator,
    ) -> tuple["Voter", list[Candidates]]:
        """The voter, and its out-of-fold maxima for each example."""
        parts = learn_parts(examples)

        def rows_of(example: int) -> Floats:
            return _rows(examples[example].grid, parts)

        def propose(example: int) -> Candidates:
            grid, labels = examples[example]
            return maxima_of(grid, stage.cast(rows_of(example), labels.folds))

        cells = Cells.of(examples, class_count)
        stage = Stage.train(cells, rows_of, class_count, trees, workers, random)
        return cls(parts, stage), workers.map(propose, range(len(examples)), "Voting")

    def __call__(self, grid: Grid) -> Candidates:
        return maxima_of(grid, self.stage.cast(_rows(grid, self.parts)))

    def space(self, grid: Grid) -> Floats:
        """`(classes, rows, columns)` at some bins a cell: each vote piled on its box's centre."""
        ballot = self.stage.cast(_rows(grid, self.parts))
        ballot.keep_to(grid.valid)
        voted = decode(cell_centres(grid.size), ballot.vectors)
        weights = ballot.shares[:, 1:].T * ballot.presence / np.maximum(boxes.areas(voted), 1)
        edges = [np.linspace(0, cells, cells * BINS_PER_CELL + 1) for cells in grid.size[::-1]]
        x, y = boxes.centres(voted).T
        piles = [np.histogram2d(y, x, edges, weights=own)[0] for own in weights]
        return smooth(np.array(piles, np.float32), SMOOTHING)

    def sources(self, grid: Grid, cells: Ints) -> tuple[Ints, Floats]:
        """The training objects behind some cells' votes, `(cells, k)`, and the share of each."""
        leaves = self.stage.leaves(_rows(grid, self.parts), cells)
        sources = self.stage.sources[leaves]
        shares = (1 - self.stage.shares[leaves, :1]) * (sources >= 0)
        shares /= shares.sum((1, 2), keepdims=True) + 1e-9
        shape = len(cells), leaves.shape[1] * sources.shape[2]
        return sources.reshape(shape), shares.reshape(shape)


def _rows(grid: Grid, parts: Projection) -> Floats:
    nearby = _around(2 * parts(grid.features), PART_RADII)
    return np.dstack([grid.features, *nearby]).reshape(grid.valid.size, -1)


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


def maxima_of(grid: Grid, ballot: Ballot) -> Candidates:
    """The boxes that the votes agree on, scored by their support."""
    ballot.keep_to(grid.valid)
    plain, plain_support = _peaks(grid, ballot, 1, LEAST_PRESENCE, SAME)
    shrunk, shrunk_support = _peaks(grid, ballot, SHRINK, SHRUNK_PRESENCE, SHRUNK_OVERLAP)
    xyxy = np.concatenate([plain, shrunk])
    support = np.concatenate([plain_support, SHRUNK_SUPPORT * shrunk_support])
    kept = distinct(xyxy, support * (support > LEAST_SUPPORT), SAME)
    return Candidates(xyxy[kept], np.zeros(len(kept), int), support[kept], ballot)


def _peaks(
    grid: Grid, ballot: Ballot, zoom: float, presence: float, overlap: float
) -> tuple[Floats, Floats]:
    """The distinct peaks and their support, with each vote scaled about its voter by `zoom`."""
    voters = np.flatnonzero(ballot.presence > presence)
    points = cell_centres(grid.size)[voters]
    votes = decode(np.zeros(2), ballot.vectors[voters]) * zoom + np.tile(points, 2)
    xyxy, height = peaks(votes, ballot.presence[voters] ** 2)
    support = height / np.maximum(boxes.areas(xyxy), 1.5) ** AREA_POWER
    kept = distinct(xyxy, support, overlap)
    return xyxy[kept], support[kept]
