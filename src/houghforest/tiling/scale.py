"""The working scale, learned from the boxes, and the tiles that cover an image at that scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.storage.schema import stored
from houghforest.tiling.tiles import Tile, Tiling

LARGEST_CELLS = 24
"""An object whose longer side spans more cells is left to a coarser level, if there is one."""

SMALLEST_CELLS = 1.5
"""At a coarse level, a smaller object is ignored."""

LEVEL_RATIO, MOST_LEVELS = 3.0, 64
TILE_CELLS = 40, 80
"""The range of a tile's side. Within it, tiles are as large as the training images were."""

MAX_ENLARGEMENT = 6
"""Past this, more cells hold no more information."""

CROPPED = 0.9

USUAL_IMAGES, PIECE_OBJECTS, PIECE_PIXELS = 30, 3, 640
"""Fewer images count as up to that many pieces, each with at least these objects and this side."""


def are_crops(labels: Sequence[Detections]) -> bool:
    """Whether the typical box fills its image, whose size then says nothing about scenes."""
    shares = [share for x in labels for share in boxes.areas(x.xyxy) / np.prod(x.size)]
    return bool(shares and np.median(shares) > CROPPED)


def moments(values: Floats, groups: Ints, count: int = 0) -> tuple[Floats, Floats]:
    """The mean and the deviation of the values in each group; 0 for an empty one."""
    members = np.bincount(groups, minlength=count).clip(1)
    means = np.bincount(groups, values, count) / members
    return means, np.sqrt(np.bincount(groups, (values - means[groups]) ** 2, count) / members)


def spread_within(values: Floats, groups: Ints) -> float:
    """The deviation of values from the means of their groups."""
    return float(np.sqrt(np.mean(moments(values, groups)[1][groups] ** 2)))


class Resolution(NamedTuple):
    """How finely to look. Sizes are square roots of areas, with every class counted equally.

    Attributes:
        image_cells: What a typical image gets, unless one of the others overrides it.
        small_cells: The least size of the object at the lower quartile.
        usual_cells: The greatest size of the median object.
        dear_cells: An image is not enlarged for more than these. Its cells shrink instead, down to
            half their side, so that several share the cost of one.
    """

    image_cells: int
    small_cells: float
    usual_cells: float
    dear_cells: float = 0

    def scale(self, labels: Sequence[Detections], cell: int) -> "Scale":
        return Scale.learn(labels, self, cell)


class Sizes(NamedTuple):
    """The sizes of the training objects.

    Attributes:
        sides: `(n, 2)` in pixels; if objects follow the image, in those of a typical one.
        images: The least, typical and greatest size of the images.
    """

    sides: Floats
    classes: Ints
    images: tuple[float, float, float]
    follow_image: bool

    @classmethod
    def of(cls, labels: Sequence[Detections], in_pixels: bool = False) -> "Sizes":
        images = np.sqrt([np.prod(objects.size, dtype=float) for objects in labels])
        typical = _rounded(np.median(images))
        sides = np.concatenate([boxes.sides(objects.xyxy) for objects in labels])
        classes = np.concatenate([objects.class_id for objects in labels])
        relative = np.repeat(images / typical, [len(objects) for objects in labels])
        if in_pixels or are_crops(labels):
            # Sizes in pixels hold in any image, so no size of image is cause to doubt them.
            return cls(sides, classes, (1.0, typical, 1e6), False)
        follow = _follows_image(np.sqrt(sides.prod(1)), relative, classes)
        sides = sides / relative[:, None] if follow else sides
        return cls(sides, classes, (float(images.min()), typical, float(images.max())), follow)

    def quantile(self, values: Floats, share: float) -> float:
        """Of one value for each object, with every class counted equally."""
        weights = 1 / np.bincount(self.classes)[self.classes]
        return np.quantile(values, share, weights=weights, method="inverted_cdf").item()


