"""From the places of a network's map to the cells of a view."""

from functools import lru_cache

import numpy as np

from houghforest.data.arrays import Floats


@lru_cache(maxsize=1024)
def interpolation(cells: int, cell: int, places: int, stride: int, first: float) -> Floats:
    """The `(cells, places)` matrix along one axis: linear, antialiased.

    `cell` is a cell's side, `stride` a place's, and `first` the first place's centre, in pixels.
    """
    known = first + stride * np.arange(places)
    wanted = ((np.arange(cells) + 0.5) * cell).clip(known[0], known[-1])
    weights = (1 - np.abs(wanted[:, None] - known) / max(stride, cell)).clip(0)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
