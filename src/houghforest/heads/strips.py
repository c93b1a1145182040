"""Reading maps on lattices that are stretched over a box, or laid across its edges.

An edge's strip has `ACROSS` places that run inwards across the edge, and at each `ALONG` points
that span its length. Edges are in the order of a box's numbers: left, top, right, bottom. A strip
reaches `reach` times the box's side to either side. Outside a map, its border repeats.
"""

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.jit import inlined, kernel

ACROSS, ALONG = 12, 8
CHANNELS = 8
"""Of the maps that each edge reads."""

FINE_ACROSS, FINE_ALONG = 2 * ACROSS + 1, 2 * ALONG
"""Pixels are read on the strip's places, halfway between them, and at twice as many points."""

CUES = 12
FAINT = 27.0
"""Squared contrast, in bytes, below which a box's inside is not told from its surroundings."""

single = np.float32


@kernel
def lattice(maps: Floats, xyxy: Floats, offsets: Floats) -> Floats:
    """The mean of `(rows, columns, channels)` maps over a square lattice in each box.

    `offsets` are from a box's centre, in units of its sides.
    """
    rows, columns, channels = maps.shape
    flat, share = maps.reshape(rows * columns, channels), single(1 / len(offsets) ** 2)
    out = np.zeros((len(xyxy), channels), np.float32)
    for n, box in enumerate(xyxy):
        for down in offsets:
            for across in offsets:
                cells, weights = _corners(box, 0, 0.5 + across, 0.5 + down, rows, columns)
                for k in range(channels):
                    out[n, k] += share * _blend(flat, cells, weights, k)
    return out


@kernel
def read_strips(maps: Floats, xyxy: Floats, reach: float, out: Floats) -> None:
    """From `(rows, columns, 4 * CHANNELS)` to the first channels of `(n, 4, ACROSS, ALONG, _)`."""
    rows, columns, _ = maps.shape
    flat = maps.reshape(rows * columns, 4 * CHANNELS)
    for n, box in enumerate(xyxy):
        for edge in range(4):
            for i in range(ACROSS):
                for j in range(ALONG):
                    cells, weights = _strip_point(box, edge, i, j, reach, rows, columns)
                    for k in range(CHANNELS):
                        out[n, edge, i, j, k] = _blend(flat, cells, weights, edge * CHANNELS + k)


@kernel
def spread_strips(values: Floats, xyxy: Floats, reach: float, rows: int, columns: int) -> Floats:
    """The transpose of `read_strips`: each value is shared among the cells that it came from."""
    flat = np.zeros((rows * columns, 4, CHANNELS), np.float32)
    for n, box in enumerate(xyxy):
        for edge in range(4):
            for i in range(ACROSS):
                for j in range(ALONG):
                    cells, weights = _strip_point(box, edge, i, j, reach, rows, columns)
                    for corner in range(4):
                        cell, weight = cells[corner], weights[corner]
                        for k in range(CHANNELS):
                            flat[cell, edge, k] += weight * values[n, edge, i, j, k]
    return flat.reshape(rows * columns, 4 * CHANNELS)


@kernel
def read_cues(pixels: Array, xyxy: Floats, reach: float, out: Floats) -> None:
    """What the pixels say at each point of the strips, into the `CUES` channels after `CHANNELS`.

    In order: three of likeness to the box's inside, three of brightness against its surroundings,
    two of change across the edge and one along it, the change of likeness along it, the brightness
    itself, and a one. Most are relative to the box's own contrast, so they suit any colour.
    """
    crops = np.empty((pixels.shape[2], 4, FINE_ACROSS, FINE_ALONG), np.float32)
    planes = np.empty((4, 4, FINE_ACROSS, FINE_ALONG), np.float32)
    for n, box in enumerate(xyxy):
        _crop(pixels, box, reach, crops)
        ground = _measure(crops, planes)
        _summarise(planes, ground, out[n])


@inlined
def _inward(place: float, reach: float) -> float:
    return reach * (2 * place / (ACROSS - 1) - 1)


@inlined
def _across(box: Floats, edge: int, inward: float, rows: int, columns: int) -> tuple:
    place = box[edge] + inward * (box[edge ^ 2] - box[edge])
    return _between(place, rows, columns) if edge % 2 else _between(place, columns, 1)


@inlined
def _along(box: Floats, edge: int, share: float, rows: int, columns: int) -> tuple:
    place = box[1 - edge % 2] + share * (box[3 - edge % 2] - box[1 - edge % 2])
    return _between(place, columns, 1) if edge % 2 else _between(place, rows, columns)


@inlined
def _between(place: float, length: int, stride: int) -> tuple:
    """On one axis, the offsets of the cells before and after a place, and the latter's share."""
    place = min(place - 0.5, length - 1) if place > 0.5 else 0.0  # Also for NaN.
    before = int(place)
    after = min(before + 1, length - 1)
    return np.uint64(before * stride), np.uint64(after * stride), single(place - before)


