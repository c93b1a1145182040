"""The first published forest: every patch votes by itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.features.classic import CELL_STEP, PATCH_SIDE
from houghforest.features.views import Grid, cell_centres
from houghforest.forest import Directions, Forest, Growth, Proposals, Targets, grow
from houghforest.forest.differences import PixelDifferences
from houghforest.runtime import Workers
from houghforest.voting.candidates import Ballot
from houghforest.voting.codebook import ABSENT, Codebook, Voters
from houghforest.voting.examples import FOLDS, NO_FOLD, Cells, Example, pooled
from houghforest.voting.space import Shapes
from houghforest.voting.stage import GROWTH

ROUNDS = 2
"""Each round of trees draws its background where the earlier ones were most mistaken."""

EASY_BACKGROUND, HARDNESS = 0.005, 3
"""Background is drawn in proportion to the first plus the belief in it to the second's power."""

SURE_BACKGROUND = 0.25
"""A cell with a lower probability of lying on an object casts no vote."""

SPREAD = 1.0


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

    def check(self, forest: Forest, width: int) -> None:
        PixelDifferences.check(forest, PATCH_SIDE, width)


@dataclass(frozen=True)
class Tokens:
    """Asks about directions in each cell's learned features."""

    growth: ClassVar[Growth] = GROWTH
    samples: int = 6000

    def tests(self, grids: Sequence[Grid], cells: Sequence[Ints]) -> Proposals:
        tables = (grid.features.reshape(grid.valid.size, -1) for grid in grids)
        return Directions(np.concatenate([x[own] for x, own in zip(tables, cells, strict=True)]))

    def check(self, forest: Forest, width: int) -> None:
        forest.check((0, width), range(0))


class Course(NamedTuple):
    """What both forests are trained on."""

    examples: Sequence[Example]
    cells: Cells
    shapes: Shapes
    workers: Workers

    @classmethod
    def of(cls, examples: Sequence[Example], class_count: int, workers: Workers) -> "Course":
        cells, shapes = Cells.of(examples, class_count), Shapes.learn(examples, class_count)
        return cls(examples, cells, shapes, workers)

    def tree(
        self,
        tests: Proposals,
        samples: Ints,
        cells: Ints,
        growth: Growth,
        random: np.random.Generator,
    ) -> tuple[Forest, Codebook]:
        """One tree on some `samples` of a family, whose samples are `cells`."""
        targets = Targets.of(self.cells.classes[cells], self.cells.vectors[cells])
        tree = grow(tests, targets, samples, growth, random)
        leaves = tree.leaves(tests, samples)[:, 0]
        return tree, Codebook.of(self.cells, cells[samples], leaves, tree.leaf_count, self.shapes)


def joined(trees: Sequence[tuple[Forest, Codebook]]) -> tuple[Forest, Codebook]:
    forests, books = zip(*trees, strict=True)
    return Forest.join(forests), Codebook.join(books)


def mistakes(ballots: Sequence[Ballot]) -> Floats:
    """How often to draw each cell of the background, given its out-of-fold ballot."""
    return EASY_BACKGROUND + np.concatenate([ballot.presence for ballot in ballots]) ** HARDNESS


class Poll(NamedTuple):
    """A grid after the first forest.

    Attributes:
        leaves: `(cells, trees)`.
        folds: `(cells,)` only the trees that did not see a cell's fold speak for it.
        ballot: Those trees' mean.
    """

    grid: Grid
    leaves: Ints
    folds: Ints
    ballot: Ballot

    @classmethod
    def of(cls, grid: Grid, leaves: Ints, folds: Ints | None, book: Codebook) -> "Poll":
        folds = np.full(len(leaves), NO_FOLD) if folds is None else folds.ravel()
        ballot = book.ballot(_unseen(leaves, folds))
        ballot.keep_to(grid.valid)
        return cls(grid, leaves, folds, ballot)

    def voters(self) -> Voters:
        cells = np.flatnonzero(self.ballot.presence > SURE_BACKGROUND)
        leaves = _unseen(self.leaves[cells], self.folds[cells])
        return Voters(cell_centres(self.grid.size)[cells], leaves, 1, SPREAD)


def _unseen(leaves: Ints, folds: Ints) -> Ints:
    if (folds == NO_FOLD).all():
        return leaves
    speaks = (np.arange(leaves.shape[1]) % FOLDS == folds[:, None]) | (folds[:, None] == NO_FOLD)
    return np.where(speaks, leaves, np.int32(ABSENT))


@dataclass(frozen=True, eq=False)
class Independent:
    """A Hough forest on the features. Tree `t` has not seen fold `t % FOLDS`."""

    questions: Patches | Tokens
    forest: Forest
    codebook: Codebook

    def check(self, width: int, shapes: Shapes, class_count: int) -> None:
        self.questions.check(self.forest, width)
        self.codebook.check(self.forest.leaf_count, shapes, class_count)

    @classmethod
    def train(
        cls, course: Course, questions: Patches | Tokens, trees: int, random: np.random.Generator
    ) -> tuple["Independent", list[Poll]]:
        """The forest, and its out-of-fold poll of each example."""
        grown: list[tuple[Forest, Codebook]] = []
        polls: list[Poll] = []
        for _ in range(ROUNDS):
            interest = mistakes([poll.ballot for poll in polls]) if polls else 1.0
            grown += _grow(course, questions, interest, random.spawn(trees // ROUNDS))
            stage = cls(questions, *joined(grown))
            polls = stage._poll_again(course, polls)
        return stage, polls

    def poll(self, grid: Grid) -> Poll:
        return Poll.of(grid, self._leaves(grid), None, self.codebook)

    def _poll_again(self, course: Course, before: Sequence[Poll]) -> list[Poll]:
        """Only the trees that were grown since `before` need asking."""

        def poll(index: int) -> Poll:
            grid, labels = course.examples[index]
            known = before[index].leaves if before else np.empty((grid.valid.size, 0), np.int32)
            leaves = np.hstack([known, self._leaves(grid, first=known.shape[1])])
            return Poll.of(grid, leaves, labels.folds, self.codebook)

        return course.workers.map(poll, range(len(course.examples)))

    def _leaves(self, grid: Grid, first: int = 0) -> Ints:
        cells, forest = np.arange(grid.valid.size), self.forest
        forest = forest.only(range(first, len(forest.roots)))
        return forest.leaves(self.questions.tests([grid], [cells]), cells)


def _grow(
    course: Course,
    questions: Patches | Tokens,
    interest: Floats | float,
    randoms: Sequence[np.random.Generator],
) -> list[tuple[Forest, Codebook]]:
    used, draws = pooled(course.cells.draw(questions.samples, randoms, interest))
    tests = questions.tests([x.grid for x in course.examples], course.cells.by_example(used))

    def grow_one(tree: int) -> tuple[Forest, Codebook]:
        return course.tree(tests, draws[tree], used, questions.growth, randoms[tree])

    return course.workers.map(grow_one, range(len(randoms)), "Growing trees")
