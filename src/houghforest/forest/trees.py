"""Trees as flat arrays, and dropping samples through them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.forest.proposals import Proposals
from houghforest.jit import kernel
from houghforest.storage.schema import stored

BLOCK = 16
"""Samples that descend together: their features stay in cache, and their loads overlap."""


@stored("roots children terms weights thresholds")
class Forest(NamedTuple):
    """Any number of trees.

    A link is a node's number, or `~leaf` (a negative number) for a leaf. Nodes and leaves are
    numbered across the whole forest, tree after tree, and a node comes before its children.

    Attributes:
        roots: `(trees,)` int32 links.
        children: `(nodes, 2)` int32 links, for responses below the threshold and from it up.
        terms: `(nodes, t)` int32, as the family of tests defines them.
        weights: `(nodes, w)` float32, likewise.
        thresholds: `(nodes,)` float32.
    """

    roots: Ints
    children: Ints
    terms: Ints
    weights: Floats
    thresholds: Floats

    @property
    def leaf_count(self) -> int:
        return len(self.children) + len(self.roots)

    @classmethod
    def join(cls, forests: Sequence["Forest"]) -> "Forest":
        """One forest with all the trees, in order."""
        renumbered, nodes, leaves = [], 0, 0
        for forest in forests:
            roots, children = (np.where(x < 0, x - leaves, x + nodes) for x in forest[:2])
            renumbered.append((roots, children, *forest[2:]))
            nodes, leaves = nodes + len(children), leaves + forest.leaf_count
        return cls(*map(np.concatenate, zip(*renumbered, strict=True)))

    def only(self, trees: Ints | Sequence[int]) -> "Forest":
        """A view that visits only these trees. Leaves keep their numbers."""
        return self._replace(roots=self.roots[np.asarray(trees, int)])

    def leaves(self, proposals: Proposals, samples: Ints) -> Ints:
        """The leaf that each of `samples` reaches in each tree, `(samples, trees)`."""
        reached = np.empty((len(samples), len(self.roots)), np.int32)
        _descend(self, proposals, np.ascontiguousarray(samples, np.int32), reached)
        return reached

    def check(self, widths: tuple[int, int], term_range: range) -> None:
        """Raise `ValueError` unless compiled code can walk these arrays safely."""
        nodes = len(self.thresholds)
        shapes = (len(self.roots),), (nodes, 2), (nodes, widths[0]), (nodes, widths[1]), (nodes,)
        kinds = np.int32, np.int32, np.int32, np.float32, np.float32
        if [(x.shape, x.dtype) for x in self] != list(zip(shapes, kinds, strict=True)):
            raise ValueError("the arrays of a forest do not fit each other")
        links = np.sort(np.concatenate([self.roots, self.children.ravel()]))
        forward = (self.children < 0) | (self.children > np.arange(nodes)[:, None])
        linked_once = np.array_equal(links, np.arange(-self.leaf_count, nodes))
        if not (len(self.roots) and linked_once and forward.all()):
            raise ValueError("the nodes of a forest do not form trees")
        if ((self.terms < term_range.start) | (self.terms >= term_range.stop)).any():
            raise ValueError("a test reads a feature that does not exist")


@kernel
def _descend(forest: Forest, proposals: Proposals, samples: Ints, reached: Ints) -> None:
    """A block of samples descends all trees at once, in lanes that are dropped as they arrive.

    Stepping and dropping are separate loops, so that no load waits on the outcome of a test.
    """
    roots, children, terms, weights, thresholds = forest
    trees, branches, results = len(roots), children.reshape(-1), reached.reshape(-1)
    links, owners = np.empty(BLOCK * trees, np.int32), np.empty(BLOCK * trees, np.int32)
    places = np.empty(BLOCK * trees, np.uint64)
    for start in range(0, len(samples), BLOCK):
        lanes = 0
        for i in range(start, min(start + BLOCK, len(samples))):
            for tree in range(trees):
                links[lanes], owners[lanes], places[lanes] = (
                    roots[tree],
                    samples[i],
                    i * trees + tree,
                )
                lanes += 1
        while lanes:
            still = 0
            for lane in range(lanes):
                link, place, kept = links[lane], places[lane], np.uint64(still)
                links[kept], owners[kept], places[kept] = link, owners[lane], place
                results[place] = ~link
                still += link >= 0
            lanes, signs = still, 0
            while lanes and signs >= 0:
                for lane in range(lanes):
                    node = np.uint32(links[lane])
                    above = (
                        proposals.respond(owners[lane], terms, weights, node) >= thresholds[node]
                    )
                    links[lane] = branches[np.uint64(2 * node + above)]
                    signs |= links[lane]
