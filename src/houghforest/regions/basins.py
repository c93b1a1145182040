"""The smallest regions: basins of a contour map, and the borders between them."""

from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data.arrays import Array, Floats, Ints
from houghforest.jit import kernel

# Lightness changes with shading as much as with surface, so hue and saturation count for more.
LAB_WEIGHTS = np.array([1, 2, 2], np.float32)
FLOOD_LEVELS = 1024
DIMPLE_DEPTH = 0.3


class Borders(NamedTuple):
    """Each pair of regions that touch, once, with the lower number first."""

    pairs: Ints
    length: Floats
    strength: Floats
    """The mean of the contour map along the border."""


def to_lab(image: Array) -> Floats:
    """An 8-bit image as weighted CIELAB. Bands after the third are appended on the scale of L."""
    image = image[..., [0, 1, 1]] if image.shape[2] == 2 else image
    lab = cv2.cvtColor(np.ascontiguousarray(image[..., :3]), cv2.COLOR_RGB2Lab)
    bands = np.concatenate([lab, image[..., 3:]], axis=2).astype(np.float32)
    bands[..., 1:3] = (bands[..., 1:3] - 128) * LAB_WEIGHTS[1:] * 2.55
    return bands / np.float32(2.55)


def gradient_size(bands: Floats, blur: float) -> Floats:
    """How fast `(height, width, bands)` changes per pixel, after a Gaussian blur."""
    smooth = cv2.GaussianBlur(bands, (0, 0), blur)
    across, down = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    squares = (across * across + down * down).reshape(bands.shape)
    return np.sqrt(squares @ np.ones(bands.shape[2], np.float32)) / 8


def flood(contours: Floats, least_area: int) -> Ints:
    """Number the watershed basins of a contour map from 0, filling in those under `least_area`."""
    # Faint dimples give flat areas basins too. Otherwise a soft edge would lie inside one region.
    spacing = 2 * np.sqrt(least_area)
    rows, columns = (
        np.abs(np.arange(n, dtype=np.float32) / spacing % 1 - 0.5) for n in contours.shape
    )
    contours = contours + DIMPLE_DEPTH * (rows[:, None] + columns)
    # The square root spends the levels on faint contours, where most pixels are.
    heights = np.sqrt(contours / contours.max()) * (FLOOD_LEVELS // 2 - 1)
    passes = np.full((*contours.shape, 2), FLOOD_LEVELS, np.uint16)
    passes[:, :-1, 0] = heights[:, :-1] + heights[:, 1:]
    passes[:-1, :, 1] = heights[:-1] + heights[1:]
    order = np.argsort(passes, axis=None, kind="stable")[: passes.size - sum(contours.shape)]
    return _join_small_basins(order, contours.shape[0], contours.shape[1], least_area)


@kernel
def find_root(parent: Ints, node: int) -> int:
    """The representative of a node's set in a union-find forest."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _join_small_basins(order: Ints, height: int, width: int, least_area: int) -> Ints:
    parent = np.arange(height * width)
    area = np.ones(height * width, np.int32)
    for crossing in order:
        pixel = crossing >> 1
        large = find_root(parent, pixel)
        small = find_root(parent, pixel + (width if crossing & 1 else 1))
        if area[large] < area[small]:
            large, small = small, large
        if large != small and area[small] < least_area:
            parent[small] = large
            area[large] += area[small]
    number = np.full(height * width, -1, np.int32)
    count = 0
    for pixel in range(height * width):
        root = find_root(parent, pixel)
        if number[root] < 0:
            number[root] = count
            count += 1
        number[pixel] = number[root]
    return number.reshape(height, width)


def find_borders(regions: Ints, contours: Floats) -> Borders:
    """The borders in a map of region numbers, each of which covers one connected piece."""
    table = _tally_borders(regions, contours, int(regions.max()) + 1)
    return Borders(table[:, :2].astype(np.int32), table[:, 2], table[:, 3] / table[:, 2])


@kernel
def _tally_borders(regions: Ints, contours: Floats, count: int) -> Floats:
    """Rows of first region, second region, length and summed contour."""
    height, width = regions.shape
    # Connected regions form a planar graph, which has under three edges a node.
    table = np.zeros((3 * count, 4))
    newest, older = np.full(count, -1), np.empty(3 * count, np.int64)
    rows = 0
    for y in range(height):
        for x in range(width):
            for v, u in ((y, min(x + 1, width - 1)), (min(y + 1, height - 1), x)):
                if regions[y, x] == regions[v, u]:
                    continue
                low, high = min(regions[y, x], regions[v, u]), max(regions[y, x], regions[v, u])
                row = newest[low]
                while row >= 0 and table[row, 1] != high:
                    row = older[row]
                if row < 0:
                    row, rows = rows, rows + 1
                    table[row, 0], table[row, 1] = low, high
                    older[row], newest[low] = newest[low], row
                table[row, 2] += 1
                table[row, 3] += (contours[y, x] + contours[v, u]) / 2
    return table[:rows]


def region_sums(regions: Ints, values: Floats) -> Floats:
    """The sum of `(height, width, channels)` over each region, `(regions, channels)`."""
    rows = np.ascontiguousarray(values, np.float32).reshape(regions.size, -1)
    return _sum_rows(regions.ravel(), rows, int(regions.max()) + 1)


@kernel
def _sum_rows(regions: Ints, rows: Floats, count: int) -> Floats:
    sums = np.zeros((count, rows.shape[1]))
    for pixel in range(len(regions)):
        for channel in range(rows.shape[1]):
            sums[regions[pixel], channel] += rows[pixel, channel]
    return sums
