"""The Hough space as a picture."""

import cv2
import numpy as np

from houghforest.data import Raster
from houghforest.data.arrays import Array, Floats
from houghforest.report.viewing import at_zoom

IMAGE_SHARE = 0.35
"""How brightly the image shows through where there are no votes."""


def draw_heat_map(raster: Raster, heights: Floats) -> Array:
    """A map of votes over the image in grey, at the map's size. Its peak is the hottest colour."""
    heat = heights / (heights.max() or 1)
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    rgb = at_zoom(raster, heights.shape[1] / raster.size[0])
    grey = cv2.resize(rgb, heights.shape[::-1], interpolation=cv2.INTER_AREA).mean(2)
    return (colours + (IMAGE_SHARE * grey * (1 - heat))[..., None]).clip(0, 255).astype(np.uint8)
