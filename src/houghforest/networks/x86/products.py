"""Integer matrix products in AVX2 instructions, or those of VNNI. All give the same sums.

Operands are arrays of 32-bit words, each of which holds four bytes or two shorts of a row. A tile
of the product stays in registers while the words of its rows and columns stream past.

VNNI adds a word's products to a 32-bit sum at once. AVX2 would take a second multiplication to
widen them. So there a run of words is summed in 16 bits, in two lanes that take alternate pairs.
A sum may wrap on the way, so long as it ends in range. The operands are scaled so that it must: it
is at most the product of their lengths over its lane.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from houghforest.data.arrays import Array, Floats
from houghforest.jit import cpu_features, inlined, kernel

WIDE = {"avx512vnni", "avx512bw"} <= cpu_features()
VNNI = WIDE or "avxvnni" in cpu_features()
BITS = 512 if WIDE else 256
INSTRUCTIONS = f"vnni{BITS}" if VNNI else "avx2"
"""The layout of `panels` depends on them."""

ROWS, COLUMNS = (8, 32) if WIDE else (4, 16)
"""Of a tile. A product's sides are multiples of these."""

RUN = 32
ZERO = 128
"""The left operand's bytes are unsigned, and this one stands for 0."""

LEFT_LENGTH, RIGHT_LENGTH = 214, 146
"""The greatest of a lane before rounding, which adds at most 4 to each: 218 * 150 < 2**15."""

single = np.float32

