"""Fusing two Hough spaces, and choosing each class's weight for that."""

from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints

WEIGHTS = np.linspace(0, 1, 11)
TINY = np.float32(1e-12)

POOLED_OBJECTS = 20
"""A class with this many objects trusts its own precision as much as that of all classes."""

USUAL_WEIGHT, PULL = 0.4, 0.5
"""With few objects a weight is drawn towards the first, by the second times the squared gap."""

CROP_WEIGHT = 0.1
"""For training images that are crops: a group reaches past an object, where they show nothing."""


def fuse(independent: Floats, grouped: Floats, weight: Floats | float) -> Floats:
    """`grouped ** weight * independent ** (1 - weight)`."""
    power = np.asarray(weight, np.float32)
    fused = np.exp(power * np.log(grouped + TINY) + (1 - power) * np.log(independent + TINY))
    return fused * ((independent > 0) | (grouped > 0))


class Peaks(NamedTuple):
    """Out-of-fold maxima in one example, with the height of both spaces at each."""

    xyxy: Floats
    class_id: Ints
    independent: Floats
    grouped: Floats


def choose_weights(precisions: Floats, counts: Ints) -> Floats:
    """For each class the best of `WEIGHTS`, from `(weights, classes)` and each class's objects."""
    expected = np.average(precisions, 1, counts + 1) - PULL * (WEIGHTS - USUAL_WEIGHT) ** 2
    return WEIGHTS[np.argmax(counts * precisions + POOLED_OBJECTS * expected[:, None], 0)].round(1)
