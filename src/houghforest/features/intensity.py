"""From any number of bands of any type to bytes, by a rule that is learned once and then kept."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from houghforest.data import Raster
from houghforest.data.arrays import Array, Floats
from houghforest.errors import InputError, InputWarning

MAX_BANDS = 64

# The share of an image at each end that may be hot or dead pixels.
_TAIL = 1e-4
# Data that spans this much of its type's range is left as it is, as photographs should be.
_FULL_SPAN = 0.5
# An image is reported when its top is this many times above or below all of training's.
_FAR = 8.0
_LEARNING_SIDE, _CHECKING_SIDE = 384, 96


@dataclass(frozen=True)
class Intensity:
    """Which bands a model sees, and the window of values that becomes 0 to 255 in each.

    Values are fractions of their type's range, so 8-bit and 16-bit copies of a picture agree.

    Attributes:
        channels: The bands that the user chose, counted from 1; empty for all.
        bands: How many the training images had; 3 for grey and colour alike.
        low: The value that becomes 0, for each output band.
        high: The value that becomes 255.
        dimmest: The least, over the training images, of an image's top in the window.
    """

    channels: Sequence[int] = ()
    bands: int = 3
    low: Sequence[float] = (0.0, 0.0, 0.0)
    high: Sequence[float] = (1.0, 1.0, 1.0)
    dimmest: float = 0.0

    def __post_init__(self) -> None:
        for name, kind in (("channels", int), ("low", float), ("high", float)):
            object.__setattr__(self, name, tuple(map(kind, getattr(self, name))))
        count = len(self.channels) or self.bands
        sound = len(self.low) == len(self.high) == (3 if count == 1 else count) <= MAX_BANDS
        if not sound or not all(0 < span < np.inf for span in np.subtract(self.high, self.low)):
            raise InputError("the intensity window does not fit its bands")

    @classmethod
    def learn(cls, rasters: Iterable[Raster], channels: Sequence[int] | None = None) -> "Intensity":
        """The rule for these training images. `channels` chooses and orders bands, from 1."""
        channels, bands, ranges = tuple(channels or ()), 0, []
        for whole in rasters:
            raster = whole.thinned(_step(whole.size, _LEARNING_SIDE))
            bands = bands or _band_count(raster)
            values = _values(_chosen(raster, channels, bands), raster)
            if len(values):
                ends = np.quantile(values, [_TAIL, 1 - _TAIL], axis=0, method="nearest")
                ranges.append(_fractions(ends if ends.shape[1] > 1 else ends.repeat(3, 1)))
        if not ranges:
            raise InputError("the training images have no pixels with data")
        lows, highs = np.stack(ranges, 1)
        low, high = lows.min(0), highs.max(0)
        if bands == 3 and not channels:  # One window for all three keeps the colours.
            low, high = np.full(3, low.min()), np.full(3, high.max())
        natural = (low >= 0) & (high <= 1) & ((high - low >= _FULL_SPAN) | (high == low))
        low, high = np.where(natural, 0, low), np.where(natural, 1, high)
        high = np.where(high > low, high, low + np.abs(low))
        dimmest = float(((highs - low) / (high - low)).max(1).min())
        return cls(channels, bands, low.tolist(), high.tolist(), dimmest)

    def apply(self, raster: Raster) -> Array:
        """`(height, width, bands)` of uint8; three bands for grey or colour, or for one channel."""
        pixels = _chosen(raster, self.channels, self.bands)
        if pixels.shape[2] == 1:
            pixels = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
        if pixels.dtype == np.uint8 and not any(self.low) and set(self.high) == {1}:
            return np.ascontiguousarray(pixels)
        result = np.empty(pixels.shape, np.uint8)
        for band, window in enumerate(zip(self.low, self.high, strict=True)):
            plane = pixels[..., band]
            if plane.dtype in (np.uint8, np.uint16):
                every_value = np.arange(np.iinfo(plane.dtype).max + 1, dtype=plane.dtype)
                result[..., band] = _bytes(every_value, *window)[plane]
            else:
                result[..., band] = _bytes(plane, *window)
        return result

    def check_range(self, whole: Raster) -> None:
        """Warn if an image is far outside the window. A part of one may well be dark or bright."""
        raster = whole.thinned(_step(whole.size, _CHECKING_SIDE))
        values = _values(_chosen(raster, self.channels, self.bands), raster)
        if not len(values) or values.min() == values.max():
            return
        span = np.subtract(self.high, self.low)
        top = ((_fractions(values.max(0)) - self.low) / span).max()
        typical = ((_fractions(values)[::7].mean(0) - self.low) / span).max()
        if typical > 1 or top < self.dimmest / _FAR:
            warnings.warn(
                f"{raster.name}: its values ({values.min():g} to {values.max():g}, {values.dtype}) "
                f"are far {'above' if typical > 1 else 'below'} those of the training images, so "
                "objects may be missed; save it with their bit depth and scaling",
                InputWarning,
                stacklevel=3,
            )


def _band_count(raster: Raster) -> int:
    return 3 if raster.pixels.shape[2] == 1 else raster.pixels.shape[2]


def _chosen(raster: Raster, channels: Sequence[int], bands: int) -> Array:
    pixels, count = raster.pixels, raster.pixels.shape[2]
    if raster.stack and not channels:
        raise InputError(
            f"{raster.name}: is a stack of {raster.stack}, which could be bands of one image or "
            f"separate images. Choose among its planes 1 to {count} with --channels when you train "
            "(such as --channels 1,2), or save a projection or each plane as its own file"
        )
    if _band_count(raster) != bands:
        expected = "1 or 3" if bands == 3 else bands
        raise InputError(
            f"{raster.name}: has {count} bands, but the training images have {expected}"
        )
    if not all(1 <= channel <= bands for channel in channels):
        raise InputError(
            f"{raster.name}: has channels 1 to {count}, but --channels asks for "
            + ",".join(map(str, channels))
        )
    if (len(channels) or count) > MAX_BANDS:
        raise InputError(
            f"{raster.name}: has {count} bands, and the limit is {MAX_BANDS}; choose some with "
            "--channels, or put the bands last if this is an array of (bands, height, width)"
        )
    return pixels[..., [min(c, count) - 1 for c in channels]] if channels else pixels


def _step(size: tuple[int, int], side: int) -> int:
    return max(1, round(np.sqrt(size[0] * size[1]) / side))


def _values(pixels: Array, raster: Raster) -> Array:
    """The pixels that hold data, `(n, bands)`."""
    return pixels.reshape(-1, pixels.shape[2]) if raster.valid is None else pixels[raster.valid]


def _fractions(values: Array) -> Floats:
    return values.astype(float) / (np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1)


def _bytes(values: Array, low: float, high: float) -> Array:
    scaled = (_fractions(values).clip(low, high) - low) * (255 / (high - low))
    return np.rint(np.nan_to_num(scaled, copy=False)).astype(np.uint8)
