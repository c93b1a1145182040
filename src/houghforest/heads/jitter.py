"""Misplacing true boxes, to learn from."""

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats

THINNEST = 0.2


def proper(xyxy: Floats) -> Floats:
    """The boxes, widened where they are too thin to measure in."""
    return boxes.widened(xyxy, THINNEST)


def jitter(xyxy: Floats, error: float, random: np.random.Generator) -> Floats:
    """The boxes with each edge moved at random, by up to about `error` times the side."""
    spread = error * random.uniform(0.2, 1.2, (len(xyxy), 1))
    noise = spread * random.normal(size=xyxy.shape).clip(-2.2, 2.2)
    return proper(xyxy + noise * np.tile(boxes.sides(xyxy), 2))
