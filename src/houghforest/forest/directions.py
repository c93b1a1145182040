"""Fitting the direction of an oblique test.

A few steps of conjugate gradients cost time in proportion to the node's samples, where solving the
normal equations would cost the cube of the features even in the smallest node.
"""

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.forest.targets import Trial
from houghforest.jit import inlined, kernel, random_below


@kernel
def fit_direction(
    rows: Floats, trial: Trial, share: float, ridge: float, steps: int, random: Ints, out: Floats
) -> None:
    """Ridge-regress one mixture of the trial's targets on a random `share` of the columns."""
    count, width = len(trial.samples), rows.shape[1]
    used, mean = np.empty(width, np.float32), np.zeros(width, np.float32)
    for k in range(width):
        used[k] = random_below(random, 1000) < 1000 * share
    for sample in trial.samples:
        for k in range(width):
            mean[k] += rows[sample, k]
    table = np.empty((count, width), np.float32)
    for i, sample in enumerate(trial.samples):
        for k in range(width):
            table[i, k] = (rows[sample, k] - mean[k] / np.float32(count)) * used[k]
    _solve(table, _covariance(table, trial, random), np.float32(ridge), steps, out)


@kernel
def _covariance(table: Floats, trial: Trial, random: Ints) -> Floats:
    """`X'y`, where `y` mixes the targets: box vectors if there are any, else one-hot labels.

    The mixture starts at random and takes one power step towards what `X` predicts best. One
    step leaves enough of the start to make the trees differ.
    """
    vectors, (count, width) = trial.vectors, table.shape
    products = np.zeros((vectors.shape[1] or trial.label_count, width), np.float32)
    for i in range(count):
        if vectors.shape[1]:
            for target in range(len(products)):
                _add(products[target], vectors[i, target], table[i])
        else:
            _add(products[trial.labels[i]], np.float32(1), table[i])
    start, mixed = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for product in products:
        _add(start, np.float32(random_below(random, 2000) - 999.5), product)
    length = np.sqrt(_dot(start, start)) + np.float32(1e-20)
    for product in products:
        _add(mixed, _dot(product, start) / length / np.float32(count) ** 2, product)
    return mixed


@kernel
def _solve(table: Floats, residual: Floats, ridge: np.float32, steps: int, out: Floats) -> None:
    """Approach the unit vector along `(X'X + ridge I)^-1 residual`."""
    out.fill(0)
    search, image = residual.copy(), np.empty_like(residual)
    energy = first = _dot(residual, residual)
    for _ in range(steps):
        if not energy > first * 1e-6:
            break
        for k in range(len(image)):
            image[k] = ridge * search[k]
        for row in table:
            _add(image, _dot(row, search), row)
        stride = energy / _dot(search, image)
        _add(out, stride, search)
        _add(residual, -stride, image)
        before, energy = energy, _dot(residual, residual)
        for k in range(len(search)):
            search[k] = residual[k] + energy / before * search[k]
    length = np.sqrt(_dot(out, out))
    for k in range(len(out)):
        out[k] = out[k] / length if length > 0 else 0


@inlined
def _dot(first: Floats, second: Floats) -> np.float32:
    total = np.float32(0)
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@inlined
def _add(total: Floats, factor: np.float32, values: Floats) -> None:
    for k in range(len(total)):
        total[k] += factor * values[k]
