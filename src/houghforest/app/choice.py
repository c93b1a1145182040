"""Which images to label next: those that are typical of what no labelled image is like."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from houghforest.app.pictures import OpenImage
from houghforest.app.quick.scene import summed_tokens
from houghforest.data import Raster
from houghforest.data.arrays import Floats
from houghforest.networks.dinov2 import PATCH
from houghforest.runtime import Runtime

Item = TypeVar("Item")

POOL = 300
THUMBNAIL = 12 * PATCH


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Up to `most`, at even steps."""
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]


def look_of(raster: Raster, runtime: Runtime) -> Floats:
    """The mean token of a thumbnail."""
    rgb = OpenImage.of(raster).rgb((0, 0, *raster.size), (THUMBNAIL, THUMBNAIL))
    return summed_tokens(rgb, runtime).mean((0, 1))


def chosen(free: Sequence[Floats], labelled: Sequence[Floats], count: int) -> list[int]:
    """Positions in `free`. Each in turn brings the free images nearest to a labelled one."""
    if not free:
        return []
    looks = np.array([*free, *labelled])
    gram = looks[: len(free)] @ looks.T
    squares = (looks**2).sum(1)
    gaps = np.sqrt((squares[: len(free), None] + squares - 2 * gram).clip(0))
    nearest, gaps = gaps[:, len(free) :].min(1, initial=gaps.max()), gaps[:, : len(free)]
    # An outlier would be chosen for its own sake alone.
    np.fill_diagonal(gaps, np.inf)
    picks: list[int] = []
    for _ in range(min(count, len(free))):
        gains = (nearest[:, None] - gaps).clip(0).sum(0) + 0.1 * nearest
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        nearest = np.minimum(nearest, gaps[:, picks[-1]])
        nearest[picks[-1]] = 0
    return picks
