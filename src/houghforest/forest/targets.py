"""What trees are asked to predict, and how well a threshold on a test separates it."""

from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.jit import kernel

BINS = 16
"""Thresholds are tried at the borders of this many equal parts of a test's range."""


class Targets(NamedTuple):
    """The labels of the samples.

    Attributes:
        classes: `(n,)` int32, counted from 0.
        vectors: `(n, k)` float32 box vectors. With them, class 0 is the background, which has none.
            With `k = 0` the forest is a plain random forest.
        class_count: One more than the highest class.
    """

    classes: Ints
    vectors: Floats
    class_count: int

    @classmethod
    def of(cls, classes: Ints, vectors: Floats | None = None) -> "Targets":
        """Targets from arrays of any type."""
        vectors = np.empty((len(classes), 0)) if vectors is None else vectors
        return cls(
            np.ascontiguousarray(classes, np.int32),
            np.ascontiguousarray(vectors, np.float32),
            int(classes.max(initial=0)) + 1,
        )


class Trial(NamedTuple):
    """The samples of one node that tests are tried on, in random order.

    Attributes:
        samples: `(n,)` their numbers.
        labels: `(n,)` their classes, renumbered from 0 over the classes present.
        label_count: How many classes are present.
        vectors: `(n, k)` their box vectors; `k = 0` where the node's objective is the class.
    """

    samples: Ints
    labels: Ints
    label_count: int
    vectors: Floats


@kernel
def best_threshold(
    responses: Floats, labels: Ints, vectors: Floats, tally: Floats, n_log_n: Floats, least: float
) -> tuple[float, float]:
    """The gain of the best threshold on `responses`, and that threshold.

    The gain is the drop in size-weighted entropy of `labels`, or, where `vectors` has columns, the
    drop in their summed squared distance from the mean of their label. Each side must get `least`
    samples; the gain is 0 where no threshold does that.

    `tally` is scratch space, `(BINS, labels, 1 + columns)`, and `n_log_n[n]` is `n * log(n)`.
    """
    low, high = np.inf, -np.inf
    for response in responses:
        low, high = min(low, response), max(high, response)
    if not high > low:
        return 0.0, 0.0

    _, label_count, width = tally.shape
    tally.fill(0)
    per_unit = BINS / (high - low)
    for i in range(len(responses)):
        part = max(0, min(int((responses[i] - low) * per_unit), BINS - 1))
        tally[part, labels[i], 0] += 1
        for k in range(1, width):
            tally[part, labels[i], k] += vectors[i, k - 1]
    running = tally.reshape(BINS, -1)
    for part in range(1, BINS):
        for k in range(running.shape[1]):
            running[part, k] += running[part - 1, k]

    # The last part leaves nothing on the right, so its purity is that of the unsplit node.
    best, best_part, purity = -np.inf, 0, 0.0
    for part in range(BINS):
        left_total, purity = 0, 0.0
        for label in range(label_count):
            left = int(tally[part, label, 0])
            right = int(tally[-1, label, 0]) - left
            left_total += left
            if width == 1:
                purity += n_log_n[left] + n_log_n[right]
            for k in range(1, width):
                total = tally[part, label, k]
                purity += total**2 / max(left, 1)
                purity += (tally[-1, label, k] - total) ** 2 / max(right, 1)
        right_total = len(responses) - left_total
        if width == 1:
            purity -= n_log_n[left_total] + n_log_n[right_total]
        if purity > best and min(left_total, right_total) >= least:
            best, best_part = purity, part
    return max(best - purity, 0.0), low + (best_part + 1) / per_unit
