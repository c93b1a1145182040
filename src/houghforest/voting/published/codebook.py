"""What the leaves of a published Hough forest vote for, and casting those votes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints, expect
from houghforest.jit import kernel
from houghforest.storage.schema import stored
from houghforest.voting.cells import Cells, Tree
from houghforest.voting.leaves import ABSENT, leaf_means
from houghforest.voting.published.space import SIZE_STEP, Shapes, smooth

MODES = 8
"""A leaf's samples in one of `MODES` x `MODES` parts of their boxes are merged into one vote."""

LEAST_VOTE = 0.015
"""Weaker votes are dropped, which leaves none in most leaves of the background."""

ASPECT_TOLERANCE = 0.35
"""A sample votes for other aspects than its own, less and less: a Gaussian in their logarithm."""

AREA_POWER = 0.85
"""Heights are divided by this power of a box's area, since a larger object has more voters."""


class Voters(NamedTuple):
    """The cells of a grid that vote.

    Attributes:
        points: `(n, 2)` their centres.
        leaves: `(n, trees)` the leaf that each reached in each tree, or `ABSENT`.
        weight: How many cells each stands for.
        spread: The deviation of the Gaussian that smooths their votes, in bins.
    """

    points: Floats
    leaves: Ints
    weight: float
    spread: float


@stored("starts planes moves")
class LeafVotes(NamedTuple):
    """The votes of all leaves in one layer of the space.

    Attributes:
        starts: `(leaves + 1,)` where each leaf's votes begin.
        planes: `(votes,)`.
        moves: `(votes, 3)` the offset to the centre in bins, `x, y`, and the weight.
    """

    starts: Ints
    planes: Ints
    moves: Floats

    def check(self, leaf_count: int, plane_count: int) -> None:
        expect(self.starts, np.int32, leaf_count + 1)
        expect(self.planes, np.uint16, self.starts[-1])
        expect(self.moves, np.float32, len(self.planes), 3)
        ordered = self.starts[0] == 0 and (self.starts[1:] >= self.starts[:-1]).all()
        if not ordered or (self.planes >= plane_count).any() or (self.moves[:, 2] < 0).any():
            raise ValueError("the votes do not fit their leaves")


@stored("means votes")
@dataclass(frozen=True, eq=False)
class Codebook:
    """The contents of a forest's leaves.

    Attributes:
        means: Of each leaf; see `voting.leaves`.
        votes: For each layer.
    """

    means: Floats
    votes: tuple[LeafVotes, ...]

    def check(self, leaf_count: int, shapes: Shapes, class_count: int) -> None:
        expect(self.means, np.float32, leaf_count, 1 + class_count + 4)
        for votes, _ in zip(self.votes, shapes.sizes, strict=True):
            votes.check(leaf_count, len(shapes.aspects))

    @classmethod
    def of(cls, cells: Cells, tree: Tree, shapes: Shapes) -> "Codebook":
        classes, vectors, leaves = cells.classes[tree.cells], cells.vectors[tree.cells], tree.leaves
        weights, leaf_count = 1 / np.bincount(leaves)[leaves], tree.forest.leaf_count
        objects = [x[classes > 0] for x in (leaves, classes - 1, vectors, weights)]
        votes = (_merge(shapes, i, leaf_count, *objects) for i in range(len(shapes.sizes)))
        return cls(leaf_means(cells, tree, shapes.class_id[-1] + 1), tuple(votes))

    @classmethod
    def join(cls, books: Sequence["Codebook"]) -> "Codebook":
        """For the forest that `Forest.join` makes of the books' trees."""
        layers = []
        for parts in zip(*(book.votes for book in books), strict=True):
            starts, planes, moves = zip(*parts, strict=True)
            ends = np.concatenate([[0], *map(np.diff, starts)]).cumsum(dtype=np.int32)
            layers.append(LeafVotes(ends, np.concatenate(planes), np.concatenate(moves)))
        return cls(np.concatenate([book.means for book in books]), tuple(layers))

    def cast(self, voters: Voters, shapes: Shapes, size: tuple[int, int]) -> Iterator[Floats]:
        """Each layer of the Hough space of a grid with these columns and rows."""
        for layer, votes in enumerate(self.votes):
            heights, zoom = shapes.blank(layer, size), shapes.zoom(layer)
            points = (voters.points * zoom).astype(np.float32)
            weight = voters.weight * zoom**2 / shapes.sizes[layer] ** (2 * AREA_POWER)
            _cast(votes, points, voters.leaves, np.float32(weight), heights)
            yield smooth(heights, voters.spread)


def _merge(
    shapes: Shapes,
    layer: int,
    leaf_count: int,
    leaves: Ints,
    classes: Ints,
    vectors: Floats,
    weights: Floats,
) -> LeafVotes:
    """Offsets are in units of a box's sides, so each plane's aspect stretches them."""
    misfit = (vectors[:, 2:].mean(1) - np.log(shapes.sizes[layer])) / SIZE_STEP
    weights = weights * np.exp(-(misfit**2))
    part = ((vectors[:, :2] + 1) * MODES / 2).astype(int).clip(0, MODES - 1) @ [1, MODES]
    keys, modes = np.unique(leaves * MODES**2 + part, return_inverse=True)
    spans = shapes.sides(layer, shapes.aspects) * shapes.zoom(layer) / 2
    found = []
    for plane, (class_id, aspect) in enumerate(zip(shapes.class_id, shapes.aspects, strict=True)):
        own = np.flatnonzero(classes == class_id)
        misfit = (vectors[own, 2] - vectors[own, 3] - aspect) / ASPECT_TOLERANCE
        share = weights[own] * np.exp(-(misfit**2) / 2)
        x, y, total = (np.bincount(modes[own], share * v) for v in (*vectors[own, :2].T, 1))
        kept = np.flatnonzero(total > LEAST_VOTE)
        offsets = np.stack([x[kept], y[kept]], axis=1) / total[kept, None] * spans[plane]
        moves = np.column_stack([offsets, total[kept]])
        found.append((keys[kept] // MODES**2, np.full(len(kept), plane), moves))
    owners, planes, moves = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(owners, kind="stable")
    starts = np.searchsorted(owners[order], np.arange(leaf_count + 1)).astype(np.int32)
    return LeafVotes(starts, planes[order].astype(np.uint16), moves[order].astype(np.float32))


@kernel
def _cast(
    votes: LeafVotes, points: Floats, leaves: Ints, weight: np.float32, heights: Floats
) -> None:
    starts, planes, moves = votes
    rows, columns = np.float32(heights.shape[1]), np.float32(heights.shape[2])
    for i in range(len(leaves)):
        trees = 0
        for leaf in leaves[i]:
            trees += leaf != ABSENT
        across, down, share = points[i, 0], points[i, 1], weight / np.float32(trees)
        for leaf in leaves[i]:
            if leaf != ABSENT:
                for vote in range(np.uint32(starts[leaf]), np.uint32(starts[leaf + 1])):
                    x, y = across + moves[vote, 0], down + moves[vote, 1]
                    if (x >= 0) & (x < columns) & (y >= 0) & (y < rows):
                        heights[planes[vote], np.uint32(y), np.uint32(x)] += share * moves[vote, 2]
