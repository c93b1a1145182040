"""The plain types that every other package shares."""

from houghforest.data.dataset import VOID, Dataset, Problem, Sample
from houghforest.data.detections import Detections
from houghforest.data.masks import Crop, Outline, Polygons, Rle
from houghforest.data.raster import LazyRaster, PixelSize, Raster

__all__ = [
    "VOID",
    "Crop",
    "Dataset",
    "Detections",
    "LazyRaster",
    "Outline",
    "PixelSize",
    "Polygons",
    "Problem",
    "Raster",
    "Rle",
    "Sample",
]
