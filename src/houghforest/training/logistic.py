"""Logistic regression that stays near a prior where it has little to go on."""

from typing import Any

import numpy as np

from houghforest.data.arrays import Bools, Floats


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def fit_logistic(
    terms: Any, hits: Bools, prior: Floats, stiffness: Floats | float, least: Floats | None = None
) -> Floats:
    """The weights of the columns of `terms`, which may be sparse.

    Each is drawn towards `prior` by a spring of some `stiffness`, and is at least `least`.
    """
    from scipy.optimize import Bounds, minimize

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits, pull = terms @ weights, stiffness * (weights - prior)
        total = (np.logaddexp(0, logits) - hits * logits).sum() + pull @ (weights - prior) / 2
        return total, (sigmoid(logits) - hits) @ terms + pull

    return minimize(loss, prior, jac=True, bounds=None if least is None else Bounds(least)).x
