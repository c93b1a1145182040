"""The first published forest: every patch votes by itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.features.classic import CELL_STEP, PATCH_SIDE
from houghforest.forest import Directions, Forest, Growth, Proposals
from houghforest.forest.differences import PixelDifferences
from houghforest.runtime import Workers
from houghforest.stages import Widths
from houghforest.storage.schema import stored
from houghforest.tiling.results import Votes
from houghforest.tiling.views import Grid, cell_centres
from houghforest.training.folds import FOLDS, NO_FOLD
from houghforest.training.labels import Example
from houghforest.voting.cells import Cells, Tree
from houghforest.voting.hough_forest import GROWTH
from houghforest.voting.leaves import ABSENT, mean_votes
from houghforest.voting.published.codebook import Codebook, Voters
from houghforest.voting.published.space import Shapes

ROUNDS = 2
"""Each round of trees draws its background where the earlier ones were most mistaken."""

EASY_BACKGROUND, HARDNESS = 0.005, 3
"""Background is drawn in proportion to the first plus the belief in it to the second's power."""

SURE_BACKGROUND = 0.25
"""A cell with a lower probability of lying on an object casts no vote."""

SPREAD = 1.0


@stored("samples", "pixel differences")
@dataclass(frozen=True)
class Patches:
    """Asks about pixel differences in the classic channels."""

    growth: ClassVar[Growth] = Growth(depth=15, leaf=20, tests=128, trial=1024, first_heat=64)
    samples: int = 20_000

    def tests(self, grids: Sequence[Grid], cells: Sequence[Ints]) -> Proposals:
        """The family whose samples are these cells of each grid, in order."""
        corners = [
            CELL_STEP * np.stack(np.divmod(own, grid.size[0])[::-1], axis=1)
            for grid, own in zip(grids, cells, strict=True)
        ]
        return PixelDifferences.of([grid.channels for grid in grids], corners, PATCH_SIDE)

    def check(self, forest: Forest, widths: Widths) -> None:
        PixelDifferences.check(forest, PATCH_SIDE, widths.patches)


@stored("samples", "directions")
@dataclass(frozen=True)
class Tokens:
    """Asks about directions in each cell's learned features."""

    growth: ClassVar[Growth] = GROWTH
    samples: int = 6000

    def tests(self, grids: Sequence[Grid], cells: Sequence[Ints]) -> Proposals:
        tables = (grid.features.reshape(grid.valid.size, -1) for grid in grids)
        return Directions(np.concatenate([x[own] for x, own in zip(tables, cells, strict=True)]))

    def check(self, forest: Forest, widths: Widths) -> None:
        forest.check((0, widths.cells), range(0))


class ForestData(NamedTuple):
    """What both forests are trained on."""

    examples: Sequence[Example]
    cells: Cells
    shapes: Shapes
    workers: Workers

    @classmethod
    def of(cls, examples: Sequence[Example], class_count: int, workers: Workers) -> "ForestData":
        cells, shapes = Cells.of(examples, class_count), Shapes.learn(examples, class_count)
        return cls(examples, cells, shapes, workers)

    def codebooks(self, trees: Sequence[Tree]) -> list[tuple[Forest, Codebook]]:
        return self.workers.map(
            lambda x: (x.forest, Codebook.of(self.cells, x, self.shapes)), trees
        )


def joined(trees: Sequence[tuple[Forest, Codebook]]) -> tuple[Forest, Codebook]:
    forests, books = zip(*trees, strict=True)
    return Forest.join(forests), Codebook.join(books)


def mistakes(leaf_maps: Sequence["LeafMap"]) -> Floats:
    """How often to draw each cell of the background, given its out-of-fold votes."""
    return EASY_BACKGROUND + np.concatenate([x.votes.presence for x in leaf_maps]) ** HARDNESS


class LeafMap(NamedTuple):
    """A grid after the first forest.

    Attributes:
        leaves: `(cells, trees)`.
        folds: `(cells,)` only the trees that did not see a cell's fold speak for it.
        votes: Those trees' mean.
    """

    grid: Grid
    leaves: Ints
    folds: Ints
    votes: Votes

    @classmethod
    def of(cls, grid: Grid, leaves: Ints, folds: Ints | None, book: Codebook) -> "LeafMap":
        folds = np.full(len(leaves), NO_FOLD) if folds is None else folds.ravel()
        votes = mean_votes(book.means, unseen(leaves, folds))
        votes.keep_to(grid.valid)
        return cls(grid, leaves, folds, votes)

    def voters(self) -> Voters:
        cells = np.flatnonzero(self.votes.presence > SURE_BACKGROUND)
        leaves = unseen(self.leaves[cells], self.folds[cells])
        return Voters(cell_centres(self.grid.size)[cells], leaves, 1, SPREAD)


def unseen(leaves: Ints, folds: Ints) -> Ints:
    """`ABSENT` in place of the leaves of those trees that have seen a row's fold."""
    if (folds == NO_FOLD).all():
        return leaves
    speaks = (np.arange(leaves.shape[1]) % FOLDS == folds[:, None]) | (folds[:, None] == NO_FOLD)
    return np.where(speaks, leaves, np.int32(ABSENT))


@stored("tests forest codebook")
@dataclass(frozen=True, eq=False)
class Independent:
    """A Hough forest on the features. Tree `t` has not seen fold `t % FOLDS`."""

    questions: Patches | Tokens
    forest: Forest
    codebook: Codebook

    def check(self, widths: Widths, shapes: Shapes, class_count: int) -> None:
        self.questions.check(self.forest, widths)
        self.codebook.check(self.forest.leaf_count, shapes, class_count)

    @classmethod
    def train(
        cls, data: ForestData, questions: Patches | Tokens, trees: int, random: np.random.Generator
    ) -> tuple["Independent", list[LeafMap]]:
        """The forest, and its out-of-fold leaf map of each example."""
        grown: list[tuple[Forest, Codebook]] = []
        leaf_maps: list[LeafMap] = []

        def tests(_: int, cells: list[Ints]) -> Proposals:
            return questions.tests([example.grid for example in data.examples], cells)

        for _ in range(ROUNDS):
            randoms, interest = random.spawn(trees // ROUNDS), mistakes(leaf_maps) if grown else 1
            draws = data.cells.draw(questions.samples, randoms, interest)
            trees_now = data.cells.grow(draws, randoms, tests, questions.growth, data.workers)
            grown += data.codebooks(trees_now)
            forest = cls(questions, *joined(grown))
            leaf_maps = forest._with_new_trees(data, leaf_maps)
        return forest, leaf_maps

    def leaf_map(self, grid: Grid) -> LeafMap:
        return LeafMap.of(grid, self._leaves(grid), None, self.codebook)

    def _with_new_trees(self, data: ForestData, before: Sequence[LeafMap]) -> list[LeafMap]:
        """Only the trees that were grown since `before` need asking."""

        def leaf_map(index: int) -> LeafMap:
            grid, labels = data.examples[index]
            known = before[index].leaves if before else np.empty((grid.valid.size, 0), np.int32)
            leaves = np.hstack([known, self._leaves(grid, first=known.shape[1])])
            return LeafMap.of(grid, leaves, labels.folds, self.codebook)

        return data.workers.map(leaf_map, range(len(data.examples)))

    def _leaves(self, grid: Grid, first: int = 0) -> Ints:
        cells, forest = np.arange(grid.valid.size), self.forest
        forest = forest.only(range(first, len(forest.roots)))
        return forest.leaves(self.questions.tests([grid], [cells]), cells)
