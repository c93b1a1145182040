"""Any image as 8-bit RGB, and the few marks that pictures are made of."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from houghforest.data import Raster
from houghforest.data.arrays import Array, Floats
from houghforest.errors import InputError
from houghforest.features.views import resize
from houghforest.io.output import Guard

Colour = tuple[int, int, int]

PALETTE: tuple[Colour, ...] = (
    (0, 200, 120),
    (255, 170, 0),
    (40, 140, 255),
    (255, 70, 160),
    (0, 220, 230),
    (240, 230, 50),
    (170, 110, 255),
    (255, 80, 50),
    (160, 230, 70),
    (255, 190, 200),
    (190, 140, 90),
    (170, 200, 255),
)
PAPER: Colour = (24, 26, 30)
INK: Colour = (240, 240, 240)
LINE_HEIGHT = 22

DIM = 160
"""An 8-bit image whose highlights stay below this is brightened."""
DIMMEST = 24
"""Highlights below this are noise, and are not brightened further."""


def class_colour(class_id: int) -> Colour:
    """The colour of a class in every picture."""
    return PALETTE[class_id % len(PALETTE)]


def as_rgb(raster: Raster) -> Array:
    """The first three bands, for the eye: dim and high-precision images are stretched."""
    pixels = raster.pixels[..., :3]
    step = max(1, max(raster.size) // 512)
    glimpse = pixels[::step, ::step].astype(np.float32)
    seen = glimpse if raster.valid is None else glimpse[raster.valid[::step, ::step]]
    seen = seen[np.isfinite(seen)]
    low, high = np.percentile(seen, [0.1, 99.9]) if seen.size else (0, 1)
    if pixels.dtype == np.uint8:
        low, high = 0, max(high, DIMMEST) if high < DIM else 255
    if (pixels.dtype, high) != (np.uint8, 255):
        stretched = (pixels.astype(np.float32) - np.float32(low)) * (255 / float(high - low or 1))
        pixels = np.nan_to_num(stretched).clip(0, 255).round().astype(np.uint8)
    bands = {1: [0, 0, 0], 2: [0, 1, 0], 3: [0, 1, 2]}[pixels.shape[2]]
    return np.ascontiguousarray(pixels[..., bands])


def at_zoom(raster: Raster, zoom: float) -> Array:
    """`as_rgb` at another size. Of a far larger image, only some of the pixels are kept."""
    rgb = as_rgb(raster.thinned(max(1, int(0.75 / zoom))))
    return resize(rgb, _zoomed(raster.size, zoom))


def save_picture(pixels: Array, path: Path, guard: Guard) -> None:
    """Write a PNG or a JPEG, by the suffix."""
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"{path}: the result is a picture; name a .jpg or .png file")
    with guard.writing(path) as temporary:
        # Colour at full resolution keeps thin lines sharp.
        Image.fromarray(pixels).save(temporary, quality=92, subsampling=0)


def resized(rgb: Array, zoom: float) -> Array:
    """A copy at another size."""
    return resize(rgb, _zoomed(rgb.shape[1::-1], zoom))


def _zoomed(size: Sequence[int], zoom: float) -> tuple[int, int]:
    width, height = (max(1, round(side * zoom)) for side in size)
    return width, height


def close_up(rgb: Array, box: Floats, side: int, context: float = 1.8) -> tuple[Array, Floats]:
    """A square view, `context` times as wide as the box.

    Returns the view and its own box in the image, which `in_view` takes.
    """
    reach = max(*(box[2:] - box[:2]) * context, 16) / 2
    centre = (box[:2] + box[2:]) / 2
    window = np.concatenate([np.floor(centre - reach), np.floor(centre - reach) + 2 * reach // 1])
    x0, y0, x1, y1 = window.astype(int)
    zoom = side / (x1 - x0)
    view = np.full((side, side, 3), PAPER, np.uint8)
    part = rgb[max(y0, 0) : max(y1, 0), max(x0, 0) : max(x1, 0)]
    if part.size:
        target = view[int(max(-y0, 0) * zoom) :, int(max(-x0, 0) * zoom) :]
        part = resized(part, zoom)[: target.shape[0], : target.shape[1]]
        target[: part.shape[0], : part.shape[1]] = part
    return view, window


def in_view(xyxy: Floats, window: Floats) -> Floats:
    """Boxes of the image as fractions of a `close_up`."""
    return (xyxy - np.tile(window[:2], 2)) / (window[2] - window[0])


def frame(rgb: Array, box: Floats, colour: Colour, thickness: int = 2) -> None:
    """Draw a box, in place."""
    x0, y0, x1, y1 = np.round(box).astype(int).tolist()
    cv2.rectangle(rgb, (x0, y0), (x1 - 1, y1 - 1), colour, thickness)


def text_width(text: str) -> int:
    """The pixels that `write` takes."""
    return cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)[0][0]


def write(rgb: Array, text: str, x: int, y: int, colour: Colour = INK) -> None:
    """Write one line of `LINE_HEIGHT` whose top left corner is at `x`, `y`, in place."""
    cv2.putText(rgb, text, (x, y + 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)


def with_caption(rgb: Array, phrases: Sequence[tuple[str, Colour]]) -> Array:
    """The picture above a strip of coloured phrases, wrapped to its width."""
    margin, gap = 6, 16
    places, x, y = [], margin, 2
    for text, _ in phrases:
        if x > margin and x + text_width(text) > rgb.shape[1]:
            x, y = margin, y + LINE_HEIGHT
        places.append((x, y))
        x += text_width(text) + gap
    strip = np.full((y + LINE_HEIGHT + 2, rgb.shape[1], 3), PAPER, np.uint8)
    for (text, colour), place in zip(phrases, places, strict=True):
        write(strip, text, *place, colour)
    return np.vstack([rgb, strip])
