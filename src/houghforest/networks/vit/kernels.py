"""The transformer's operations, on integer products.

Every row is scaled by itself, so no result depends on how rows are shared out.
"""

import numpy as np

from houghforest.data.arrays import Array, Floats, Ints
from houghforest.jit import inlined, kernel
from houghforest.networks.vit.products import (
    COLUMNS,
    ROWS,
    multiply_bytes,
    multiply_shorts,
    quantise,
    single,
)
from houghforest.networks.vit.transformer import GELU, HEAD_WIDTH, NORM, NORM_EPSILON, NORMED_STEP

BATCH = 32
"""Rows that are multiplied together, and so stay in the processor's cache."""

SHORT_STEP = 1 / 128
"""Of queries, keys and values."""

CERTAIN = 2**15 - 1
"""The weights that a query gives to its keys add up to this."""

LOGIT_STEP = SHORT_STEP**2 / HEAD_WIDTH**0.5
NO_KEY = -(2**29)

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
    levels, row_steps = np.empty((BATCH, x.shape[1]), np.uint8), np.empty(BATCH, single)
    sums, activated = np.empty((BATCH, len(bias)), np.int32), np.empty(x.shape[1], single)
    for start in range(0, len(x), BATCH):
        count = min(BATCH, len(x) - start)
        for i in range(count):
            row = x[start + i]
            if first == GELU:
                for k in range(len(row)):
                    activated[k] = _gelu(row[k])
            step = quantise(activated if first == GELU else row, levels[i])
            row_steps[i] = step / _rms(row) if first == NORM else step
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
    """As int16, in units of `SHORT_STEP`."""
    out: Array = np.empty(triples.shape, np.int16)
    for i in range(len(out)):
        for k in range(out.shape[1]):
            out[i, k] = _rounded(triples[i, k] * single(1 / SHORT_STEP), -CERTAIN, CERTAIN)
    return out


@kernel
def attend(triples: Array, queries: Ints, keys: Ints, log_weights: Floats, out: Floats) -> None:
    """One window's attention, into the first rows of `out`, from the `shorts` of all tokens."""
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
            row = out[i, head : head + HEAD_WIDTH]
            for k in range(HEAD_WIDTH):
                row[k] = single(mixed[i, k]) * single(SHORT_STEP / CERTAIN)


@kernel
def tap(stream: Floats) -> Array:
    """The normed rows as int8."""
    out: Array = np.empty(stream.shape, np.int8)
    for i in range(len(out)):
        scale = single(1 / NORMED_STEP) / _rms(stream[i])
        for k in range(out.shape[1]):
            out[i, k] = _rounded(stream[i, k] * scale, -128, 127)
    return out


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
