"""A size for each dot without a network: from contrast, neighbours and any known sizes."""

import numpy as np

from houghforest.data import Detections
from houghforest.data.arrays import Floats, Ints
from houghforest.dots.contrast import ASPECTS, SIZES

TILT = 0.3
"""Contrast counts by this power of the size, since a part stands out more than its whole."""

CROWDING, ELONGATION = 0.4, 0.05
"""The cost of a squared octave beyond the nearest neighbour, and of one away from a square."""

SIZE_PULL, ASPECT_PULL, SOFTNESS = 0.3, 0.15, 0.16
"""The cost of a squared octave away from the group's size and shape; what counts as a near tie."""

_SIZES, _ASPECTS = np.log2(SIZES)[:, None], np.log2(ASPECTS)


def spacing(objects: Detections) -> Floats:
    """The distance from each object to the nearest of its class; infinite for a lone one."""
    from scipy.spatial import KDTree

    distances, points = np.zeros(len(objects)), objects.points
    for own in (objects.class_id == i for i in np.unique(objects.class_id)):
        distances[own] = KDTree(points[own]).query(points[own], [2])[0][:, 0]
    return distances


def guess(contrast: Floats, nearest: Floats, classes: Ints, images: Ints) -> Floats:
    """`(n, 2)` sides in octaves: for a class, then for it in each image, then for each dot."""
    from scipy.ndimage import gaussian_filter1d

    beyond = (_SIZES - np.log2(nearest.clip(1))[:, None, None]).clip(0)
    own = gaussian_filter1d(contrast, 1, axis=1, mode="nearest") * SIZES[:, None] ** TILT
    own = own * np.exp(-CROWDING * beyond**2 - ELONGATION * _ASPECTS**2) + 1e-9
    peaks = own.max((1, 2), keepdims=True)
    own /= peaks + np.median(peaks) / 2
    own /= _means(own, classes).max((1, 2), keepdims=True)
    of_class = _means(own, classes)
    of_image = _means(own, images * (classes.max() + 1) + classes, prior=2)
    of_image += of_class / 2 - 0.3 * _away_from(of_class)
    size, aspect = _peak(own + 1.5 * of_image - _away_from(of_image))
    return np.c_[size + aspect / 2, size - aspect / 2]


def calibrated(guessed: Floats, known: Floats, weights: Floats, classes: Ints) -> Floats:
    """The guesses of each class, moved and stretched to fit its `known` sides. All are in octaves.

    Where the known sizes do not follow the guesses, all get nearly their mean.
    """
    result = guessed.copy()
    for own in (classes == i for i in np.unique(classes[weights > 0])):
        weight, x, y = weights[own], guessed[own], known[own]
        x_mean, y_mean = (np.average(v, 0, weight) for v in (x, y))
        x, y = x - x_mean, y - y_mean
        slope = (weight @ (x * y) + 0.3) / (weight @ (x * x) + 0.3)
        trust = weight.sum() / (weight.sum() + 0.25)
        result[own] = x_mean + trust * (y_mean - x_mean) + slope.clip(0, 1) * x
    return result


def _means(values: Floats, groups: Ints, prior: float = 0) -> Floats:
    """For each, the mean of its group, in which `prior` zeros count too."""
    _, group, members = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(members), *values.shape[1:]))
    np.add.at(sums, group, values)
    return (sums / (members + prior)[:, None, None])[group]


def _peak(scores: Floats) -> tuple[Floats, Floats]:
    """The size and the aspect that score best, between those that were tried."""
    weights = np.exp((scores - scores.max((1, 2), keepdims=True)) / SOFTNESS)
    weights /= weights.sum((1, 2), keepdims=True)
    return (weights * _SIZES).sum((1, 2)), (weights * _ASPECTS).sum((1, 2))


def _away_from(scores: Floats) -> Floats:
    size, aspect = (x[:, None, None] for x in _peak(scores))
    return SIZE_PULL * (_SIZES - size) ** 2 + ASPECT_PULL * (_ASPECTS - aspect) ** 2
