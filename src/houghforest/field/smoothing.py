"""What earlier segmenters have in place of a `PixelPass`."""

from dataclasses import dataclass

import cv2
import numpy as np

from houghforest.data.arrays import Floats, Ints, expect
from houghforest.field.region_forest import RegionForest
from houghforest.field.solution import Solution
from houghforest.stages import Widths
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid

MOST_RADIUS = 15


@stored("radius weights", "smoothing")
@dataclass(frozen=True, eq=False)
class Smoothing:
    """Each pixel takes the class that has most area within `radius`, times its weight."""

    radius: int
    weights: Floats

    def check(self, widths: Widths, class_count: int) -> None:
        expect(self.weights, np.float64, class_count)
        if not 0 <= self.radius <= MOST_RADIUS:
            raise ValueError("the smoothing's radius is out of range")

    def paint(self, forest: RegionForest, grid: Grid) -> Ints:
        return self(Solution.find(forest, grid).class_map)

    def __call__(self, classes: Ints) -> Ints:
        present, size = np.flatnonzero(np.bincount(classes.ravel())), (2 * self.radius + 1,) * 2
        cover = [
            cv2.GaussianBlur((classes == c).astype(np.float32), size, 0.4 * self.radius)
            for c in present
        ]
        return present[(np.dstack(cover) * self.weights[present]).argmax(2)]
