"""The second published forest: a group of patches votes, through its histograms of leaves.

`LeafReader` reads groups as the poster does, and `BlockReader` with their layout.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from houghforest.data.arrays import Array, Ints, expect
from houghforest.errors import InputError
from houghforest.forest import Forest, Growth, Proposals
from houghforest.forest.histograms import BLANK, NO_LEAF, TEAM, LeafHistograms, cut, pack
from houghforest.storage.schema import stored
from houghforest.tiling.views import cell_centres
from houghforest.training.folds import FOLDS
from houghforest.voting.published.blocks import BlockReader
from houghforest.voting.published.codebook import Codebook, Voters
from houghforest.voting.published.independent import (
    ForestData,
    Independent,
    LeafMap,
    joined,
    mistakes,
    unseen,
)
from houghforest.voting.published.space import Shapes

MOST_WINDOW = 31

SURE_BACKGROUND = 0.25
"""A group casts no vote where the first forest sees less than this chance of an object."""

SPREAD = 1.6
"""A histogram forgets where its leaves lay, so its votes are less sharp than a patch's."""


@stored("window depth oblique")
@dataclass(frozen=True)
class Grouping:
    """The settings of the poster's groups.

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

    def reader(self, _: ForestData, first: Forest, *__: object) -> "LeafReader":
        return LeafReader(self, cut(first, self.depth))


@stored("grouping merged")
@dataclass(frozen=True, eq=False)
class LeafReader:
    """Reads windows of leaves from a leaf map.

    A grouped tree reads a team of four first trees, which left out the same fold as it did.

    Attributes:
        merged: For each leaf of the first forest, its number in its tree once that is cut.
    """

    growth: ClassVar[Growth] = Growth(depth=24, leaf=20, tests=32, trial=512, first_heat=64)
    samples: ClassVar[int] = 20_000

    grouping: Grouping
    merged: Ints

    @property
    def stride(self) -> int:
        """Wide windows mostly overlap their neighbours', so only every second one votes."""
        return 2 if self.grouping.window > 3 else 1

    def check(self, first: Forest, second: Forest) -> None:
        expect(self.merged, np.uint16, first.leaf_count)
        second.check((TEAM, TEAM), range(NO_LEAF + 1))

    def facts(self) -> dict[str, Any]:
        return asdict(self.grouping)

    def teams(self, trees: int) -> int:
        return trees // TEAM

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


LearnReader = Callable[
    [ForestData, Forest, Sequence[LeafMap], np.random.Generator], LeafReader | BlockReader
]


@stored("reader forest codebook")
@dataclass(frozen=True, eq=False)
class Grouped:
    """A Hough forest on histograms of leaves. Tree `t` reads team `t % teams`."""

    reader: LeafReader | BlockReader
    forest: Forest
    codebook: Codebook

    def check(self, first: Forest, shapes: Shapes, class_count: int) -> None:
        self.reader.check(first, self.forest)
        self.codebook.check(self.forest.leaf_count, shapes, class_count)
        if len(first.roots) % (FOLDS * TEAM) or len(first.roots) != len(self.forest.roots):
            raise ValueError("the two forests do not fit each other")

    @classmethod
    def train(
        cls,
        data: ForestData,
        first: Independent,
        leaf_maps: Sequence[LeafMap],
        learn_reader: LearnReader,
        random: np.random.Generator,
    ) -> "Grouped":
        """As many trees as `first` has, from its leaf map of each example."""
        reader = learn_reader(data, first.forest, leaf_maps, random)
        randoms = random.spawn(len(first.forest.roots))
        draws = data.cells.draw(reader.samples, randoms, mistakes(leaf_maps))

        def tests(team: int, cells: list[Ints]) -> Proposals:
            picks = zip(leaf_maps, cells, strict=True)
            windows = [reader.windows(leaf_map, team, own) for leaf_map, own in picks if len(own)]
            return reader.tests(np.concatenate(windows))

        teams = len(randoms) // TEAM  # With any reader: few trees' samples are held at a time.
        grown = data.cells.grow(draws, randoms, tests, reader.growth, data.workers, teams)
        return cls(reader, *joined(data.codebooks(grown)))

    def voters(self, leaf_map: LeafMap) -> Voters:
        reader, trees = self.reader, len(self.forest.roots)
        presence = leaf_map.votes.presence.reshape(leaf_map.grid.valid.shape)
        likely = np.zeros(presence.shape, bool)
        likely[:: reader.stride, :: reader.stride] = True
        likely &= leaf_map.grid.valid & (cv2.blur(presence, (3, 3)) > SURE_BACKGROUND)
        cells, teams = np.flatnonzero(likely), reader.teams(trees)
        leaves = np.empty((len(cells), trees), np.int32)
        for team in range(teams if len(cells) else 0):
            tests = reader.tests(reader.windows(leaf_map, team, cells))
            forest = self.forest.only(range(team, trees, teams))
            leaves[:, team::teams] = forest.leaves(tests, np.arange(len(cells)))
        points = cell_centres(leaf_map.grid.size)[cells]
        return Voters(points, unseen(leaves, leaf_map.folds[cells]), reader.stride**2, SPREAD)
