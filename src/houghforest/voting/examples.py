"""Labelled grids, and the training samples that their boxes give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.features.views import Grid, cell_centres

FOLDS = 3
"""Every learner has this many members, and member `k` never sees fold `k`. Later stages then train
on honest output, and the out-of-fold estimate of accuracy costs nothing more."""

NO_FOLD = -1
"""Cells that every member trains on, because their class occurs nowhere else."""

BACKGROUND, UNUSED = -1, -2

LEAST_SIDE = 1.2
"""A box is widened to this many cells before it claims them, so that it always gets one."""

THINNEST = 0.2

RIM_WEIGHT = 0.3
"""How often a cell on a box's rim is drawn, against one at its centre: rims are often ground."""


class Labels(NamedTuple):
    """The truth about one view, in cells.

    Attributes:
        xyxy: `(n, 4)` the objects.
        class_id: `(n,)`.
        source: `(n,)` each object's number among all the training objects.
        ignore: `(m, 4)` areas that are neither object nor background.
        folds: `(rows, columns)` the fold of each cell.
    """

    xyxy: Floats
    class_id: Ints
    source: Ints
    ignore: Floats
    folds: Ints

    def folds_of(self, xyxy: Floats) -> Ints:
        """The fold at the centre of each box."""
        last = np.subtract(self.folds.shape[::-1], 1)
        columns, rows = boxes.centres(xyxy).astype(int).clip(0, last).T
        return self.folds[rows, columns]

    def owners(self, valid: Bools) -> Ints:
        """For each cell, row after row, the object that it lies on, `BACKGROUND` or `UNUSED`.

        A cell in several boxes goes to the one where it is most central, and to a smaller one.
        """
        owner, cost = np.full(valid.shape, BACKGROUND), np.full(valid.shape, np.inf)
        for area in self.ignore:
            owner[_cells_in(area)] = UNUSED
        places = cell_centres(valid.shape[::-1]).reshape(*valid.shape, 2)
        centres, sides = boxes.centres(self.xyxy), np.maximum(boxes.sides(self.xyxy), LEAST_SIDE)
        for index, (centre, side) in enumerate(zip(centres, sides, strict=True)):
            cells = _cells_in(boxes.from_centres(centre, side))
            distance = np.square((places[cells] - centre) / side * 2).sum(2)
            claim = (distance + 0.3) * np.sqrt(side.prod())
            owner[cells][claim < cost[cells]] = index
            cost[cells] = np.minimum(claim, cost[cells])
        return np.where(valid, owner, UNUSED).ravel()


def _cells_in(box: Floats) -> tuple[slice, slice]:
    x0, y0, x1, y1 = np.ceil(box - 0.5).astype(int).clip(0)
    return slice(y0, y1), slice(x0, x1)


class Example(NamedTuple):
    """A grid to learn from."""

    grid: Grid
    labels: Labels


def encode(points: Floats, xyxy: Floats) -> Floats:
    """Box vectors: the offset to the centre in half sides, and the logarithms of the sides."""
    sides = boxes.sides(xyxy)
    return np.hstack([(boxes.centres(xyxy) - points) / np.maximum(sides, 1) * 2, np.log(sides)])


def decode(points: Floats, vectors: Floats) -> Floats:
    """The boxes that `vectors` stand for, seen from `points`."""
    sides = np.exp(vectors[..., 2:].clip(-8, 8))
    return boxes.from_centres(points + vectors[..., :2] * np.maximum(sides, 1) / 2, sides)


def proper(xyxy: Floats) -> Floats:
    """The boxes, widened where they are too thin to measure in."""
    return boxes.widened(xyxy, THINNEST)


def jitter(xyxy: Floats, error: float, random: np.random.Generator) -> Floats:
    """The boxes with each edge moved at random, by up to about `error` times the side."""
    spread = error * random.uniform(0.2, 1.2, (len(xyxy), 1))
    noise = spread * random.normal(size=xyxy.shape).clip(-2.2, 2.2)
    return proper(xyxy + noise * np.tile(boxes.sides(xyxy), 2))


def class_weights(examples: Sequence[Example], class_count: int) -> Floats:
    """How often to draw one object of each class: rare classes more, but not up to equal shares."""
    classes = np.concatenate([example.labels.class_id for example in examples])
    return np.bincount(classes, minlength=class_count).clip(1) ** -0.5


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
        rarity = class_weights(examples, class_count)
        columns = zip(*(_cells_of(example, rarity) for example in examples), strict=True)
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

    def by_example(self, cells: Ints) -> list[Ints]:
        """Sorted cell numbers, split among the examples and counted within each."""
        parts = np.split(cells, np.searchsorted(cells, self.starts[1:-1]))
        return [part - start for part, start in zip(parts, self.starts, strict=False)]


def pooled(draws: Sequence[Ints]) -> tuple[Ints, list[Ints]]:
    """The cells that any tree drew, in order, and each tree's places among them."""
    used = np.unique(np.concatenate(draws))
    return used, [np.searchsorted(used, drawn) for drawn in draws]


def _cells_of(example: Example, rarity: Floats) -> tuple[Ints, Floats, Ints, Floats, Ints]:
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
    share = rarity[labels.class_id[index]] / np.sqrt(np.bincount(index)[index])
    weights[on_object] = share * (1 - (1 - RIM_WEIGHT) * outward)
    return classes, vectors, sources, weights, labels.folds.ravel()
