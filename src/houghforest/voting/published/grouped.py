"""The second published forest: a group of patches votes, through its histograms of leaves.

A tree here reads a team of four first-stage trees, which share its fold. Neither it nor they have
seen that fold, so its out-of-fold votes are honest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from houghforest.data.arrays import Array, Ints, expect
from houghforest.errors import InputError
from houghforest.forest import Forest, Growth
from houghforest.forest.histograms import BLANK, NO_LEAF, TEAM, LeafHistograms, cut, pack
from houghforest.storage.schema import stored
from houghforest.tiling.views import cell_centres
from houghforest.training.folds import FOLDS
from houghforest.voting.leaves import ABSENT, judged_by
from houghforest.voting.published.codebook import Codebook, Voters
from houghforest.voting.published.independent import (
    ForestData,
    Independent,
    LeafMap,
    joined,
    mistakes,
)
from houghforest.voting.published.space import Shapes

GROWTH = Growth(depth=24, leaf=20, tests=32, trial=512, first_heat=64)
SAMPLES = 20_000
MOST_WINDOW = 31

SURE_BACKGROUND = 0.25
"""A group casts no vote where the first forest sees less than this chance of an object."""

SPREAD = 1.6
"""A histogram forgets where its leaves lay, so its votes are less sharp than a patch's."""


@stored("window depth oblique")
@dataclass(frozen=True)
class Grouping:
    """How leaves are grouped.

    Attributes:
        window: The cells along the side of a group.
        depth: Where the first trees are cut. Deeper leaves are too rare to count.
        oblique: Whether a test weighs a leaf of each tree, or reads one tree alone.
    """

    window: int
    depth: int
    oblique: bool = True

    def __post_init__(self) -> None:
        if self.window not in range(1, MOST_WINDOW + 1, 2):
            raise InputError(
                f"window is {self.window}, but it must be odd, from 1 to {MOST_WINDOW}"
            )

    @property
    def stride(self) -> int:
        """Wide windows mostly overlap their neighbours', so only every second one votes."""
        return 2 if self.window > 3 else 1


@stored("grouping merged")
@dataclass(frozen=True, eq=False)
class LeafReader:
    """Reads windows of leaves from a leaf map.

    Attributes:
        merged: For each leaf of the first forest, its number in its tree once that is cut.
    """

    grouping: Grouping
    merged: Ints

    def tests(self, windows: Array) -> LeafHistograms:
        return LeafHistograms.of(windows, int(self.merged.max()) + 1, self.grouping.oblique)

    def windows(self, leaf_map: LeafMap, team: int, cells: Ints) -> Array:
        """`(cells, window ** 2)` words of the leaves that a team gives the cells around."""
        side, (columns, rows) = self.grouping.window, leaf_map.grid.size
        first = team // FOLDS * FOLDS * TEAM + team % FOLDS
        words = pack(self.merged.take(leaf_map.leaves[:, first::FOLDS][:, :TEAM]))
        padded = np.full((rows + side - 1, columns + side - 1), BLANK)
        inner = padded[side // 2 :, side // 2 :][:rows, :columns]
        np.copyto(inner, words.reshape(rows, columns), where=leaf_map.grid.valid)
        windows = sliding_window_view(padded, (side, side))[np.divmod(cells, columns)]
        return windows.reshape(len(cells), side**2)


@stored("reader forest codebook")
@dataclass(frozen=True, eq=False)
class Grouped:
    """A Hough forest on histograms of leaves. Tree `t` reads team `t % teams`."""

    reader: LeafReader
    forest: Forest
    codebook: Codebook

    def check(self, first: Forest, shapes: Shapes, class_count: int) -> None:
        expect(self.reader.merged, np.uint16, first.leaf_count)
        self.forest.check((TEAM, TEAM), range(NO_LEAF + 1))
        self.codebook.check(self.forest.leaf_count, shapes, class_count)
        if len(first.roots) % (FOLDS * TEAM) or len(first.roots) != len(self.forest.roots):
            raise ValueError("the two forests do not fit each other")

    @classmethod
    def train(
        cls,
        data: ForestData,
        first: Independent,
        leaf_maps: Sequence[LeafMap],
        grouping: Grouping,
        random: np.random.Generator,
    ) -> "Grouped":
        """As many trees as `first` has, from its leaf map of each example."""
        reader = LeafReader(grouping, cut(first.forest, grouping.depth))
        randoms = random.spawn(len(first.forest.roots))
        draws = data.cells.draw(SAMPLES, randoms, mistakes(leaf_maps))

        def tests(team: int, cells: list[Ints]) -> LeafHistograms:
            picks = zip(leaf_maps, cells, strict=True)
            windows = [reader.windows(leaf_map, team, own) for leaf_map, own in picks if len(own)]
            return reader.tests(np.concatenate(windows))

        grown = data.cells.grow(draws, randoms, tests, GROWTH, data.workers, len(randoms) // TEAM)
        return cls(reader, *joined(data.codebooks(grown)))

    def voters(self, leaf_map: LeafMap) -> Voters:
        grouping, trees = self.reader.grouping, len(self.forest.roots)
        presence = leaf_map.votes.presence.reshape(leaf_map.grid.valid.shape)
        likely = np.zeros(presence.shape, bool)
        likely[:: grouping.stride, :: grouping.stride] = True
        likely &= leaf_map.grid.valid & (cv2.blur(presence, (3, 3)) > SURE_BACKGROUND)
        cells, teams = np.flatnonzero(likely), trees // TEAM
        leaves, folds = np.full((len(cells), trees), ABSENT, np.int32), leaf_map.folds[cells]
        for team in range(teams):
            if len(asked := judged_by(team, folds)):
                windows = self.reader.windows(leaf_map, team, cells[asked])
                tests, forest = self.reader.tests(windows), self.forest
                forest = forest.only(range(team, trees, teams))
                leaves[asked, team::teams] = forest.leaves(tests, np.arange(len(asked)))
        return Voters(cell_centres(leaf_map.grid.size)[cells], leaves, grouping.stride**2, SPREAD)
