"""K-means dictionaries."""

import numpy as np
import scipy

from houghforest.data.arrays import Floats, Ints

STEPS = 8


def nearest_words(rows: Floats, words: Floats) -> Ints:
    """The nearest of `words` to each of `(..., width)`."""
    closeness = rows @ words.T
    closeness -= (words**2).sum(1) / 2
    return closeness.argmax(-1)


def group_sums(groups: Ints, rows: Floats, count: int) -> Floats:
    """The sum of the rows in each group, `(count, width)`."""
    ones = np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)
    return scipy.sparse.csc_array(ones, (count, len(groups))) @ rows


def learn_words(rows: Floats, count: int, random: np.random.Generator) -> Floats:
    """The centres of `count` clusters of the rows."""
    words = rows[random.choice(len(rows), count, replace=len(rows) < count)]
    for _ in range(STEPS):
        nearest = nearest_words(rows, words)
        members = np.bincount(nearest, minlength=count)
        used = members > 0
        words[used] = group_sums(nearest, rows, count)[used] / members[used, None]
    return words
