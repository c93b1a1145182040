"""What the leaves of a Hough forest say on average.

A leaf's means are the probability of the background and of each class, and then the mean box vector
times the probability of any object.
"""

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.jit import kernel
from houghforest.tiling.results import Votes
from houghforest.training.folds import FOLDS, NO_FOLD
from houghforest.voting.cells import Cells, Tree

ABSENT = -1
"""In place of a leaf, where a tree has no say."""


def leaf_means(cells: Cells, tree: Tree, class_count: int, background: float = 1) -> Floats:
    """`(leaves, 1 + classes + 4)`. A sample of the background counts `background` times."""
    classes, count = cells.classes[tree.cells], tree.forest.leaf_count
    weights = np.where(classes > 0, 1, background)
    weights = weights / np.bincount(tree.leaves, weights)[tree.leaves]
    means = np.zeros((count, 1 + class_count + 4), np.float32)
    np.add.at(means, (tree.leaves, classes), weights)
    np.add.at(means[:, -4:], tree.leaves, cells.vectors[tree.cells] * weights[:, None])
    means[:, 0] = 1 - means[:, 1:-4].sum(1)
    return means


def mean_votes(means: Floats, leaves: Ints) -> Votes:
    """Each row's mean over the trees, from `(rows, trees)` leaves."""
    mean = _average(means, leaves)
    return Votes(mean[:, :-4], mean[:, -4:] / (1.000001 - mean[:, :1]))


def judged_by(member: int, folds: Ints) -> Ints:
    """The cells that a tree or a team with this number may speak for."""
    return np.flatnonzero((folds == member % FOLDS) | (folds == NO_FOLD))


@kernel
def _average(means: Floats, leaves: Ints) -> Floats:
    out = np.empty((len(leaves), means.shape[1]), np.float32)
    for i in range(len(leaves)):
        for k in range(means.shape[1]):
            total, trees = np.float32(0), np.float32(0)
            for tree in range(leaves.shape[1]):
                if leaves[i, tree] != ABSENT:
                    total += means[np.uint32(leaves[i, tree]), k]
                    trees += np.float32(1)
            out[i, k] = total / trees
    return out
