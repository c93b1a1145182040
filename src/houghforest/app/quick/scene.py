"""A tile of an image with what no edit changes: its tokens, and the regions found in it so far."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.app.outlines import Encoded, Region
from houghforest.app.pictures import OpenImage
from houghforest.data import boxes
from houghforest.data.arrays import Bools, Floats, Ints, normalised
from houghforest.features.tokens import tokens_of
from houghforest.networks.dinov2 import PATCH, Backbone
from houghforest.runtime import Runtime
from houghforest.tiling.scale import Scale
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import resize

BACKBONE = Backbone()
SMALL_CELLS = 2.5
"""The size of the object at the lower quartile."""
LEAST_CELLS, TILE_CELLS, MARGIN_CELLS = 26, 64, 6
SQUEEZE = 1.6
"""An image is shrunk by up to this much to fit fewer tiles."""
SMALLEST_CELL = 4.0
ENCODED_CELL = 12
"""The side of a cell in what SAM sees."""
COLOUR_UNITS = np.array([200, 100, 100], np.float32)
"""Of L, a and b, which follow each token: classes often differ in little else."""
SAMPLES = 24
"""The points that stand for a region."""

_TURNS = np.arange(SAMPLES) * np.pi * (3 - np.sqrt(5))
_DISC = (
    np.sqrt((np.arange(SAMPLES) + 0.5) / SAMPLES)[:, None] * np.c_[np.cos(_TURNS), np.sin(_TURNS)]
)


def small_size(xyxy: Floats) -> float:
    """That of the lower quartile, in pixels."""
    return float(np.exp(np.quantile(boxes.log_sizes(xyxy), 0.25)))


def tiles_of(size: tuple[int, int], small: float) -> list[Tile]:
    """The tiles of an image whose small objects have this size in pixels."""
    step = min(max(small / SMALL_CELLS, SMALLEST_CELL), np.sqrt(np.prod(size)) / LEAST_CELLS)
    for across in 1, 2, 3:
        cells = across * (TILE_CELLS - 2 * MARGIN_CELLS) + 2 * MARGIN_CELLS
        if max(size) / step <= SQUEEZE * cells:
            step = max(step, max(size) / cells)
            break
    scale = Scale(PATCH, float(step), (1.0, 1.0, 1.0), False, (1.0,), TILE_CELLS, MARGIN_CELLS)
    return scale.tiles(size)


def summed_tokens(rgb: Floats, runtime: Runtime) -> Floats:
    """`(rows, columns, width)` of unit length: the sum of the backbone's taps."""
    taps = tokens_of(rgb, BACKBONE, runtime)
    return normalised(taps.reshape(*taps.shape[:2], len(BACKBONE.taps), -1).sum(2, np.float32))


class Candidate(NamedTuple):
    """A region that may be an object, with `SAMPLES` points in it."""

    region: Region
    points: Floats

    @classmethod
    def of(cls, region: Region) -> "Candidate":
        side, corner, sides = 12, region.box[:2], boxes.sides(region.box)
        mask = np.zeros((side, side), np.uint8)
        ring = ((region.ring - corner) / sides * (side - 1)).round().astype(np.int32)
        inside = np.argwhere(cv2.fillPoly(mask, [ring], 1))[:, ::-1]
        picked = inside[np.linspace(0, len(inside) - 1, SAMPLES).astype(int)]
        return cls(region, corner + (picked + 0.5) / side * sides)


def points_in(xyxy: Floats) -> Floats:
    """`(n, SAMPLES, 2)`, spread over the middle of each box."""
    return boxes.centres(xyxy)[:, None] + 0.45 * _DISC * boxes.sides(xyxy)[:, None]


@dataclass(eq=False)
class Scene:
    """Its `tokens` are `(cells, width)`. `encoded` gives SAM's view, which is too large to keep."""

    tile: Tile
    tokens: Floats
    encoded: Callable[[], Encoded]
    candidates: list[Candidate] = field(default_factory=list)
    asked: Bools = field(init=False)
    _asking: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self.asked = np.zeros(self.tile.size[::-1], bool)

    @staticmethod
    def tokens_in(image: OpenImage, tile: Tile, runtime: Runtime) -> Floats:
        rgb = image.rgb(tile.window, (PATCH * tile.size[0], PATCH * tile.size[1]))
        colours = cv2.cvtColor(resize(rgb, tile.size) / np.float32(255), cv2.COLOR_RGB2Lab)
        tokens = np.dstack([summed_tokens(rgb, runtime), colours / COLOUR_UNITS])
        return tokens.reshape(np.prod(tile.size), -1)

    @property
    def boxes(self) -> Floats:
        """Those of the candidates."""
        return boxes.as_boxes([each.region.box for each in self.candidates])

    def cells(self, points: Floats) -> Ints:
        """The number of the cell under each point of the image."""
        column, row = np.moveaxis(self.tile.to_cells(points).astype(int), -1, 0)
        columns, rows = self.tile.size
        return row.clip(0, rows - 1) * columns + column.clip(0, columns - 1)

    def ask(
        self, promise: Floats, usual: Floats, longest: float, most: int, seconds: float
    ) -> bool:
        """Prompt SAM at new cells, best first, where the map of `promise` is positive.

        Returns whether cells remain after `most` prompts, or after the one that passes `seconds`.
        `usual` is an object's width and height.
        """
        tile, reach = self.tile, max(1.25 * longest, 3 * self.tile.step.max())
        gap = int(0.3 * np.min(usual / tile.step))
        order = np.argsort(-promise, axis=None)[: np.count_nonzero(promise > 0)]
        with self._asking:
            end = time.monotonic() + seconds
            for row, column in zip(*np.unravel_index(order, promise.shape), strict=True):
                if self.asked[row, column]:
                    continue
                if (most := most - 1) < 0:
                    return True
                top, left = max(row - gap, 0), max(column - gap, 0)
                self.asked[top : row + gap + 1, left : column + gap + 1] = True
                point = tile.to_image(np.array([column, row]) + 0.5)
                within = np.r_[point - reach, point + reach]
                self._keep(self.encoded().regions(inside=point, within=within))
                most *= time.monotonic() < end
        return False

    def _keep(self, regions: list[Region]) -> None:
        """A region that was found before counts once."""
        for region in regions:
            overlaps = boxes.iou(region.box[None], self.boxes)[0]
            if not region.cut and overlaps.max(initial=0) < 0.9:
                self.candidates.append(Candidate.of(region))
