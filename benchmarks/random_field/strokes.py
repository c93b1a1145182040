"""Strokes such as a person paints, drawn from a full label image."""

import cv2
import numpy as np

from houghforest.data import VOID
from houghforest.data.arrays import Ints

SHARE, LENGTH, WIDTH, TRIES = 0.01, 40, 2, 50


def strokes_on(truth: Ints, random: np.random.Generator) -> Ints:
    """At most `SHARE` of the pixels, shared evenly by the classes. Lines stop at a class's edge."""
    sparse, present = np.full_like(truth, VOID), np.unique(truth[truth != VOID])
    for own in present:
        places, left = np.argwhere(truth == own)[:, ::-1], int(SHARE * truth.size / len(present))
        for middle, angle in zip(
            random.choice(places, TRIES), random.uniform(0, np.pi, TRIES), strict=True
        ):
            reach = LENGTH / 2 * np.array([np.cos(angle), np.sin(angle)])
            ends = np.int32([middle - reach, middle + reach]).tolist()
            line = cv2.line(np.zeros(truth.shape, np.uint8), *ends, 1, WIDTH)
            new = np.flatnonzero((line > 0) & (truth == own) & (sparse == VOID))[:left]
            sparse.flat[new], left = own, left - len(new)
            if not left:
                break
    return sparse
