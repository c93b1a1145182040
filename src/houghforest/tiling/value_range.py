"""What an image's own values say about its full scale, the value that stands for white."""

from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array

OVERSHOOT = 0.1
"""Resampling overshoots a range by up to this share of it."""

# 8, 10, 12, 14 and 16 bits.
_BIT_DEPTHS = (255, 1023, 4095, 16383, 65535)
# The share of an image at each end that may be hot or dead pixels.
_TAIL = 1e-4
# Fewer distinct values could be evenly spaced by chance.
_FEWEST_LEVELS = 6


def type_scale(dtype: np.dtype) -> float:
    """The full scale that a type implies."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


class ValueRange(NamedTuple):
    """A summary of an image's values.

    Attributes:
        ends: `(2, bands)`, the least and greatest value of each band, without outliers.
        widened_to: The full scale of which the values are 255ths, as in a copy of an 8-bit picture.
    """

    dtype: np.dtype
    ends: Array
    median: float
    mean: float
    widened_to: float | None

    @classmethod
    def of(cls, values: Array) -> "ValueRange":
        """The summary of `(n, bands)` values. One band is repeated as red, green and blue."""
        # Sorting rows of floats is several times quicker than `quantile`, and every image pays.
        ranked = np.sort(values.T.astype(np.promote_types(values.dtype, np.float32), order="C"))
        places = np.rint((len(values) - 1) * np.array([_TAIL, 1 - _TAIL])).astype(int)
        ends = ranked[:, places].T.astype(float)
        ends = ends if ends.shape[1] > 1 else ends.repeat(3, 1)
        some = values[:: max(1, len(values) // 9973)].astype(float)
        levels, widened_to = np.unique(some), None
        if len(levels) >= _FEWEST_LEVELS and values.dtype != np.uint8:
            span = 255 * np.diff(levels).min()
            widened_to = next((s for s in (1, *_BIT_DEPTHS) if abs(span / s - 1) < 0.01), None)
        return cls(values.dtype, ends, float(np.median(some)), float(some.mean()), widened_to)

    @property
    def bottom(self) -> float:
        return self.ends.min()

    @property
    def top(self) -> float:
        return self.ends.max()

    @property
    def encoding(self) -> str:
        """The type, and any spacing of the values. The images of one camera share both."""
        spaced = self.widened_to not in (None, 255)
        return f"{self.dtype} in 255ths of {self.widened_to}" if spaced else self.dtype.name

    @property
    def is_fractions(self) -> bool:
        """Whether the values are floats from 0 to 1."""
        return self.dtype.kind == "f" and self._fits(1)

    @property
    def least_scale(self) -> float:
        """The smallest usual full scale that holds the values at 8 bits or more."""
        scales = sorted({type_scale(self.dtype), *_BIT_DEPTHS})
        needed = max(self.top / (1 + OVERSHOOT), self.widened_to or 0)
        return float(next((scale for scale in scales if scale >= needed), scales[-1]))

    @property
    def certain_scale(self) -> float | None:
        """The full scale of an 8-bit picture in any type, however dark it is."""
        if self.dtype == np.uint8:
            return 255
        # Small whole numbers in 16 bits are as likely a dim exposure.
        dim = self.widened_to == 255 and self.dtype.itemsize == 2
        return (
            self.widened_to if self.widened_to and self._fits(self.widened_to) and not dim else None
        )

    @property
    def plain_scale(self) -> float | None:
        """The full scale, if it is certain, or the values fill a usual one or need their type's."""
        scale = self.least_scale
        filled = self.top > scale / 2 or scale == type_scale(self.dtype)
        return self.certain_scale or (scale if filled and self._fits(scale) else None)

    def scale_beside(self, brightest: "ValueRange") -> float:
        """The full scale of a training image, given the brightest one of its encoding.

        It is the brightest's, so that a dim image stays dim, unless a smaller one plainly makes
        the two alike. A faint specimen differs from a copy with fewer bits by its background.
        """
        own, shared = self.plain_scale, brightest.least_scale
        if not (own and brightest.plain_scale):
            return shared
        alike = brightest.median / shared / 2 < self.median / own < brightest.median / shared * 2
        return own if alike or self.is_fractions else shared

    def _fits(self, scale: float) -> bool:
        return self.bottom / scale >= -OVERSHOOT and self.top / scale <= 1 + OVERSHOOT
