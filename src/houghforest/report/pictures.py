"""The few marks that pictures are made of, and saving a picture."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from houghforest.data.arrays import Array, Floats
from houghforest.errors import InputError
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


def class_colour(class_id: int) -> Colour:
    """The colour of a class in every picture."""
    return PALETTE[class_id % len(PALETTE)]


def check_picture(path: Path, guard: Guard) -> None:
    """Raise `InputError` unless `save_picture` may write there. Call it before slow work."""
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"{path}: the result is a picture; name a .jpg or .png file")
    guard.check(path)


def save_picture(pixels: Array, path: Path, guard: Guard) -> None:
    """Write a PNG or a JPEG, by the suffix."""
    with guard.writing(path) as temporary:
        # Colour at full resolution keeps thin lines sharp.
        Image.fromarray(pixels).save(temporary, quality=92, subsampling=0)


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
