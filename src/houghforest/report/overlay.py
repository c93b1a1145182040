"""Objects drawn on their image."""

from itertools import product

import cv2
import numpy as np
from PIL import Image

from houghforest.data import Crop, Detections, Raster, boxes
from houghforest.data.arrays import Array, Floats
from houghforest.io.images import ImageLike, raster_of
from houghforest.metrics.overlap import touching
from houghforest.report import pictures
from houghforest.report.pictures import Colour, class_colour
from houghforest.report.viewing import at_zoom, overlay_zoom

FEW_OBJECTS = 12
"""Up to this many objects get their confidence written on them."""
TINT = 0.25
SHADES = ((0, 0), (0.6, 255), (0.45, 0), (0.3, 255))
"""For neighbours of one class: how far its colour is mixed, and with which grey."""


def draw(raster: Raster, found: Detections, numbers: bool = False) -> Array:
    """An RGB picture of each object's outline, or else its box, above the count of each class."""
    zoom = overlay_zoom(raster)
    canvas = at_zoom(raster, zoom)
    thickness = max(2, max(canvas.shape) // 900)
    crops = found.crops
    shades = _shades(found, crops)
    for i in np.argsort(found.confidence, kind="stable"):
        if (crop := crops[i]) is not None and crop.area:
            _outline(canvas, crop, zoom, shades[i], thickness - 1)
        else:
            pictures.frame(canvas, found.xyxy[i] * zoom, class_colour(found.class_id[i]), thickness)
    for i in np.flatnonzero(found.confidence < 1) if len(found) <= FEW_OBJECTS else ():
        text, colour = f"{found.confidence[i]:.2f}", class_colour(found.class_id[i])
        _tag(canvas, text, found.xyxy[i] * zoom, colour)
    for number, box in enumerate(found.xyxy * zoom if numbers else (), 1):
        _number(canvas, str(number), box)
    counts = [(f"{name} {n}", class_colour(i)) for i, (name, n) in enumerate(found.counts.items())]
    if len(counts) > len(pictures.PALETTE):
        counts = [each for each, n in zip(counts, found.counts.values(), strict=True) if n]
    warning = [("UNFAMILIAR IMAGE", pictures.INK)] if found.unfamiliar else []
    return pictures.with_caption(canvas, warning + counts)


def overlay(image: ImageLike, found: Detections, *, numbers: bool = False) -> Image.Image:
    """`draw` for a path, an array or a Pillow image. The result shows itself in a notebook.

    Args:
        numbers: Write on each object its position in `found`, counted from 1.
    """
    return Image.fromarray(draw(raster_of(image, found), found, numbers))


def _shades(found: Detections, crops: list[Crop | None]) -> list[Colour]:
    """For each mask, the shade of its class's colour that its stronger neighbours have least."""
    near = boxes.as_boxes([crop.box if crop else (0,) * 4 for crop in crops]) + np.repeat(
        [-1, 1], 2
    )
    near[[crop is None for crop in crops]] = 0
    neighbours: list[list[int]] = [[] for _ in crops]
    for i, j, _ in zip(*touching(near, near), strict=True):
        if j < i and found.class_id[i] == found.class_id[j]:
            neighbours[i].append(j)
    chosen, colours = np.zeros(len(crops), int), []
    for i, others in enumerate(neighbours):
        chosen[i] = np.bincount(chosen[others], minlength=len(SHADES)).argmin()
        share, grey = SHADES[chosen[i]]
        red, green, blue = (round(v + share * (grey - v)) for v in class_colour(found.class_id[i]))
        colours.append((red, green, blue))
    return colours


def _number(canvas: Array, text: str, box: Floats) -> None:
    """White on a dark halo at the centre, so that it shows on any ground. It grows with the box."""
    font, size = cv2.FONT_HERSHEY_SIMPLEX, float(np.clip(boxes.sides(box).min() / 80, 0.35, 2))
    (width, height), _ = cv2.getTextSize(text, font, size, 1)
    corner = boxes.centres(box) + np.array([-width, height]) / 2
    x, y = corner.clip((0, height), (canvas.shape[1] - width, len(canvas) - 1)).astype(int).tolist()
    for dx, dy in product((-1, 0, 1), repeat=2):
        cv2.putText(canvas, text, (x + dx, y + dy), font, size, pictures.PAPER, 1, cv2.LINE_AA)
    cv2.putText(canvas, text, (x, y), font, size, pictures.INK, 1, cv2.LINE_AA)


def _outline(canvas: Array, crop: Crop, zoom: float, colour: Colour, thickness: int) -> None:
    x0, y0, x1, y1 = (round(edge * zoom) for edge in crop.box)
    window = canvas[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]
    if not window.size:
        return
    inside = cv2.resize(crop.pixels.astype(np.float32), window.shape[1::-1]) >= 0.5
    window[inside] = window[inside] * (1 - TINT) + np.multiply(colour, TINT)
    rings, _ = cv2.findContours(
        inside.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x0, y0)
    )
    cv2.polylines(canvas, rings, True, colour, thickness, cv2.LINE_AA)


def _tag(canvas: Array, text: str, box: Floats, colour: Colour) -> None:
    width = pictures.text_width(text) + 6
    x = max(min(round(box[0]), canvas.shape[1] - width), 0)
    y = max(round(box[1]) - pictures.LINE_HEIGHT, 0)
    canvas[y : y + pictures.LINE_HEIGHT, x : x + width] = colour
    pictures.write(canvas, text, x + 3, y, pictures.PAPER)
