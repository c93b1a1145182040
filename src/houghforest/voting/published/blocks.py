"""Groups of nine blocks, each with its own histograms of leaves.

The poster's group has one histogram for each tree, which forgets where a leaf lay, and its tests
weigh one leaf of each. Here a test is a direction fitted to all leaves in all blocks. To keep that
cheap, a block's histograms are shortened to their principal components. Those are linear in the
leaves, so no histogram is laid out: each leaf adds its row of the basis.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from houghforest.data.arrays import Bools, Floats, Ints, expect
from houghforest.features.projection import Projection
from houghforest.forest import Directions, Forest, Growth
from houghforest.forest.histograms import cut
from houghforest.jit import kernel
from houghforest.storage.schema import stored
from houghforest.voting.published.independent import ForestData, LeafMap

SIDE = 3
"""The blocks along the side of a group, and the cells along the side of a block."""

SPACING = 0.25
"""From one block to the next, in units of the usual object's size."""

DEPTH, COMPONENTS = 5, 32
"""The first trees are cut this high, where they are too coarse to know their training images."""

EXAMPLE_VIEWS, EXAMPLE_BLOCKS = 200, 40
"""The components are those of up to this many views with objects, and blocks in each."""

RARE_LEAF = 0.01
"""A leaf's count is divided by the root of its mean plus this, so that all are about as noisy."""


@stored("merged basis spacing", "block histograms")
@dataclass(frozen=True, eq=False)
class BlockReader:
    """Describes the group around a cell by the leaves of all the first trees.

    Attributes:
        merged: For each leaf of the first forest, its number in its tree once that is cut.
        basis: `(trees, merged leaves, components)`.
        spacing: The cells from one block to the next.
    """

    growth: ClassVar[Growth] = Growth(depth=14, leaf=10, tests=1)
    samples: ClassVar[int] = 6000
    stride: ClassVar[int] = 2

    merged: Ints
    basis: Floats
    spacing: int

    @classmethod
    def learn(
        cls,
        data: ForestData,
        first: Forest,
        leaf_maps: Sequence[LeafMap],
        random: np.random.Generator,
    ) -> "BlockReader":
        merged, trees = cut(first, DEPTH), len(first.roots)

        def histograms(leaf_map: LeafMap) -> Floats:
            cells = random.integers(len(leaf_map.leaves), size=EXAMPLE_BLOCKS)
            leaves = merged[leaf_map.leaves[_around(leaf_map.grid.valid, cells, 1)]]
            return np.eye(2**DEPTH, dtype=np.float32)[leaves].sum(1).reshape(len(cells), -1)

        shown = [i for i, example in enumerate(data.examples) if len(example.labels.xyxy)]
        views = random.permutation(shown)[:EXAMPLE_VIEWS]
        counts = np.concatenate([histograms(leaf_maps[view]) for view in views])
        scales = (counts.mean(0) + RARE_LEAF) ** -0.5
        basis = scales[:, None] * Projection.learn(counts * scales, COMPONENTS, random).basis
        basis /= (counts @ basis).std(0) + 1e-3
        spacing = max(round(SPACING * float(np.median(data.shapes.sizes))), 1)
        return cls(merged, basis.reshape(trees, 2**DEPTH, -1), spacing)

    def check(self, first: Forest, second: Forest) -> None:
        expect(self.merged, np.uint16, first.leaf_count)
        expect(self.basis, np.float32, len(first.roots), None, COMPONENTS)
        second.check((0, SIDE**2 * COMPONENTS), range(0))
        if self.merged.max() >= self.basis.shape[1] or not 0 < self.spacing < 1000:
            raise ValueError("the blocks do not fit the first forest")

    def facts(self) -> dict[str, Any]:
        window = (SIDE - 1) * self.spacing + SIDE
        return {"window": window, "depth": DEPTH, "oblique": True, "blocks": SIDE**2}

    def teams(self, trees: int) -> int:
        """All trees read the same."""
        return 1

    def tests(self, windows: Floats) -> Directions:
        return Directions(windows)

    def windows(self, leaf_map: LeafMap, team: int, cells: Ints) -> Floats:
        """`(cells, blocks * components)`."""
        valid = leaf_map.grid.valid
        own = _components(self.basis, self.merged, leaf_map.leaves)[_with_data(valid)]
        sums = cv2.boxFilter(own, -1, (SIDE, SIDE), None, (-1, -1), False, cv2.BORDER_REPLICATE)
        blocks = sums.reshape(valid.size, -1)[_around(valid, cells, self.spacing)]
        return blocks.reshape(len(cells), -1)


def _around(valid: Bools, cells: Ints, spacing: int) -> Ints:
    """`(cells, SIDE ** 2)` a lattice about each cell, held inside the grid."""
    (rows, columns), steps = valid.shape, spacing * (np.arange(SIDE) - SIDE // 2)
    y, x = np.divmod(cells[:, None, None], columns)
    places = (y + steps[:, None]).clip(0, rows - 1) * columns + (x + steps).clip(0, columns - 1)
    return places.reshape(len(cells), -1)


def _with_data(valid: Bools) -> Ints:
    """For each cell the nearest with data, so that missing data looks like the end of the grid.

    Only views of objects reach past their images, and the forest must not learn that.
    """
    from scipy.ndimage import distance_transform_edt

    if valid.all():
        return np.arange(valid.size).reshape(valid.shape)
    y, x = distance_transform_edt(~valid, return_distances=False, return_indices=True)
    return y * valid.shape[1] + x


@kernel
def _components(basis: Floats, merged: Ints, leaves: Ints) -> Floats:
    out = np.zeros((len(leaves), basis.shape[2]), np.float32)
    for i in range(len(leaves)):
        for tree in range(leaves.shape[1]):
            leaf = merged[np.uint32(leaves[i, tree])]
            for k in range(COMPONENTS):
                out[i, k] += basis[tree, leaf, k]
    return out
