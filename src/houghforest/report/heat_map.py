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
    heat = (heights * (255 / (heights.max() or 1))).astype(np.uint8)
    colours = cv2.cvtColor(cv2.applyColorMap(heat, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    rgb = at_zoom(raster, heights.shape[1] / raster.size[0])
    rgb = cv2.resize(rgb, heights.shape[::-1], interpolation=cv2.INTER_AREA)
    grey = cv2.multiply(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), ~heat, scale=IMAGE_SHARE / 255)
    return cv2.add(colours, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))
