"""Objects drawn on their image."""

import cv2
import numpy as np
from PIL import Image

from houghforest.data import Crop, Detections, Raster
from houghforest.data.arrays import Array, Floats
from houghforest.errors import InputError, check_type
from houghforest.io.images import ImageLike, as_raster
from houghforest.report import pictures
from houghforest.report.pictures import Colour, class_colour
from houghforest.report.viewing import at_zoom, overlay_zoom

FEW_OBJECTS = 12
"""Up to this many objects get their confidence written on them."""
TINT = 0.25


def draw(raster: Raster, found: Detections) -> Array:
    """An RGB picture of each object's outline, or else its box, above the count of each class."""
    zoom = overlay_zoom(raster)
    canvas = at_zoom(raster, zoom)
    thickness = max(2, max(canvas.shape) // 900)
    crops = found.crops
    for i in np.argsort(found.confidence, kind="stable"):
        colour, crop = class_colour(found.class_id[i]), crops[i]
        if crop is not None and crop.area:
            _outline(canvas, crop, zoom, colour, thickness - 1)
        else:
            pictures.frame(canvas, found.xyxy[i] * zoom, colour, thickness)
    for i in np.flatnonzero(found.confidence < 1) if len(found) <= FEW_OBJECTS else ():
        text, colour = f"{found.confidence[i]:.2f}", class_colour(found.class_id[i])
        _tag(canvas, text, found.xyxy[i] * zoom, colour)
    counts = [(f"{name} {n}", class_colour(i)) for i, (name, n) in enumerate(found.counts.items())]
    if len(counts) > len(pictures.PALETTE):
        counts = [each for each, n in zip(counts, found.counts.values(), strict=True) if n]
    return pictures.with_caption(canvas, counts)


def overlay(image: ImageLike, found: Detections) -> Image.Image:
    """`draw` for a path, an array or a Pillow image. The result shows itself in a notebook."""
    check_type("found", found, Detections, "what model.predict returns")
    if (raster := as_raster(image)).size != found.size:
        raise InputError(f"{raster.name}: has the size {raster.size}, but found has {found.size}")
    return Image.fromarray(draw(raster, found))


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
