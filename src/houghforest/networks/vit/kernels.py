"""The steps of a transformer block, on integer products.

Rows go through all the layers a few at a time, so that what lies between two layers stays in the
processor's cache. Every row is scaled by itself, so no result depends on how rows are shared out.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats, Ints
from houghforest.jit import inlined, kernel
from houghforest.networks.vit.folded import HEAD_WIDTH, NORM_EPSILON, NORMED_STEP
from houghforest.networks.vit.products import (
    COLUMNS,
    ROWS,
    multiply_bytes,
    multiply_shorts,
    quantise,
    single,
)

BATCH = 32
SHORT_STEP = 1 / 128
"""Of queries, keys and values."""

CERTAIN = 2**15 - 1
"""The weights that a query gives to its keys add up to this."""

LOGIT_STEP = SHORT_STEP**2 / HEAD_WIDTH**0.5
NO_KEY = -(2**29)

GELU_REACH = 4


def _polynomial(function: Callable[[float], float], end: float, degree: int) -> tuple:
    """The coefficients of a close fit from 0 to `end`, the highest power's first."""
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, (0, end))
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(single))


_POWER_OF_TWO = _polynomial(math.exp2, 1, 3)
_GELU_SHORTFALL = _polynomial(lambda x: x * math.erfc(x / 2**0.5) / 2, GELU_REACH, 7)
"""What GELU lacks of the rectifier, on either side of 0."""


class Packed(NamedTuple):
    """A layer whose weights are `products.panels`, in `steps` for each column."""

    panels: Array
    steps: Floats
    bias: Floats


@kernel
def project(stream: Floats, layer: Packed, out: Array) -> None:
    """Each row's query, key and value, as int16."""
    levels, steps = np.empty((BATCH, stream.shape[1]), np.uint8), np.empty(BATCH, single)
    sums = np.empty((BATCH, out.shape[1]), np.int32)
    for first in range(0, len(out), BATCH):
        rows = stream[first : first + BATCH]
        _norm(rows, levels, steps)
        multiply_bytes(levels, layer.panels, sums[: len(rows)])
        for i in range(len(rows)):
            row, step = out[first + i], steps[i]
            for k in range(len(row)):
                value = _output(layer, sums[i, k], step, k) * single(1 / SHORT_STEP)
                row[k] = _rounded(value, -CERTAIN, CERTAIN)


