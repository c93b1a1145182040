"""Any image as 8-bit RGB, whole or in close-ups. A huge one is never loaded at its full size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import Raster, boxes
from houghforest.data.arrays import Array, Floats
from houghforest.report.pictures import PAPER
from houghforest.tiling.value_range import ValueRange
from houghforest.tiling.views import resize

LONG_SIDE = (640, 4096)
"""Smaller images are enlarged so that lines do not hide the objects; larger ones are shrunk."""
GLIMPSE_SIDE = 512
CONTEXT, NARROWEST = 1.8, 16
"""A close-up spans this many times its box, and at least this many pixels."""

Levels = tuple[float, float]
"""The values that are shown as black and as white."""


class CloseUp(NamedTuple):
    """A square picture, and the box that it spans in its image."""

    rgb: Array
    window: Floats

    def fractions(self, xyxy: Floats) -> Floats:
        """Boxes of the image as fractions of the picture."""
        return (xyxy - np.tile(self.window[:2], 2)) / (self.window[2] - self.window[0])

    def pixels(self, xyxy: Floats) -> Floats:
        """Boxes of the image in the picture's pixels."""
        return self.fractions(xyxy) * len(self.rgb)


def overlay_zoom(raster: Raster) -> float:
    """The zoom that brings an image within `LONG_SIDE`."""
    return float(np.clip(max(raster.size), *LONG_SIDE)) / max(raster.size)


def at_zoom(raster: Raster, zoom: float) -> Array:
    """The first three bands at another size. Only images of more than 8 bits are stretched."""
    kept = raster.thinned(_step(zoom))
    return resize(as_rgb(kept, _levels(kept)), _zoomed(raster.size, zoom))


def window_of(raster: Raster, window: tuple[int, ...]) -> Array:
    """A part at its full size, stretched as the whole image is."""
    return as_rgb(raster.part(window), _levels(raster))


def close_ups(raster: Raster, xyxy: Floats, side: int) -> list[CloseUp]:
    """A picture around each box. All are stretched as the whole image is, so dark stays dark."""
    levels = _levels(raster)
    return [_close_up(raster, levels, box, side) for box in xyxy]


def _close_up(raster: Raster, levels: Levels, box: Floats, side: int) -> CloseUp:
    span = int(max(*boxes.sides(box) * CONTEXT, NARROWEST))
    corner = np.floor(boxes.centres(box) - span / 2)
    window, zoom = np.concatenate([corner, corner + span]), side / span
    rgb = np.full((side, side, 3), PAPER, np.uint8)
    x0, y0, x1, y1 = inside = tuple(boxes.clip(window, raster.size).astype(int).tolist())
    if x1 > x0 and y1 > y0:
        part = as_rgb(raster.thinned(_step(zoom), inside), levels)
        width, height = _zoomed((x1 - x0, y1 - y0), zoom)
        left, top = ((inside[:2] - corner) * zoom).astype(int)
        target = rgb[top : top + height, left : left + width]
        target[:] = resize(part, (width, height))[: target.shape[0], : target.shape[1]]
    return CloseUp(rgb, window)


def shown_values(raster: Raster) -> Array:
    """A sample of the values that a picture shows, and at least one."""
    glimpse = raster.sample(GLIMPSE_SIDE)
    seen = glimpse.pixels[..., :3] if glimpse.valid is None else glimpse.pixels[glimpse.valid, :3]
    seen = seen[np.isfinite(seen)]
    return seen if seen.size else np.zeros(1, np.uint8)


def _levels(raster: Raster) -> Levels:
    return levels_of(shown_values(raster))


def levels_of(seen: Array) -> Levels:
    """Those of an image with these `shown_values`."""
    # Brightening a dark photograph would hide why its objects were missed.
    if white := ValueRange.of(seen[:, None]).certain_scale:
        return 0, white
    low, high = np.percentile(seen, [0.1, 99.9]).tolist()
    return low, high


def as_rgb(raster: Raster, levels: Levels) -> Array:
    """The first three bands, from black to white between the levels."""
    pixels, (low, high) = raster.pixels[..., :3], levels
    if (pixels.dtype, low, high) != (np.uint8, 0, 255):
        stretched = (pixels.astype(np.float32) - np.float32(low)) * (255 / (high - low or 1))
        pixels = np.nan_to_num(stretched).clip(0, 255).round().astype(np.uint8)
    bands = {1: [0, 0, 0], 2: [0, 1, 0], 3: [0, 1, 2]}[pixels.shape[2]]
    return np.ascontiguousarray(pixels[..., bands])


def _step(zoom: float) -> int:
    """Of a far larger image, only every so many pixels are read."""
    return max(1, int(0.75 / zoom))


def _zoomed(size: Sequence[int], zoom: float) -> tuple[int, int]:
    width, height = (max(1, round(side * zoom)) for side in size)
    return width, height
