"""Drawing the edges between classes as the labels draw them.

Regions follow contours. A labeller's brush rounds them off, and goes a little beyond an object.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.metrics.pixels import PixelScores
from houghforest.storage.schema import stored

CHOICES = ((0, 0.0), (2, 0.0), (2, 0.6), (5, 0.3), (10, 0.3), (10, 0.6), (15, 0.6))
"""Radii, each with the power of a class's rarity as its weight. The first changes nothing."""
DOUBT = 0.02
"""What a pixel of radius must gain on one image, so that a few images choose no wide radius."""


@stored("radius weights", "smoothing")
@dataclass(frozen=True, eq=False)
class Smoothing:
    """Each pixel takes the class that has most area within `radius`, times its weight."""

    radius: int
    weights: Floats

    def __post_init__(self) -> None:
        if self.radius not in dict(CHOICES):
            raise ValueError("the smoothing's radius is out of range")

    @classmethod
    def learn(cls, frequencies: Floats, maps: Sequence[tuple[Ints, Ints]]) -> "Smoothing":
        """The one of `CHOICES` that is most accurate on pairs of true and found classes."""
        names = tuple(map(str, range(len(frequencies))))

        def accuracy(smoothing: Smoothing) -> float:
            scores = PixelScores.of(names, ((truth, smoothing(found)) for truth, found in maps))
            doubt = DOUBT * smoothing.radius / max(len(maps), 1)
            return scores.class_accuracy + scores.pixel_accuracy + scores.mean_iou - doubt

        choices = (cls(radius, (1.0 + frequencies) ** -power) for radius, power in CHOICES)
        return max(choices, key=accuracy)

    def __call__(self, classes: Ints) -> Ints:
        present, size = np.flatnonzero(np.bincount(classes.ravel())), (2 * self.radius + 1,) * 2
        cover = [
            cv2.GaussianBlur((classes == c).astype(np.float32), size, 0.4 * self.radius)
            for c in present
        ]
        return present[(np.dstack(cover) * self.weights[present]).argmax(2)]
