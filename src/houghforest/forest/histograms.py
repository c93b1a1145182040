"""Tests on how often the leaves of other trees occur in a window.

A histogram is never laid out. The leaves that four trees give a place are packed into one 64-bit
word, so that one pass over a window's words counts a leaf of each tree.
"""

from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats, Ints
from houghforest.forest.targets import Trial
from houghforest.forest.trees import Forest
from houghforest.jit import inlined, kernel, random_below

TEAM = 4
"""The trees that one test reads."""

NO_LEAF = 0x7FFF
"""Stands for a place without data. Leaves are numbered below it."""

DRAWS = 6
"""The leaves of a tree that compete for a place in one test."""

_LANE, _ONES = np.uint64(16), np.uint64(0x0001_0001_0001_0001)
BLANK = np.uint64(NO_LEAF) * _ONES
"""The word of a place without data."""


def pack(leaves: Ints) -> Array:
    """`(..., TEAM)` leaves as `(...)` words."""
    return np.ascontiguousarray(leaves, "<u2").view("<u8")[..., 0]


def cut(forest: Forest, depth: int) -> Ints:
    """For each leaf, the one that it falls in when its tree is cut at `depth`, counted by tree."""
    merged = np.empty(forest.leaf_count, np.uint16)
    for root in forest.roots:
        links, numbers, level = np.array([root]), np.zeros(1, int), 0
        used = 1
        while len(links):
            merged[~links[links < 0]] = numbers[links < 0]
            links, numbers = forest.children[links[links >= 0]], numbers[links >= 0]
            # Above the cut a right child is a new leaf; below it, both stay in their parent's.
            right = used + np.arange(len(links)) if level < depth else numbers
            links, numbers = links.ravel(), np.stack([numbers, right], axis=1).ravel()
            used, level = used + len(right), level + 1
    return merged


class LeafHistograms(NamedTuple):
    """Tests `sum(weight[t] * frequency of leaf[t] in tree t)`. The terms are the leaves.

    Attributes:
        windows: `(n, places)` the words around each sample.
        shares: `(n,)` float32, one over the number of those places that hold data.
        leaf_count: One more than the highest leaf of any tree.
        oblique: Whether a test weighs all the trees, or only one.
    """

    windows: Array
    shares: Floats
    leaf_count: int
    oblique: bool

    @classmethod
    def of(cls, windows: Array, leaf_count: int, oblique: bool) -> "LeafHistograms":
        filled = np.count_nonzero(windows != BLANK, axis=1).clip(1)
        return cls(
            np.ascontiguousarray(windows), (1 / filled).astype(np.float32), leaf_count, oblique
        )

    @property
    def widths(self) -> tuple[int, int]:
        return TEAM, TEAM

    def propose(self, trial: Trial, random: Ints, terms: Ints, weights: Floats) -> None:
        """Each leaf is the most telling of a few that are frequent at the node."""
        sums, counts = _leaf_sums(self, trial, random)
        for test in range(len(terms)):
            only = random_below(random, TEAM)
            for tree in range(TEAM):
                best, merit = 0, -1.0
                for _ in range(DRAWS):
                    window = self.windows[trial.samples[random_below(random, len(trial.samples))]]
                    word = window[random_below(random, len(window))]
                    leaf = 0 if word == BLANK else _lane(word, tree)
                    own = sums[tree, leaf] ** 2 / counts[tree, leaf]
                    if own > merit:
                        best, merit = leaf, own
                slope = sums[tree, best] / counts[tree, best]
                terms[test, tree] = best
                weights[test, tree] = slope if self.oblique or tree == only else 0

    def respond(self, sample: int, terms: Ints, weights: Floats, test: int) -> float:
        wanted = np.uint64(0)
        for tree in range(TEAM):
            wanted |= np.uint64(terms[test, tree]) << _LANE * np.uint64(tree)
        # Adding `BLANK` carries into a lane's top bit unless the lane is zero, which is a match.
        misses, places = np.uint64(0), self.windows.shape[1]
        for place in range(places):
            differences = self.windows[np.uint64(sample), place] ^ wanted
            misses += ((differences + BLANK) >> np.uint64(15)) & _ONES
        total = np.float32(0)
        for tree in range(TEAM):
            missed = _lane(misses, tree)
            total += weights[test, tree] * np.float32(places - missed)
        return total * self.shares[np.uint64(sample)]


@inlined
def _lane(word: np.uint64, tree: int) -> int:
    return int(np.int64((word >> _LANE * np.uint64(tree)) & np.uint64(NO_LEAF)))


@kernel
def _leaf_sums(family: LeafHistograms, trial: Trial, random: Ints) -> tuple[Floats, Floats]:
    """For each tree's leaves, the sum of the targets where they occur, and how often they do.

    The counts start at one window's worth, which holds back leaves that are seen only once.
    """
    sums = np.zeros((TEAM, family.leaf_count), np.float32)
    counts = np.full((TEAM, family.leaf_count), family.windows.shape[1], np.float32)
    for i, target in enumerate(_mixed_targets(trial, random)):
        for word in family.windows[trial.samples[i]]:
            for tree in range(0 if word == BLANK else TEAM):
                sums[tree, _lane(word, tree)] += target
                counts[tree, _lane(word, tree)] += 1
    return sums, counts


@kernel
def _mixed_targets(trial: Trial, random: Ints) -> Floats:
    """A random mixture of the box vectors, or else of the labels, with a mean of zero."""
    width = trial.vectors.shape[1]
    mixture, targets = np.empty(width or trial.label_count), np.empty(len(trial.samples))
    for k in range(len(mixture)):
        mixture[k] = random_below(random, 2000) / 1000 - 1
    for i in range(len(targets)):
        targets[i] = 0 if width else mixture[trial.labels[i]]
        for k in range(width):
            targets[i] += mixture[k] * trial.vectors[i, k]
    return targets - targets.mean()
