"""A class for every pixel, drawn on its image."""

from collections.abc import Sequence

import cv2
import numpy as np

from houghforest.data import VOID, Raster
from houghforest.data.arrays import Array, Ints
from houghforest.report import pictures
from houghforest.report.viewing import at_zoom, overlay_zoom

TINT = 0.5


def class_shares(classes: Ints, names: Sequence[str]) -> dict[int, str]:
    """The classes that are present, largest first, each as its name and share of the image.

    >>> class_shares(np.array([[1, 1, 0, VOID]]), ["sky", "road"])
    {1: 'road 50.0%', 0: 'sky 25.0%'}
    """
    shares = np.bincount(classes[classes != VOID]) / classes.size
    order = np.argsort(-shares, kind="stable").tolist()
    return {i: f"{names[i]} {shares[i]:.1%}" for i in order if shares[i]}


def draw_class_map(raster: Raster, classes: Ints, names: Sequence[str]) -> Array:
    """An RGB picture of the image tinted by class, above a legend."""
    canvas = at_zoom(raster, overlay_zoom(raster))
    shown = cv2.resize(classes, canvas.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    legend = [(text, pictures.class_colour(i)) for i, text in class_shares(classes, names).items()]
    colours = np.array([pictures.class_colour(i) for i in range(len(names))], np.uint8)
    tinted = cv2.addWeighted(canvas, 1 - TINT, colours[shown.astype(int)], TINT, 0)
    return pictures.with_caption(np.where(shown[..., None] == VOID, canvas, tinted), legend)
