"""Channels from a depth map."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.errors import InputWarning
from houghforest.storage.schema import stored
from houghforest.tiling.views import View, resize

BYTES_PER_LOG = 64
"""A byte then spans from a seventh of the usual depth to seven times it."""

SLOPE_GAIN = 200
RELIEF_CELLS, RELIEF_GAIN = 7, 6.0


@stored("usual", "depth")
@dataclass(frozen=True)
class Depth:
    """Measures depth against its `usual` value in training, so its unit does not matter.

    Where a reading is missing, one channel says so and the others are neutral.
    """

    usual: float
    planes: ClassVar[int] = 4
    width: ClassVar[int] = planes + 1

    def __post_init__(self) -> None:
        if not self.usual > 0:
            raise ValueError("the usual depth is not positive")

    @classmethod
    def learn(cls, views: Iterable[View], lacking: Sequence[str] = ()) -> "Depth | None":
        """`None` if the views hold no reading. `lacking` names the images without a depth map."""
        some = [view.depth[::4, ::4].ravel() for view in views if view.depth is not None]
        readings = np.concatenate([np.zeros(0, np.float32), *(x[x > 0] for x in some)])
        if len(readings) and lacking:
            warnings.warn(
                f"{len(lacking)} of the training images, such as {lacking[0]}, have no depth map; "
                "it counts as unknown",
                InputWarning,
                stacklevel=2,
            )
        return cls(float(np.median(readings))) if len(readings) else None

    def channels(self, view: View) -> Array:
        """Four bytes a pixel: whether depth is known, its logarithm, and that one's two slopes."""
        level = self._level(view)
        slopes = (SLOPE_GAIN * np.sqrt(np.abs(np.gradient(level, axis=k))) for k in (1, 0))
        planes = 255 * np.isfinite(level), 128 + BYTES_PER_LOG * np.nan_to_num(level), *slopes
        return np.dstack([np.nan_to_num(x).clip(0, 255).astype(np.uint8) for x in planes])

    def cells(self, view: View) -> Floats:
        """`(rows, columns, width)` with variances near 1: the channels, and each cell's relief."""
        size = view.valid.shape[1], view.valid.shape[0]
        known, level, *slopes = np.moveaxis(resize(self.channels(view).astype("f4"), size), 2, 0)
        known, level = known / 255, (level - 128) / BYTES_PER_LOG
        around, weight = (cv2.blur(x, (RELIEF_CELLS, RELIEF_CELLS)) for x in (level, known))
        relief = np.tanh(RELIEF_GAIN * (level - known * around / (weight + 1e-3)))
        return np.dstack([2 * known - 1, 2 * level, 2 * relief, *(x / 16 for x in slopes)])

    def _level(self, view: View) -> Floats:
        if view.depth is None:
            return np.full(view.pixels.shape[:2], np.nan, np.float32)
        return np.log(np.where(view.depth > 0, view.depth, np.nan) / np.float32(self.usual))