@kernel
def attend(triples: Array, queries: Ints, keys: Ints, log_weights: Floats, out: Array) -> None:
    """One window's attention, into int32 rows of `out`, from what `project` gave."""
    rows, count = _padded(len(queries), ROWS), _padded(len(keys), COLUMNS)
    width, words = out.shape[1], triples.view(np.int32)
    asked = np.zeros((rows, HEAD_WIDTH), np.int16)
    # Rows whose length is a power of two would evict each other from the cache.
    offered = np.zeros((HEAD_WIDTH // 2, count + COLUMNS), np.int32)
    values = np.zeros((count // 2, HEAD_WIDTH + COLUMNS), np.int32)
    logits, weights = np.empty((rows, count), np.int32), np.empty((rows, count), np.int16)
    mixed, odds = np.empty((rows, HEAD_WIDTH), np.int32), np.empty(count, np.float32)
    bias = np.full(count, NO_KEY, np.int32)
    for j in range(len(keys)):
        bias[j] = log_weights[j] / LOGIT_STEP
    for head in range(0, width, HEAD_WIDTH):
        for i, query in enumerate(queries):
            _copy(triples[query, head:], asked[i])
        for j, key in enumerate(keys):
            _copy(words[key, (width + head) // 2 :], offered[:, j])
        for j in range(0, len(keys), 2):
            first, second = keys[j], keys[min(j + 1, len(keys) - 1)]
            start = 2 * width + head
            _interleave(triples[first, start:], triples[second, start:], values[j // 2])
        multiply_shorts(asked, offered, logits)
        for i in range(len(queries)):
            _softmax(logits[i], bias, odds, weights[i])
        multiply_shorts(weights, values, mixed)
        for i in range(len(queries)):
            _copy(mixed[i], out[i, head : head + HEAD_WIDTH])


@kernel
def update(stream: Floats, attended: Array, places: Ints, layers: tuple[Packed, ...]) -> None:
    """Add to each row its place in `attended`, mixed, and then its perceptron's output."""
    mix, widen, narrow = layers
    width, wide = len(mix.bias), len(widen.bias)
    levels, sums = np.empty((BATCH, width), np.uint8), np.empty((BATCH, width), np.int32)
    wide_levels, wide_sums = np.empty((BATCH, wide), np.uint8), np.empty((BATCH, wide), np.int32)
    values, hidden, steps = np.empty(width, single), np.empty(wide, single), np.empty(BATCH, single)
    for first in range(0, len(stream), BATCH):
        rows = stream[first : first + BATCH]
        for i in range(len(rows)):
            for k in range(width):
                values[k] = single(attended[places[first + i], k]) * single(SHORT_STEP / CERTAIN)
            steps[i] = quantise(values, levels[i])
        multiply_bytes(levels, mix.panels, sums[: len(rows)])
        _add(mix, sums, steps, rows)
        _norm(rows, levels, steps)
        multiply_bytes(levels, widen.panels, wide_sums[: len(rows)])
        for i in range(len(rows)):
            step = steps[i]
            for k in range(wide):
                hidden[k] = _gelu(_output(widen, wide_sums[i, k], step, k))
            steps[i] = quantise(hidden, wide_levels[i])
        multiply_bytes(wide_levels, narrow.panels, sums[: len(rows)])
        _add(narrow, sums, steps, rows)


@kernel
def tap(stream: Floats, out: Array) -> None:
    """The normed rows as int8."""
    for i in range(len(out)):
        scale = single(1 / NORMED_STEP) / _rms(stream[i])
        for k in range(out.shape[1]):
            out[i, k] = _rounded(stream[i, k] * scale, -128, 127)


@inlined
def _norm(stream: Floats, levels: Array, steps: Floats) -> None:
    for i in range(len(stream)):
        steps[i] = quantise(stream[i], levels[i]) / _rms(stream[i])


@inlined
def _add(layer: Packed, sums: Array, steps: Floats, stream: Floats) -> None:
    for i in range(len(stream)):
        row, step = stream[i], steps[i]
        for k in range(len(row)):
            row[k] += _output(layer, sums[i, k], step, k)


@inlined
def _softmax(logits: Array, bias: Array, odds: Floats, out: Array) -> None:
    top, total = np.int32(NO_KEY), single(0)
    for j in range(len(logits)):
        top = max(top, np.int32(logits[j] + bias[j]))
    for j in range(len(logits)):
        odds[j] = _exp(single(np.int32(logits[j] + bias[j] - top)) * single(LOGIT_STEP))
        total += odds[j]
    scale = single(CERTAIN) / total
    for j in range(len(logits)):
        out[j] = np.int32(odds[j] * scale + single(0.5))


@inlined
def _gelu(x: np.float32) -> np.float32:
    shortfall = _horner(_GELU_SHORTFALL, _clipped(abs(x), 0, GELU_REACH))
    return (x if x > single(0) else single(0)) - shortfall


@inlined
def _exp(x: np.float32) -> np.float32:
    """Of a negative number, in steps that vectorise."""
    power = x * single(1 / np.log(2))
    power = power if power > single(-60) else single(-60)
    whole = np.floor(power)
    part = _horner(_POWER_OF_TWO, power - whole)
    return np.int32(single(part).view(np.int32) + (np.int32(whole) << 23)).view(single)


@inlined
def _horner(coefficients: tuple, x: np.float32) -> np.float32:
    total = single(0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inlined
def _output(layer: Packed, total: int, step: np.float32, k: int) -> np.float32:
    return single(total) * step * layer.steps[k] + layer.bias[k]


@inlined
def _rms(values: Floats) -> np.float32:
    total = single(0)
    for k in range(len(values)):
        total += values[k] * values[k]
    return np.sqrt(total / single(len(values)) + single(NORM_EPSILON))


@inlined
def _rounded(x: np.float32, low: int, high: int) -> np.int32:
    return np.int32(np.rint(_clipped(x, low, high)))


@inlined
def _clipped(x: np.float32, low: int, high: int) -> np.float32:
    """`min` and `max` would spend instructions on NaN."""
    x = x if x > single(low) else single(low)
    return x if x < single(high) else single(high)


@inlined
def _interleave(first: Array, second: Array, words: Array) -> None:
    for k in range(HEAD_WIDTH):
        words[k] = np.uint16(first[k]) | np.int32(second[k]) << 16


@inlined
def _copy(source: Array, target: Array) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@inlined
def _padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
