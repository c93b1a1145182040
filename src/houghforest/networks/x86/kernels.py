"""The transformer's operations, on integer products.

Every row is scaled by itself, so no result depends on how rows are shared out.
"""

import numpy as np

from houghforest.data.arrays import Array, Floats, Ints
from houghforest.jit import inlined, kernel
from houghforest.networks.layer import CENTRE, GELU, NORM, NORM_EPSILON
from houghforest.networks.x86.products import (
    COLUMNS,
    ROWS,
    RUN,
    multiply_bytes,
    multiply_shorts,
    quantise,
    single,
)

BATCH = 32
"""Rows that are multiplied together, and so stay in the processor's cache."""

SHORT_STEP = 1 / 128
"""Of queries, keys and values."""

CERTAIN = 2**15 - 1
"""The weights that a query gives to its keys add up to this."""

NO_KEY = -(2**30)

GELU_REACH = 4

# Chebyshev interpolants, the highest power first.
_POWER_OF_TWO = tuple(map(single, (0.07896726, 0.22469315, 0.69632477, 0.9999003)))
"""From 0 to 1."""

_GELU_SHORTFALL = (
    *map(single, (-0.00071071275, 0.01090429, -0.063187264, 0.15601481)),
    *map(single, (-0.066483766, -0.3740954, 0.49613392, 0.00011545964)),
)
"""What GELU lacks of the rectifier, up to `GELU_REACH` on either side of 0."""


@kernel
def linear(
    x: Floats, panels: Array, steps: Floats, bias: Floats, first: int, add: bool, out: Floats
) -> None:
    """Write or `add` a layer's output. Its weights are `products.panels`, in `steps` by column."""
    levels = np.empty((BATCH, _padded(x.shape[1], 4 * RUN)), np.uint8)
    row_steps = np.empty(BATCH, single)
    sums, activated = np.empty((BATCH, len(bias)), np.int32), np.empty(x.shape[1], single)
    for start in range(0, len(x), BATCH):
        count = min(BATCH, len(x) - start)
        for i in range(count):
            row = x[start + i]
            if first == GELU:
                for k in range(len(row)):
                    activated[k] = _gelu(row[k])
                row = activated
            elif first == CENTRE:
                _centre(row, activated)
                row = activated
            step = quantise(row, levels[i])
            row_steps[i] = step / _rms(row) if first in (NORM, CENTRE) else step
        multiply_bytes(levels, panels, sums[: _padded(count, ROWS)])
        for i in range(count):
            row, step = out[start + i], row_steps[i]
            if add:  # Two loops leave the compiler no choice in the order of the sum.
                for k in range(len(row)):
                    row[k] += single(sums[i, k]) * step * steps[k]
                for k in range(len(row)):
                    row[k] += bias[k]
            else:
                for k in range(len(row)):
                    row[k] = single(sums[i, k]) * step * steps[k] + bias[k]


@kernel
def shorts(triples: Floats) -> Array:
    """As int16, in units of `SHORT_STEP`, and then a row of zeros for the token -1."""
    out: Array = np.empty((len(triples) + 1, triples.shape[1]), np.int16)
    out[-1] = 0
    for i in range(len(triples)):
        for k in range(out.shape[1]):
            out[i, k] = _rounded(triples[i, k] * single(1 / SHORT_STEP), -CERTAIN, CERTAIN)
    return out


@kernel
def attend(
    asked: Array, offered: Array, queries: Ints, keys: Ints, weights: Floats, head: int, out: Floats
) -> None:
    """Attention within windows.

    Args:
        asked: `shorts` whose rows start with the queries.
        offered: `shorts` of each token's query, key and value.
        queries: `(windows, q)` rows of `asked`.
        keys: `(windows, k)` rows of `offered`.
        weights: `(windows, k)` the logarithm of each key's.
        head: The width of one.
        out: `(windows, q, width)`.
    """
    count, width, words = _padded(keys.shape[1], COLUMNS), out.shape[2], offered.view(np.int32)
    own, step = np.zeros((BATCH, head), np.int16), single(SHORT_STEP**2 / head**0.5)
    # Rows whose length is a power of two would evict each other from the cache.
    turned = np.zeros((head // 2, count + COLUMNS), np.int32)
    values = np.zeros((count // 2, head + COLUMNS), np.int32)
    logits, shares = np.empty((BATCH, count), np.int32), np.empty((BATCH, count), np.int16)
    mixed, odds = np.empty((BATCH, head), np.int32), np.empty(count, np.float32)
    bias = np.full(count, NO_KEY, np.int32)
    for window, tokens in enumerate(keys):
        for j in range(len(tokens)):
            bias[j] = weights[window, j] / step
        for column in range(0, width, head):
            for j, key in enumerate(tokens):
                _copy(words[key, (width + column) // 2 :], turned[:, j])
            for j in range(0, len(tokens), 2):
                first, second = offered[tokens[j]], offered[tokens[min(j + 1, len(tokens) - 1)]]
                start = 2 * width + column
                _interleave(first[start:], second[start:], values[j // 2, :head])
            for start in range(0, queries.shape[1], BATCH):
                batch = queries[window, start : start + BATCH]
                for i, query in enumerate(batch):
                    _copy(asked[query, column:], own[i])
                multiply_shorts(own, turned, logits[: _padded(len(batch), ROWS)])
                for i in range(len(batch)):
                    _softmax(logits[i], bias, step, odds, shares[i])
                multiply_shorts(shares, values, mixed[: _padded(len(batch), ROWS)])
                for i in range(len(batch)):
                    row = out[window, start + i, column:]
                    for k in range(head):
                        row[k] = single(mixed[i, k]) * single(SHORT_STEP / CERTAIN)


@kernel
def tap(stream: Floats, step: float) -> Array:
    """The normed rows as int8, in units of `step`."""
    out: Array = np.empty(stream.shape, np.int8)
    for i in range(len(out)):
        scale = single(1 / step) / _rms(stream[i])
        for k in range(out.shape[1]):
            out[i, k] = _rounded(stream[i, k] * scale, -128, 127)
    return out


@inlined
def _softmax(logits: Array, bias: Array, step: np.float32, odds: Floats, out: Array) -> None:
    top, total = np.int32(NO_KEY), single(0)
    for j in range(len(logits)):
        top = max(top, np.int32(logits[j] + bias[j]))
    for j in range(len(logits)):
        odds[j] = _exp(single(np.int32(logits[j] + bias[j] - top)) * step)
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
def _centre(values: Floats, out: Floats) -> None:
    total = single(0)
    for k in range(len(values)):
        total += values[k]
    mean = total / single(len(values))
    for k in range(len(values)):
        out[k] = values[k] - mean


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
    for k in range(len(words)):
        words[k] = np.uint16(first[k]) | np.int32(second[k]) << 16


@inlined
def _copy(source: Array, target: Array) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@inlined
def _padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
