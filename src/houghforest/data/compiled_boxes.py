"""Geometry of single boxes, for kernels to call. `boxes` has the same for arrays of them."""

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.jit import inlined


@inlined
def area(box: Floats) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


@inlined
def iou(a: Floats, b: Floats) -> float:
    """Intersection over union. Boxes of float32 are not widened."""
    width = max(min(a[2], b[2]) - max(a[0], b[0]), np.float32(0))
    shared = width * max(min(a[3], b[3]) - max(a[1], b[1]), np.float32(0))
    return shared / (area(a) + area(b) - shared + np.float32(1e-12))
