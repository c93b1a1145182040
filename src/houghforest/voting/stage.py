"""A Hough forest on feature vectors: every cell casts one vote, for a class and a whole box."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from houghforest.data.arrays import Floats, Ints, expect
from houghforest.forest import Directions, Forest, Growth, Targets, grow
from houghforest.runtime import Workers
from houghforest.voting.candidates import Ballot
from houghforest.voting.examples import FOLDS, NO_FOLD, Cells, pooled

GROWTH = Growth(depth=14, leaf=10, tests=1)
SAMPLES = 4000
"""Cells of objects that one tree learns from, and as many of the background."""

BACKGROUND_WEIGHT = 2.0
"""A background sample counts this many times in a leaf, as it was drawn at a lower rate."""

SOURCES = 3
"""How many of a leaf's training objects it remembers, for explanations."""


@dataclass(frozen=True, eq=False)
class Stage:
    """A forest, and what its leaves vote for. Tree `t` has not seen fold `t % FOLDS`.

    Attributes:
        shares: `(leaves, 1 + classes)`.
        vectors: `(leaves, 4)` the mean over the leaf's object samples.
        sources: `(leaves, SOURCES)` training objects at evenly spaced ranks among them, or -1.
    """

    forest: Forest
    shares: Floats
    vectors: Floats
    sources: Ints

    def check(self, width: int, class_count: int) -> None:
        self.forest.check((0, width), range(0))
        expect(self.shares, np.float32, self.forest.leaf_count, 1 + class_count)
        expect(self.vectors, np.float32, self.forest.leaf_count, 4)
        expect(self.sources, np.int32, self.forest.leaf_count, SOURCES)

    @classmethod
    def train(
        cls,
        cells: Cells,
        rows_of: Callable[[int], Floats],
        class_count: int,
        trees: int,
        workers: Workers,
        random: np.random.Generator,
    ) -> "Stage":
        """Grow `trees` trees. `rows_of(i)` gives the features of example `i`, a row a cell."""
        randoms = random.spawn(trees)
        used, draws = pooled(cells.draw(SAMPLES, randoms))
        picks = [(i, picked) for i, picked in enumerate(cells.by_example(used)) if len(picked)]
        tests = Directions(np.concatenate(workers.map(lambda x: rows_of(x[0])[x[1]], picks)))
        targets = Targets.of(cells.classes[used], cells.vectors[used])

        def grow_one(tree: int) -> tuple[Forest, Floats, Floats, Ints]:
            samples = draws[tree]
            grown = grow(tests, targets, samples, GROWTH, randoms[tree])
            leaves = grown.leaves(tests, samples)[:, 0]
            return grown, *_tally(cells, used[samples], leaves, grown.leaf_count, class_count)

        forests, *tables = zip(*workers.map(grow_one, range(trees), "Growing trees"), strict=True)
        return cls(Forest.join(forests), *map(np.concatenate, tables))

    def leaves(self, rows: Floats, cells: Ints, fold: int = NO_FOLD) -> Ints:
        """The leaves that some rows reach, in all trees or in those that did not see `fold`."""
        trees = np.arange(len(self.forest.roots))
        forest = self.forest if fold == NO_FOLD else self.forest.only(trees[fold::FOLDS])
        return forest.leaves(Directions(rows), cells)

    def cast(self, rows: Floats, folds: Ints | None = None) -> Ballot:
        """Each row's vote. With the fold of each row, it is cast out of fold."""
        folds = np.full(len(rows), NO_FOLD) if folds is None else folds.ravel()
        shares = np.empty((len(rows), self.shares.shape[1]), np.float32)
        vectors = np.empty((len(rows), 4), np.float32)
        for fold in np.unique(folds):
            cells = np.flatnonzero(folds == fold)
            leaves = self.leaves(rows, cells, fold).T
            presence = 1 - self.shares[leaves, :1]
            shares[cells] = self.shares[leaves].mean(0)
            vectors[cells] = (self.vectors[leaves] * presence).sum(0) / (presence.sum(0) + 1e-6)
        return Ballot(shares, vectors)


def _tally(
    cells: Cells, drawn: Ints, leaves: Ints, leaf_count: int, class_count: int
) -> tuple[Floats, Floats, Ints]:
    classes = cells.classes[drawn]
    counts = np.zeros((leaf_count, 1 + class_count), np.float32)
    np.add.at(counts, (leaves, classes), 1)
    objects = counts[:, 1:].sum(1, keepdims=True)
    counts[:, 0] = counts[:, 0] * BACKGROUND_WEIGHT + 1e-6
    vectors = np.zeros((leaf_count, 4), np.float32)
    np.add.at(vectors, leaves, cells.vectors[drawn])

    owners = cells.sources[drawn[classes > 0]]
    by_leaf = np.append(owners[np.lexsort((owners, leaves[classes > 0]))], -1)
    ranks = objects.cumsum(0, int) - objects * (np.arange(SOURCES) + 0.5) / SOURCES
    sources = by_leaf[np.where(objects > 0, ranks, -1).astype(int)].astype(np.int32)
    return counts / counts.sum(1, keepdims=True), vectors / objects.clip(1), sources