@stored("cell step image_sizes follows_image levels tile margin", "scale levels")
@dataclass(frozen=True)
class Scale(Tiling):
    """How large a cell is in an image.

    Attributes:
        cell: The side of a cell in a view's pixels.
        step: The side of a cell at the finest level, in pixels of a typical training image.
        image_sizes: The least, typical and greatest size (root of the area) of those images.
        follows_image: Whether objects grow with the image, as in photographs of mixed resolution,
            or keep their size in pixels, as in crops from one instrument.
        levels: Each level's multiple of `step`.
        tile: The most cells along the side of a tile.
        margin: The cells by which a tile reaches past its core: half of a large object.
    """

    cell: int
    step: float
    image_sizes: tuple[float, float, float]
    follows_image: bool
    levels: tuple[float, ...]
    tile: int
    margin: int

    def __post_init__(self) -> None:
        lengths = self.step, *self.image_sizes, *self.levels
        in_range = (
            min(lengths) >= 0.01 and max(lengths) < 1e7 and 0 < len(self.levels) <= MOST_LEVELS
        )
        if not (in_range and 0 <= 3 * self.margin <= self.tile and 8 <= self.tile <= 1024):
            raise ValueError("the working scale is out of range")

    @classmethod
    def learn(cls, labels: Sequence[Detections], resolution: Resolution, cell: int) -> "Scale":
        """From each training image's objects."""
        known = Sizes.of(labels)
        sides, typical, quantile = known.sides, known.images[1], known.quantile
        sizes = np.sqrt(sides.prod(1))
        step = max(
            _piece(labels, typical) / np.sqrt(resolution.image_cells),
            quantile(sizes, 0.5) / resolution.usual_cells,
        )
        # Neither a rare class of small objects nor a common one may be lost.
        small = min(quantile(sizes, 0.25), np.quantile(sizes, 0.25))
        step = min(step, small / resolution.small_cells)
        step = _rounded(max(step, cell / MAX_ENLARGEMENT))
        if resolution.dear_cells:
            mean = np.sqrt(np.mean([np.prod(objects.size, dtype=float) for objects in labels]))
            whole = _piece(labels, typical if known.follow_image else mean)
            dear = whole / np.sqrt(resolution.dear_cells)
            cell = int(np.clip(round(cell * step / min(dear, cell)), cell // 2, cell))

        longest, levels = quantile(sides.max(1), 0.95) / step, [1.0]
        while longest / levels[-1] > LARGEST_CELLS:
            levels.append(levels[-1] * LEVEL_RATIO)
        margin = int(min(longest, LARGEST_CELLS) / 2) + 2
        spans = np.array([max(objects.size) for objects in labels]) / step
        if known.follow_image:
            spans *= typical / np.sqrt([np.prod(objects.size, dtype=float) for objects in labels])
        tile = int(np.clip(max(spans.max() + 1, 5 * margin), *TILE_CELLS))
        return cls(cell, step, known.images, known.follow_image, tuple(levels), tile, margin)

    def suits(self, xyxy: Floats, level: int) -> tuple[Bools, Bools]:
        wanted = np.ones(len(xyxy), bool)
        if level > 0:
            wanted &= boxes.areas(xyxy) >= SMALLEST_CELLS**2
        if level < len(self.levels) - 1:
            wanted &= boxes.sides(xyxy).max(1) <= 1.25 * LARGEST_CELLS
        return wanted, np.zeros(len(xyxy), bool)

    def growth(self, size: tuple[int, int]) -> float:
        """The size of an image of this width and height, over that of a typical training image."""
        least, typical, greatest = self.image_sizes
        if not self.follows_image:  # `typical` is rounded, which `step` otherwise makes up for.
            typical = min(max(typical, least), greatest)
        return float(np.sqrt(size[0] * size[1]) / typical)

    def expected(self, size: tuple[int, int]) -> float:
        """The scale of such an image, were it one of the training images."""
        return self.growth(size) if self.follows_image else 1.0

    def facts(self) -> dict[str, Any]:
        return {"cell_pixels": round(self.step, 2), "scale_follows_image": self.follows_image}

    def tiles(self, size: tuple[int, int], scale: float | None = None) -> list[Tile]:
        tiles, step = [], self.step * (scale or self.expected(size))
        for level, multiple in enumerate(self.levels):
            least = 0.7 * LARGEST_CELLS / LEVEL_RATIO if level else 0
            across, down = (self._cuts(length, step * multiple) for length in size)
            for (y, rows, core_y), (x, columns, core_x) in product(down, across):
                window, core = (
                    (x[0], y[0], x[1], y[1]),
                    (core_x[0], core_y[0], core_x[1], core_y[1]),
                )
                tiles.append(Tile(window, (columns, rows), core, level, least))
        return tiles

    def zoomed(self, tile: Tile, zoom: float, window: tuple[int, ...] | None = None) -> list[Tile]:
        """Tiles that show a window of one `zoom` times as large, and answer for its core there."""
        x0, y0, x1, y1 = window = window or tile.window
        tiles = self.tiles((x1 - x0, y1 - y0), np.sqrt(tile.step.prod()) / zoom / self.step)
        parts = (part.within(window, tile.core) for part in tiles if not part.level)
        return [part for part in parts if boxes.sides(np.array(part.core)).min() > 0]

    def _cuts(self, length: int, step: float) -> list[tuple[Sequence[int], int, Sequence[float]]]:
        """Along one axis, each tile's pixels, its number of cells, and its core."""
        cells = max(round(length / step), 1)
        count = max(-(-(cells - 2 * self.margin) // (self.tile - 2 * self.margin)), 1)
        own = -(-(cells + 2 * self.margin * (count - 1)) // count)
        span = min(max(round(own * length / cells), 1), length)
        starts = np.linspace(0, length - span, count).round().astype(int)
        seams = [-np.inf, *((starts[1:] + starts[:-1] + span) / 2).tolist(), np.inf]
        return [((x, x + span), own, seams[i : i + 2]) for i, x in enumerate(starts.tolist())]


def _piece(labels: Sequence[Detections], typical: float) -> float:
    """The size of what counts as one image, so that a mosaic is seen as finely as its parts."""
    pieces = min(USUAL_IMAGES, sum(map(len, labels)) / PIECE_OBJECTS) / len(labels)
    if pieces <= 1 or typical <= PIECE_PIXELS:
        return typical
    labelled = [np.ptp(each.xyxy.reshape(-1, 2), axis=0).prod() for each in labels if len(each)]
    return float(np.clip(np.sqrt(np.median(labelled) / pieces), PIECE_PIXELS, typical))


def _follows_image(sizes: Floats, image_sizes: Floats, classes: Ints) -> bool:
    """Whether objects of a class are more alike as shares of their images than in pixels."""
    as_shares, in_pixels = (spread_within(np.log(x), classes) for x in (sizes / image_sizes, sizes))
    return as_shares**2 < 0.9 * in_pixels**2 - 1e-9


def _rounded(length: float) -> float:
    """To a sixth of an octave, so that a few more labels leave the cached features usable."""
    return float(2 ** (np.round(6 * np.log2(length)) / 6))
