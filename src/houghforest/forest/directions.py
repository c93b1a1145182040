"""Fitting the direction of an oblique test.

The linear algebra is written out because the matrices are small, and because BLAS may round
differently with its thread count, which would change the trees.
"""

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.forest.targets import Trial
from houghforest.jit import kernel, random_below, shuffle_front

POWER_STEPS = 2
"""Few enough that the direction keeps some of its random start, which makes the trees differ."""


@kernel
def fit_direction(
    rows: Floats, trial: Trial, subset: int, ridge: float, random: Ints, weights: Floats
) -> None:
    """Ridge-regress the targets on random columns; write the fit's main direction to `weights`.

    The targets are the trial's box vectors where it has any, and otherwise its one-hot labels.
    """
    samples, labels, label_count, vectors = trial
    count, size = len(samples), min(subset, rows.shape[1])
    outputs = vectors.shape[1] or label_count
    columns = np.arange(rows.shape[1]).astype(np.int32)
    shuffle_front(columns, size, random)

    # One variable a row, features and then targets, so that each product runs along memory.
    table = np.zeros((size + outputs + 3, count), np.float32)
    for i in range(count):
        for k in range(size):
            table[k, i] = rows[np.uint64(samples[i]), np.uint64(columns[k])]
        for k in range(outputs):
            table[size + k, i] = vectors[i, k] if vectors.shape[1] else labels[i] == k
    moments = _scatter(table, size + outputs)
    variance = 1e-12
    for k in range(size):
        variance += moments[k, k] / (size * count)
    for k in range(size):
        moments[k, k] += ridge * variance

    # With X'X = LL', the target rows become C = Y'X L'^-1, and CC' is the explained covariance.
    _cholesky(moments, size)
    mixture, direction = np.empty(outputs), np.empty(size)
    for k in range(outputs):
        mixture[k] = random_below(random, 2001) / 1000 - 1
    for _ in range(POWER_STEPS):
        direction.fill(0)
        for k in range(outputs):
            for j in range(size):
                direction[j] += mixture[k] * moments[size + k, j]
        for k in range(outputs):
            mixture[k] = _dot(moments[size + k], direction, size)
    for k in range(size - 1, -1, -1):
        direction[k] /= moments[k, k]
        for j in range(k):
            direction[j] -= moments[k, j] * direction[k]

    length = np.sqrt(_dot(direction, direction, size)) + 1e-300
    weights.fill(0)
    for k in range(size):
        weights[columns[k]] = direction[k] / length


@kernel
def _dot(first: Floats, second: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total


@kernel
def _scatter(table: Floats, size: int) -> Floats:
    """Centre the first `size` rows and return their products, in the lower triangle.

    Blocks of two rows by four share their loads; `table` has spare zero rows to round them up.
    """
    count = table.shape[1]
    for a in range(size):
        mean = np.float32(0)
        for i in range(count):
            mean += table[a, i]
        mean /= np.float32(count)
        for i in range(count):
            table[a, i] -= mean
    out = np.empty((len(table), len(table)))
    for a in range(0, size, 2):
        for b in range(0, a + 1, 4):
            p, q = table[a], table[a + 1]
            w, x, y, z = table[b], table[b + 1], table[b + 2], table[b + 3]
            pw = px = py = pz = qw = qx = qy = qz = np.float32(0)
            for i in range(count):
                pw, px, py = pw + p[i] * w[i], px + p[i] * x[i], py + p[i] * y[i]
                qw, qx, qy = qw + q[i] * w[i], qx + q[i] * x[i], qy + q[i] * y[i]
                pz, qz = pz + p[i] * z[i], qz + q[i] * z[i]
            out[a, b], out[a, b + 1], out[a, b + 2], out[a, b + 3] = pw, px, py, pz
            out[a + 1, b], out[a + 1, b + 1], out[a + 1, b + 2], out[a + 1, b + 3] = qw, qx, qy, qz
    return out[:size]


@kernel
def _cholesky(matrix: Floats, size: int) -> None:
    """Factor the top `size` rows in place as LL', and multiply the rows below them by L'^-1."""
    for b in range(size):
        pivot = np.sqrt(max(matrix[b, b] - _dot(matrix[b], matrix[b], b), 1e-30))
        matrix[b, b] = pivot
        for a in range(b + 1, len(matrix)):
            total = matrix[a, b]
            for k in range(b):
                total -= matrix[a, k] * matrix[b, k]
            matrix[a, b] = total / pivot
