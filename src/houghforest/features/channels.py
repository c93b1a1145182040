"""The classic channels of Gall and Lempitsky: colour, derivatives and gradient orientations.

Each is taken under a 5 x 5 minimum and a 5 x 5 maximum. After those filters a pixel says little
that its neighbour does not, so every second row and column is kept.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.jit import kernel

ORIENTATIONS, DERIVATIVES = 9, 4
FILTER, STRIDE = 5, 2

CONTRAST_WINDOW, FAINT_EDGE, EDGE_GAIN = 15, 12.0, 90.0
"""Gradients are divided by the mean of those around them plus `FAINT_EDGE`, to discount light."""


def plain_channels(pixels: Array) -> list[Array]:
    """Groups of `(height, width, k)` bytes. Three bands are RGB and become Lab; others stay."""
    if pixels.shape[2] == 3:
        colour = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab)
        grey = cv2.extractChannel(colour, 0)
    else:
        colour, grey = pixels, pixels.mean(2).astype(np.uint8)
    orders = (1, 0), (0, 1), (2, 0), (0, 2)
    slopes = [cv2.Sobel(grey, cv2.CV_32F, *order) for order in orders]
    derivatives = cv2.merge([cv2.convertScaleAbs(slope, alpha=0.5) for slope in slopes])
    strength, angle = cv2.cartToPolar(slopes[0], slopes[1])
    contrast = cv2.blur(strength, (CONTRAST_WINDOW, CONTRAST_WINDOW))
    binned = _bin(strength, contrast, angle)
    return [colour, derivatives, cv2.blur(binned, (FILTER, FILTER))]


def extremes(groups: Sequence[Array], margin: int) -> Array:
    """Every channel's minimum and maximum, with the border repeated `margin` times all round."""
    height, width, _ = groups[0].shape
    count = 2 * sum(group.shape[2] for group in groups)
    out = np.empty((height // STRIDE + 2 * margin, width // STRIDE + 2 * margin, count), np.uint8)
    first = 0
    for group in groups:
        _filter(group.reshape(height, -1), group.shape[2], out, margin, first)
        first += 2 * group.shape[2]
    out[:, :margin], out[:, -margin:] = out[:, margin, None], out[:, -margin - 1, None]
    out[:margin], out[-margin:] = out[margin], out[-margin - 1]
    return out


@kernel
def _bin(strength: Floats, contrast: Floats, angle: Floats) -> Array:
    """Share each gradient between the two orientations nearest to it."""
    single, (height, width) = np.float32, strength.shape
    out = np.zeros((height, width, ORIENTATIONS), np.uint8)
    for y in range(height):
        for x in range(width):
            edge = strength[y, x] * single(EDGE_GAIN) / (contrast[y, x] + single(FAINT_EDGE))
            edge, place = min(edge, single(255)), angle[y, x] * single(ORIENTATIONS / np.pi)
            before = np.uint32(place)
            further = edge * (place - single(before))
            out[y, x, before % np.uint32(ORIENTATIONS)] = np.int32(edge - further)
            out[y, x, np.uint32(before + 1) % np.uint32(ORIENTATIONS)] = np.int32(further)
    return out


@kernel
def _filter(rows: Array, count: int, out: Array, margin: int, first: int) -> None:
    """Filter rows of `count` interleaved channels, down and then across, into `out`."""
    height, length = rows.shape
    reach = FILTER // 2 * count
    low, high = np.empty(length + 2 * reach, np.uint8), np.empty(length + 2 * reach, np.uint8)
    lowest, highest = np.empty(length, np.uint8), np.empty(length, np.uint8)
    for y in range(height // STRIDE):
        low.fill(255)
        high.fill(0)
        for row in rows[max(y * STRIDE - FILTER // 2, 0) : y * STRIDE + FILTER // 2 + 1]:
            _widen(low[reach:], high[reach:], row, row, length)
        lowest.fill(255)
        highest.fill(0)
        for shift in range(0, FILTER * count, count):
            _widen(lowest, highest, low[shift:], high[shift:], length)
        line = out[y + margin].ravel()
        for x in range(length // count // STRIDE):
            source, target = x * STRIDE * count, (x + margin) * out.shape[2] + first
            for k in range(count):
                line[np.uint64(target + 2 * k)] = lowest[np.uint64(source + k)]
                line[np.uint64(target + 2 * k + 1)] = highest[np.uint64(source + k)]


@kernel
def _widen(low: Array, high: Array, lower: Array, higher: Array, length: int) -> None:
    for i in range(length):
        low[i] = min(low[i], lower[i])
    for i in range(length):
        high[i] = max(high[i], higher[i])
