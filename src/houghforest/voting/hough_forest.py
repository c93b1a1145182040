"""The default Hough forest: every cell casts one vote, for a class and a whole box."""

from dataclasses import dataclass

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints, expect
from houghforest.features.projection import Projection
from houghforest.forest import Directions, Forest, Growth
from houghforest.runtime import Runtime
from houghforest.stages import Proposer, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.results import Candidates, TileResult, Votes
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid
from houghforest.training.folds import FOLDS, NO_FOLD
from houghforest.training.training_set import OutOfFold, TrainingSet
from houghforest.voting.cells import Cells, Tree
from houghforest.voting.leaves import ABSENT, judged_by, leaf_means, mean_votes
from houghforest.voting.parts import learn_parts, with_neighbours
from houghforest.voting.peaks import PeakSearch
from houghforest.voting.published.space import smooth

GROWTH = Growth(depth=14, leaf=10, tests=1)
SAMPLES = 4000
"""Cells of objects that one tree learns from, and as many of the background."""

BACKGROUND_WEIGHT = 2.0
"""A background sample counts this many times in a leaf, as it was drawn at a lower rate."""

SOURCES = 3
"""How many of a leaf's training objects it remembers, for explanations."""

BINS_PER_CELL, SMOOTHING = 4, 2.0


@stored("parts forest means sources search", "hough forest")
@dataclass(frozen=True, eq=False)
class HoughForest(Proposer):
    """Sees each cell, and the parts that its neighbours show. It leaves naming a class to a head.

    Attributes:
        parts: Tree `t` reads those numbered `t % len(parts)`. Neither has seen fold `t % FOLDS`.
        means: Of each leaf; see `voting.leaves`.
        sources: `(leaves, SOURCES)` training objects at evenly spaced ranks in a leaf, or -1.
    """

    parts: tuple[Projection, ...]
    forest: Forest
    means: Floats
    sources: Ints
    search: PeakSearch

    @classmethod
    def train(
        cls,
        training: TrainingSet,
        runtime: Runtime,
        random: np.random.Generator,
        *,
        trees: int,
        search: PeakSearch,
    ) -> tuple["HoughForest", OutOfFold]:
        examples, class_count = training.examples, training.class_count
        parts, cells = learn_parts(examples), Cells.of(examples, class_count)

        def tests(fold: int, picked: list[Ints]) -> Directions:
            jobs = [(x.grid, own) for x, own in zip(examples, picked, strict=True) if len(own)]
            rows = runtime.map(lambda job: with_neighbours(job[0], parts[fold])[job[1]], jobs)
            return Directions(np.concatenate(rows))

        randoms = random.spawn(trees)
        grown = cells.grow(cells.draw(SAMPLES, randoms), randoms, tests, GROWTH, runtime, FOLDS)
        forest = cls(
            parts,
            Forest.join([tree.forest for tree in grown]),
            np.concatenate([leaf_means(cells, x, class_count, BACKGROUND_WEIGHT) for x in grown]),
            np.concatenate([_sources(cells, tree) for tree in grown]),
            search,
        )
        found = runtime.map(
            lambda x: forest.search(forest.vote(x.grid, x.labels.folds), x.grid.size),
            examples,
            "Voting",
        )
        return forest, dict(enumerate(found))

    def propose(self, tile: Tile, grid: Grid) -> Candidates:
        return self.search(self.vote(grid), grid.size)

    def vote(self, grid: Grid, folds: Ints | None = None) -> Votes:
        """With the fold of each cell, only the trees that did not see it speak for it."""
        votes = mean_votes(self.means, self._leaves(grid, folds))
        votes.keep_to(grid.valid)
        return votes

    def space(self, result: TileResult) -> Floats:
        """Each vote, piled on its box's centre."""
        grid, votes = result.grid, result.votes
        voted = votes.xyxy(grid.size)
        weights = votes.shares[:, 1:].T * votes.presence / np.maximum(boxes.areas(voted), 1)
        edges = [np.linspace(0, cells, cells * BINS_PER_CELL + 1) for cells in grid.size[::-1]]
        x, y = boxes.centres(voted).T
        piles = [np.histogram2d(y, x, edges, weights=own)[0] for own in weights]
        return smooth(np.array(piles, np.float32), SMOOTHING)

    def origins(self, grid: Grid, cells: Ints) -> tuple[Ints, Floats]:
        """The training objects behind some cells' votes, `(cells, k)`, and the share of each."""
        leaves = self._leaves(grid)[cells]
        sources = self.sources[leaves]
        shares = (1 - self.means[leaves, :1]) * (sources >= 0)
        shares /= shares.sum((1, 2), keepdims=True) + 1e-9
        shape = len(cells), leaves.shape[1] * SOURCES
        return sources.reshape(shape), shares.reshape(shape)

    def check(self, widths: Widths, class_count: int) -> None:
        (width,) = {with_neighbours(Grid.blank(widths.cells), x).shape[1] for x in self.parts}
        self.forest.check((0, width), range(0))
        expect(self.means, np.float32, self.forest.leaf_count, 1 + class_count + 4)
        expect(self.sources, np.int32, self.forest.leaf_count, SOURCES)
        if len(self.forest.roots) < len(self.parts):
            raise ValueError("the forest has too few trees")

    def _leaves(self, grid: Grid, folds: Ints | None = None) -> Ints:
        folds = np.full(grid.valid.size, NO_FOLD) if folds is None else folds.ravel()
        trees, teams = len(self.forest.roots), len(self.parts)
        leaves = np.full((len(folds), trees), ABSENT, np.int32)
        for team, parts in enumerate(self.parts):
            if len(cells := judged_by(team, folds)):
                forest = self.forest.only(range(team, trees, teams))
                rows = Directions(with_neighbours(grid, parts))
                leaves[cells, team::teams] = forest.leaves(rows, cells)
        return leaves


def _sources(cells: Cells, tree: Tree) -> Ints:
    on_object = cells.classes[tree.cells] > 0
    owners, leaves = cells.sources[tree.cells[on_object]], tree.leaves[on_object]
    counts = np.bincount(leaves, minlength=tree.forest.leaf_count)[:, None]
    by_leaf = np.append(owners[np.lexsort((owners, leaves))], -1)
    ranks = counts.cumsum(0) - counts * (np.arange(SOURCES) + 0.5) / SOURCES
    return by_leaf[np.where(counts > 0, ranks, -1).astype(int)].astype(np.int32)