@inlined
def _corners(box: Floats, edge: int, inward: float, share: float, rows: int, columns: int) -> tuple:
    """The four cells around a point, counted row after row, and their bilinear weights."""
    outer, inner, x = _across(box, edge, inward, rows, columns)
    before, after, y = _along(box, edge, share, rows, columns)
    cells, one = (outer + before, inner + before, outer + after, inner + after), single(1)
    return cells, ((one - x) * (one - y), x * (one - y), (one - x) * y, x * y)


@inlined
def _strip_point(
    box: Floats, edge: int, place: int, point: int, reach: float, rows: int, columns: int
) -> tuple:
    """`_corners` of one point of a strip. Reading and spreading must agree on it."""
    return _corners(box, edge, _inward(place, reach), (point + 0.5) / ALONG, rows, columns)


@inlined
def _blend(flat: Array, cells: tuple, weights: tuple, k: int) -> np.float32:
    above = single(flat[cells[0], k]) * weights[0] + single(flat[cells[1], k]) * weights[1]
    return above + single(flat[cells[2], k]) * weights[2] + single(flat[cells[3], k]) * weights[3]


@kernel
def _crop(pixels: Array, box: Floats, reach: float, crops: Floats) -> None:
    """Interpolated across the edge. Along it, the nearest pixel will do."""
    rows, columns, bands = pixels.shape
    flat, nearest = pixels.reshape(rows * columns, bands), np.empty(FINE_ALONG, np.uint64)
    for edge in range(4):
        for j in range(FINE_ALONG):
            before, after, y = _along(box, edge, (j + 0.5) / FINE_ALONG, rows, columns)
            nearest[j] = after if y > 0.5 else before
        for i in range(FINE_ACROSS):
            outer, inner, x = _across(box, edge, _inward((i - 1) / 2, reach), rows, columns)
            for k in range(bands):
                for j in range(FINE_ALONG):
                    first, second = flat[outer + nearest[j], k], flat[inner + nearest[j], k]
                    crops[k, edge, i, j] = single(first) + x * (single(second) - single(first))


@kernel
def _measure(crops: Floats, planes: Floats) -> float:
    """Fill in likeness, brightness and the two changes; returns the surroundings' brightness."""
    bands, ground, energy = len(crops), 0.0, FAINT
    size, quarter = 4 * FINE_ACROSS * FINE_ALONG, FINE_ALONG // 4
    flat = planes.reshape(4, size)
    likeness, brightness, across, along = flat[0], flat[1], flat[2], flat[3]
    planes.fill(0)
    for band in range(bands):
        crop = crops[band]
        outside = _mean(crop[:, : ACROSS // 2])
        contrast = _mean(crop[:, -ACROSS // 2 :, quarter:-quarter]) - outside
        ground, energy = ground + float(outside) / bands, energy + float(contrast) ** 2
        values = crop.reshape(size)
        for i in range(size):
            likeness[i] += (values[i] - outside) * contrast
            brightness[i] += (values[i] - outside) * single(1 / bands)
        inner, next_point = values[FINE_ALONG:], values[1:]
        for i in range(size - FINE_ALONG):
            across[i] += abs(inner[i] - values[i])
            along[i] += abs(next_point[i] - values[i])
    for i in range(size):
        likeness[i] = min(max(likeness[i] * single(1 / energy), single(-0.5)), single(1.5))
        across[i], along[i] = np.sqrt(across[i]), np.sqrt(along[i])
    return ground


@inlined
def _mean(values: Floats) -> np.float32:
    """With NumPy's own, loading the kernel would import SciPy."""
    total = single(0)
    for edge in range(4):
        for i in range(values.shape[1]):
            for j in range(values.shape[2]):
                total += values[edge, i, j]
    return total / single(values.size)


@inlined
def _summarise(planes: Floats, ground: float, out: Floats) -> None:
    likeness, brightness, across, along = planes[0], planes[1], planes[2], planes[3]
    bright = change = single(0)
    for edge in range(4):
        for i in range(FINE_ACROSS - 1):
            for j in range(FINE_ALONG):
                bright += abs(brightness[edge, i, j])
                change += across[edge, i, j]
    count = 4 * (FINE_ACROSS - 1) * FINE_ALONG
    per_bright, per_change = single(1 / (bright / count + 4)), single(1 / (change / count + 0.4))
    for edge in range(4):
        for i in range(ACROSS):
            for j in range(ALONG):
                cues, middle, first = out[edge, i, j, CHANNELS:], 2 * i + 1, 2 * j
                for step in range(3):
                    cues[step] = _pair(likeness, edge, 2 * i + step, first)
                    cues[3 + step] = _pair(brightness, edge, 2 * i + step, first) * per_bright
                cues[6] = _pair(across, edge, middle - 1, first) * per_change
                cues[7] = _pair(across, edge, middle, first) * per_change
                cues[8] = along[edge, middle, first] * per_change
                cues[9] = abs(likeness[edge, middle, first] - likeness[edge, middle, first + 1])
                cues[10] = (brightness[edge, middle, first] + single(ground - 128)) / single(64)
                cues[11] = 1


@inlined
def _pair(plane: Floats, edge: int, place: int, first: int) -> np.float32:
    return (plane[edge, place, first] + plane[edge, place, first + 1]) * single(0.5)
