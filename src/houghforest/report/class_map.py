"""A class for every pixel, drawn on its image."""

from collections.abc import Sequence

import cv2
import numpy as np

from houghforest.data import VOID, PixelSize, Raster
from houghforest.data.arrays import Array, Ints
from houghforest.report import pictures
from houghforest.report.viewing import at_zoom, overlay_zoom

TINT = 0.5


def class_areas(classes: Ints, count: int) -> Ints:
    """The pixels of each class. Rows are counted one by one, since a map may be very large."""
    return np.sum([np.bincount(row[row != VOID], minlength=count) for row in classes], axis=0)


def class_shares(
    areas: Ints, names: Sequence[str], pixel_size: PixelSize | None = None
) -> dict[int, str]:
    """The classes that are present, largest first, each with its share of the pixels with data.

    >>> class_shares(np.array([1, 3, 0]), ["sky", "road", "car"], PixelSize(0.5, 0.5, "m"))
    {1: 'road 75.0% (0.75 m²)', 0: 'sky 25.0% (0.25 m²)'}
    """

    def text(i: int) -> str:
        share = f"{names[i]} {areas[i] / areas.sum():.1%}"
        if not pixel_size:
            return share
        area = areas[i] * pixel_size.x * pixel_size.y
        return f"{share} ({area:{',.0f' if area >= 100 else '.3g'}} {pixel_size.unit}²)"

    return {i: text(i) for i in np.argsort(-areas, kind="stable").tolist() if areas[i]}


def draw_class_map(raster: Raster, classes: Ints, names: Sequence[str]) -> Array:
    """An RGB picture of the image tinted by class, above a legend."""
    canvas = at_zoom(raster, overlay_zoom(raster))
    shown = cv2.resize(classes, canvas.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    shares = class_shares(class_areas(classes, len(names)), names)
    legend = [(text, pictures.class_colour(i)) for i, text in shares.items()]
    colours = np.array([pictures.class_colour(i) for i in range(len(names))], np.uint8)
    tinted = cv2.addWeighted(canvas, 1 - TINT, colours[shown.astype(int)], TINT, 0)
    return pictures.with_caption(np.where(shown[..., None] == VOID, canvas, tinted), legend)
