"""The cells of the training views as samples, and growing trees on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.forest import Forest, Growth, Proposals, Targets, grow
from houghforest.runtime import Workers
from houghforest.tiling.results import encode
from houghforest.tiling.views import cell_centres
from houghforest.training.folds import FOLDS
from houghforest.training.labels import UNUSED, Example, rarity

RIM_WEIGHT = 0.3
"""How often a cell on a box's rim is drawn, against one at its centre: rims are often ground."""


class Tree(NamedTuple):
    """One tree, the cells that it learned from, and the leaf that each of them reaches."""

    forest: Forest
    cells: Ints
    leaves: Ints


@dataclass(frozen=True, eq=False)
class Cells:
    """Every cell of the examples, one example after another, as a sample for the forests.

    Attributes:
        starts: `(examples + 1,)` where each example's cells begin.
        classes: 0 for the background.
        vectors: `(n, 4)` box vectors; zero for the background.
        sources: The training object that a cell lies on.
        weights: How often to draw a cell, against others of its kind; 0 for unused cells.
        folds: Each cell's fold.
    """

    starts: Ints
    classes: Ints
    vectors: Floats
    sources: Ints
    weights: Floats
    folds: Ints

    @classmethod
    def of(cls, examples: Sequence[Example], class_count: int) -> "Cells":
        by_class = rarity(np.concatenate([x.labels.class_id for x in examples]), class_count)
        columns = zip(*(_cells_of(example, by_class) for example in examples), strict=True)
        starts = np.cumsum([0] + [example.grid.valid.size for example in examples])
        return cls(starts, *map(np.concatenate, columns))

    def draw(
        self, count: int, randoms: Sequence[np.random.Generator], interest: Floats | float = 1.0
    ) -> list[Ints]:
        """For each tree, in order, up to `count` cells each of objects and of background.

        Tree `t` draws with `randoms[t]`, outside fold `t % FOLDS`. Background cells are drawn in
        proportion to `interest`.
        """
        drawn = [[np.zeros(0, int)] for _ in randoms]
        for kind in (
            self.weights * (self.classes > 0),
            self.weights * (self.classes == 0) * interest,
        ):
            for fold in range(FOLDS):
                weights = kind * (self.folds != fold)
                if not (available := int(np.count_nonzero(weights))):
                    continue
                size, ends = min(count, max(available, count // 16)), weights.cumsum()
                for cells, random in zip(drawn[fold::FOLDS], randoms[fold::FOLDS], strict=True):
                    places = np.sort(random.random(size)) * ends[-1]
                    cells.append(np.searchsorted(ends, places, side="right"))
        return [np.sort(np.concatenate(cells)) for cells in drawn]

    def grow(
        self,
        draws: Sequence[Ints],
        randoms: Sequence[np.random.Generator],
        tests: Callable[[int, list[Ints]], Proposals],
        growth: Growth,
        workers: Workers,
        teams: int = 1,
    ) -> list[Tree]:
        """A tree on each draw. Tree `t` is in team `t % teams`, which shares its tests.

        `tests(team, cells)` gives the family whose samples are these cells of each example.
        """

        def grow_team(team: int) -> list[Tree]:
            used = np.unique(np.concatenate(draws[team::teams]))
            parts = np.split(used, np.searchsorted(used, self.starts[1:-1]))
            family = tests(team, [x - start for x, start in zip(parts, self.starts, strict=False)])
            targets = Targets.of(self.classes[used], self.vectors[used])

            def grow_one(tree: int) -> Tree:
                samples = np.searchsorted(used, draws[tree])
                grown = grow(family, targets, samples, growth, randoms[tree])
                return Tree(grown, draws[tree], grown.leaves(family, samples)[:, 0])

            return workers.map(grow_one, range(team, len(draws), teams), "Growing trees")

        grown = [grow_team(team) for team in range(teams)]
        return [grown[tree % teams][tree // teams] for tree in range(len(draws))]


def _cells_of(example: Example, by_class: Floats) -> tuple[Ints, Floats, Ints, Floats, Ints]:
    grid, labels = example
    owner = labels.owners(grid.valid)
    on_object = np.flatnonzero(owner >= 0)
    index = owner[on_object]
    classes, sources = np.zeros(len(owner), np.int32), np.zeros(len(owner), np.int32)
    vectors, weights = np.zeros((len(owner), 4), np.float32), (owner != UNUSED).astype(float)
    classes[on_object], sources[on_object] = labels.class_id[index] + 1, labels.source[index]
    vectors[on_object] = encode(cell_centres(grid.size)[on_object], labels.xyxy[index])
    outward = np.abs(vectors[on_object, :2]).max(1).clip(0, 1)
    # A large object gets more samples than a small one, but not in proportion to its area.
    share = by_class[labels.class_id[index]] / np.sqrt(np.bincount(index)[index])
    weights[on_object] = share * (1 - (1 - RIM_WEIGHT) * outward)
    return classes, vectors, sources, weights, labels.folds.ravel()
