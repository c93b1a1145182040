"""Nested regions: basins are merged cheapest first, and the merging is cut at a few levels."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import scipy

from houghforest.data.arrays import Floats, Ints
from houghforest.jit import kernel
from houghforest.regions.basins import (
    Borders,
    find_borders,
    find_root,
    flood,
    gradient_size,
    region_sums,
)

LEVELS = 13
COARSEST_COUNT = 3
BASIN_AREA = 24
FINEST_AREA = 400
"""The mean area in pixels of a finest region."""

CONTOUR_BLUR = 0.8
TEXTURE_BLUR = 3.0
TEXTURE_WEIGHT = 6.0
CONTOUR_WEIGHT = 2.0


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Every distinct region of every level. Finest regions come first, and parts before wholes.

    Attributes:
        finest: `(height, width)`, the finest region of each pixel.
        parts: Sparse `(regions, finest regions)`, one where the second lies in the first.
        borders: Between finest regions.
    """

    finest: Ints
    parts: "scipy.sparse.csr_array"
    borders: Borders

    def __len__(self) -> int:
        return self.parts.shape[0]

    def sums(self, values: Floats) -> Floats:
        """The sum of `(height, width, channels)` over each region."""
        return self.parts @ region_sums(self.finest, values)

    def histograms(self, bins: Ints, count: int, stride: int = 1) -> Floats:
        """Each region's counts of a map of bin numbers, given at every `stride`-th pixel."""
        cells = self.finest[::stride, ::stride] * count + bins
        counts = np.bincount(cells.ravel(), minlength=self.parts.shape[1] * count)
        return self.parts @ counts.reshape(-1, count).astype(np.float32)

    @cached_property
    def areas(self) -> Floats:
        return self.parts @ np.bincount(self.finest.ravel())

    @cached_property
    def boxes(self) -> Floats:
        """Each region's extent, `(regions, 4)`."""
        finest = _extents(self.finest, self.parts.shape[1])[self.parts.indices]
        starts = self.parts.indptr[:-1]
        low, high = np.minimum.reduceat(finest, starts), np.maximum.reduceat(finest, starts)
        return np.hstack([low[:, :2], high[:, 2:]])

    @cached_property
    def ellipses(self) -> tuple[Floats, Floats]:
        """Centroids `(regions, 2)` and covariances `(regions, 2, 2)`, x before y."""
        y, x = np.indices(self.finest.shape, np.float32) + 0.5
        moments = self.sums(np.dstack([x, y, x * x, x * y, x * y, y * y])) / self.areas[:, None]
        centroids = moments[:, :2]
        spread = moments[:, 2:].reshape(-1, 2, 2) - centroids[:, :, None] * centroids[:, None]
        # A pixel is a unit square and not a point, which keeps a line's ellipse from collapsing.
        return centroids, spread + np.eye(2) / 12


def build_hierarchy(lab: Floats, finest_area: float = FINEST_AREA) -> Hierarchy:
    """The regions of an image that `to_lab` converted."""
    contours = gradient_size(lab, CONTOUR_BLUR)
    texture = TEXTURE_WEIGHT * cv2.GaussianBlur(contours, (0, 0), TEXTURE_BLUR)
    basins = flood(contours, min(BASIN_AREA, max(round(finest_area / 4), 2)))
    borders = find_borders(basins, contours)
    finest_count = max(basins.size / finest_area, COARSEST_COUNT)
    levels = _merge(
        borders.pairs,
        CONTOUR_WEIGHT * borders.strength,
        region_sums(basins, np.dstack([lab, texture])),
        np.bincount(basins.ravel()).astype(np.float64),
        np.geomspace(finest_count, COARSEST_COUNT, LEVELS).round().astype(np.int64),
    )
    _, one_basin, numbers = np.unique(levels[0], return_index=True, return_inverse=True)
    finest = numbers.astype(np.int32)[basins]
    return Hierarchy(
        finest, _distinct_regions(levels[:, one_basin]), find_borders(finest, contours)
    )


@kernel
def _merge(pairs: Ints, strength: Floats, sums: Floats, area: Floats, counts: Ints) -> Ints:
    """Each basin's root when `counts[level]` regions are left, `(levels, basins)`."""
    parent = np.arange(len(area))
    levels = np.empty((len(counts), len(area)), np.int64)
    queue = [(0.0, border) for border in range(len(pairs))]
    left = len(area)
    for level in range(len(counts)):
        while queue and left > counts[level]:
            queued_cost, border = heapq.heappop(queue)
            a, b = find_root(parent, pairs[border, 0]), find_root(parent, pairs[border, 1])
            if a == b:
                continue
            contrast = 0.0
            for channel in range(sums.shape[1]):
                contrast += (sums[a, channel] / area[a] - sums[b, channel] / area[b]) ** 2
            # Ward's criterion with the contour added. The 1 makes flat areas merge evenly.
            size = area[a] * area[b] / (area[a] + area[b])
            cost = np.sqrt(size) * (np.sqrt(contrast) + strength[border] + 1)
            if cost > queued_cost:
                heapq.heappush(queue, (cost, border))
                continue
            parent[b] = a
            area[a] += area[b]
            for channel in range(sums.shape[1]):
                sums[a, channel] += sums[b, channel]
            left -= 1
        for basin in range(len(area)):
            levels[level, basin] = find_root(parent, basin)
    return levels


def _distinct_regions(levels: Ints) -> "scipy.sparse.csr_array":
    """Membership of the finest regions, from their roots at each level."""
    count = levels.shape[1]
    sizes = np.stack([np.bincount(roots)[roots] for roots in levels])
    # A root keeps its region from level to level unless the region grew.
    grew = np.diff(sizes, axis=0, prepend=0) > 0
    level, member = np.nonzero(grew)
    _, region = np.unique(level * (levels.max() + 1) + levels[grew], return_inverse=True)
    shape = (region.max() + 1, count)
    return scipy.sparse.csr_array((np.ones(len(region), np.float32), (region, member)), shape)


@kernel
def _extents(regions: Ints, count: int) -> Floats:
    boxes = np.zeros((count, 4))
    boxes[:, :2] = np.inf
    for y in range(regions.shape[0]):
        for x in range(regions.shape[1]):
            box = boxes[regions[y, x]]
            box[0], box[1] = min(box[0], x), min(box[1], y)
            box[2], box[3] = max(box[2], x + 1), max(box[3], y + 1)
    return boxes