_IN_ODD_LANE = np.array([0, 0, 1, 1] * RUN, single)
_BYTES, _SHORTS, _WORDS = (ir.VectorType(ir.IntType(bits), BITS // bits) for bits in (8, 16, 32))
_HALVES = range(0, COLUMNS, _WORDS.count)


def least_steps(weights: Floats) -> Floats:
    """For each column, the finest step that keeps its lanes short enough."""
    lanes = weights.reshape(-1, RUN, 2, 2, weights.shape[1])
    return np.sqrt(np.square(lanes).sum((1, 3)).max((0, 1))) / RIGHT_LENGTH


@inlined
def quantise(values: Floats, out: Array) -> np.float32:
    """Write a row of the left operand, and return its step."""
    peak, longest = np.int32(0), single(1e-20)
    for start in range(0, len(values), 4 * RUN):
        run, both, odd = values[start : start + 4 * RUN], single(0), single(0)
        for k in range(len(run)):
            square = run[k] * run[k]
            both, odd = both + square, odd + square * _IN_ODD_LANE[k]
            # Positive floats are ordered like their bits, whose maximum vectorises.
            peak = max(peak, single(square).view(np.int32))
        longest = max(longest, odd, both - odd)
    highest = np.sqrt(np.int32(peak).view(single))
    step = max(highest / single(ZERO - 1), np.sqrt(longest) / single(LEFT_LENGTH))
    scale = single(1) / step
    for k in range(len(values)):
        out[k] = np.int32(values[k] * scale + single(ZERO + 0.5))
    return step


def panels(weights: Array) -> Array:
    """An int8 matrix as the right operand of `multiply_bytes`, a panel for each `COLUMNS`.

    Each run starts with the sums that cancel `ZERO`.
    """
    runs = weights.reshape(-1, RUN, 4, weights.shape[1] // COLUMNS, COLUMNS)
    runs = np.ascontiguousarray(runs.transpose(3, 0, 1, 4, 2))  # Panel, run, word, column, byte.
    lanes = -ZERO * runs.reshape(*runs.shape[:-1], 2, 2).sum((2, 5), np.int32)[:, :, None]
    starts = lanes.sum(-1, np.int32, keepdims=True) if VNNI else lanes.astype(np.int16)
    words = [starts.view(np.int32), runs.view(np.int32)]
    return np.concatenate(words, 2).reshape(-1, COLUMNS)


@kernel
def multiply_bytes(left: Array, right: Array, out: Array) -> None:
    """`out = (left - ZERO) @ weights`, for uint8 rows and the `panels` of the weights."""
    words, height = left.view(np.int32), len(right) * COLUMNS // out.shape[1]
    for panel in range(out.shape[1] // COLUMNS):
        for row in range(0, len(out), ROWS):
            _tile_of_bytes(words, right, out, row, panel * COLUMNS, panel * height)


@kernel
def multiply_shorts(left: Array, right: Array, out: Array) -> None:
    """For int16 rows. A word of `right` holds two consecutive entries of a column."""
    words = left.view(np.int32)
    for column in range(0, out.shape[1], COLUMNS):
        for row in range(0, len(out), ROWS):
            _tile_of_shorts(words, right, out, row, column, 0)


class _Tile:
    """Writes the instructions for one tile. Its sums are a vector for each half of each row."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        typed = zip(signature.args[:3], values, strict=False)
        self._left, self.right, self._out = (
            context.make_array(kind)(context, builder, value) for kind, value in typed
        )
        self._row, self.column, self.top = values[3:]
        self.builder, self.words = builder, builder.extract_value(self._left.shape, 1)
        self.totals = self.sums([_WORDS(None)] * len(_HALVES))

    def sums(self, starts: list) -> list:
        return [cgutils.alloca_once_value(self.builder, x) for x in starts * ROWS]

    def add(self, sums: list, terms: list) -> None:
        for total, term in zip(sums, terms, strict=True):
            self.builder.store(self.builder.add(self.builder.load(total), term), total)

    def halves(self, row: Any, column: Any, kind: Any) -> list:
        """`COLUMNS` words of the right operand."""
        places = (self._at(self.right, row, self.plus(column, half), kind) for half in _HALVES)
        return [self.builder.load(place, align=4) for place in places]

    def accumulate(self, sums: list, word: Any, halves: list) -> None:
        """Add the products of one word of each of the left operand's rows with each of `halves`."""
        builder, waiting = self.builder, iter(sums)
        for row in range(ROWS):
            place = self._at(self._left, self.plus(self._row, row), word, _WORDS.element)
            first = builder.insert_element(_WORDS(None), builder.load(place), _WORDS.element(0))
            spread = builder.shuffle_vector(first, first, _WORDS(None))
            for right, total in zip(halves, waiting, strict=False):
                left = builder.bitcast(spread, right.type)
                if VNNI:
                    builder.store(self._dot(builder.load(total), left, right), total)
                else:
                    self.add([total], [self.paired(left, right)])

    def paired(self, left: Any, right: Any) -> Any:
        """The products of two vectors, summed in adjacent pairs at twice the width."""
        name, wide = ("ub.sw", _SHORTS) if left.type == _BYTES else ("wd", _WORDS)
        return self._call(f"avx2.pmadd.{name}", wide, [left, right])

    def _dot(self, total: Any, left: Any, right: Any) -> Any:
        """`total`, plus the products within each word."""
        name = f"avx512.vpdp{'busd' if left.type == _BYTES else 'wssd'}.{BITS}"
        operands = [self.builder.bitcast(x, _WORDS) for x in (total, left, right)]
        return self._call(name, _WORDS, operands)

    def _call(self, name: str, result: Any, operands: list) -> Any:
        kind = ir.FunctionType(result, [x.type for x in operands])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.x86.{name}")
        return self.builder.call(function, operands)

    def store(self) -> None:
        for index, total in enumerate(self.totals):
            row, half = divmod(index, len(_HALVES))
            corner = self.plus(self._row, row), self.plus(self.column, _HALVES[half])
            self.builder.store(self.builder.load(total), self._at(self._out, *corner, _WORDS), 4)

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        with cgutils.for_range_slice(self.builder, start, stop, start.type(step)) as indices:
            yield indices

    def plus(self, index: Any, more: int) -> Any:
        return self.builder.add(index, index.type(more))

    def _at(self, array: Any, row: Any, column: Any, kind: Any) -> Any:
        builder = self.builder
        offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
        return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())


def _tile(write: Callable[[_Tile], None]) -> Any:
    """As a function of `left, right, out`, the tile's row and column, and a row of `right`."""

    def generate(*given: Any) -> None:
        tile = _Tile(*given)
        write(tile)
        tile.store()

    @intrinsic
    def typed(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any, top: Any) -> Any:
        words = types.int32[:, ::1]
        return types.void(words, words, words, *[types.intp] * 3), generate

    return typed


@_tile
def _tile_of_shorts(tile: _Tile) -> None:
    with tile.loop(tile.top, tile.words) as (word, _):
        tile.accumulate(tile.totals, word, tile.halves(word, tile.column, _SHORTS))


@_tile
def _tile_of_bytes(tile: _Tile) -> None:
    builder, zero = tile.builder, tile.words.type(0)
    with tile.loop(zero, tile.words, RUN) as (first, run):
        top = builder.add(tile.top, run)
        starts = tile.halves(builder.add(top, first), zero, _WORDS if VNNI else _SHORTS)
        sums = tile.totals if VNNI else tile.sums(starts)
        with tile.loop(first, tile.plus(first, RUN)) as (word, _):
            weights = tile.halves(builder.add(tile.plus(top, 1), word), zero, _BYTES)
            tile.accumulate(sums, word, weights)
        ones = _SHORTS([1] * _SHORTS.count)
        ends = starts * ROWS if VNNI else [tile.paired(builder.load(x), ones) for x in sums]
        tile.add(tile.totals, ends)
