"""From any number of bands of any type to bytes, by a rule that is learned once and then kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from houghforest.data import Raster
from houghforest.data.arrays import Array
from houghforest.errors import InputError
from houghforest.storage.schema import stored
from houghforest.tiling.value_range import OVERSHOOT, ValueRange, type_scale

MAX_BANDS = 64

# Data that spans this much of its full scale is left as it is, as photographs should be.
_FULL_SPAN = 0.5
# Bit depths are a factor of 4 apart. Images within the first factor are equally bright; past the
# second, a dim exposure cannot be told from a smaller bit depth.
_ALIKE, _FAR = 1.5, 8.0
_LEARNING_SIDE, _CHECKING_SIDE, _SEARCHING_SIDE = 384, 192, 2048


@stored("channels bands low high dimmest encodings full_scales brightness")
@dataclass(frozen=True)
class Intensity:
    """Which bands a model sees, and the window of values that becomes 0 to 255 in each.

    Values are fractions of their image's full scale, so copies of a picture at any bit depth agree.

    Attributes:
        channels: The bands that the user chose, counted from 1; empty for all.
        bands: How many the training images had; 3 for grey and colour alike.
        low: The value that becomes 0, for each output band.
        high: The value that becomes 255.
        dimmest: The least, over the training images, of an image's top in the window.
        encodings: Each `ValueRange.encoding` of the training images; empty in older models.
        full_scales: The full scale of each encoding. Without any, it is that of the type.
        brightness: The least median and the greatest mean of the training images, if known.
    """

    channels: Sequence[int] = ()
    bands: int = 3
    low: Sequence[float] = (0.0, 0.0, 0.0)
    high: Sequence[float] = (1.0, 1.0, 1.0)
    dimmest: float = 0.0
    encodings: Sequence[str] = ()
    full_scales: Sequence[float] = ()
    brightness: Sequence[float] = ()

    def __post_init__(self) -> None:
        for name in ("channels", "low", "high", "encodings", "full_scales", "brightness"):
            object.__setattr__(self, name, tuple(np.asarray(getattr(self, name)).tolist()))
        count = len(self.channels) or self.bands
        sound = len(self.low) == len(self.high) == (3 if count == 1 else count) <= MAX_BANDS
        sound &= len(self.encodings) == len(self.full_scales) and len(self.brightness) in (0, 2)
        if not sound or not all(0 < x < np.inf for x in (*self._spans, *self.full_scales)):
            raise InputError("the intensity window does not fit its bands")

    @classmethod
    def learn(cls, rasters: Iterable[Raster], channels: Sequence[int] | None = None) -> "Intensity":
        """The rule for these training images. `channels` chooses and orders bands, from 1."""
        channels, bands, images = tuple(channels or ()), 0, []
        for whole in rasters:
            raster = whole.thinned(whole.step_for(_LEARNING_SIDE))
            bands = bands or _band_count(raster)
            if len(values := _values(raster, channels, bands)):
                images.append(ValueRange.of(values))
        if not images:
            raise InputError("the training images have no pixels with data")
        brightest = {each.encoding: each for each in sorted(images, key=lambda each: each.top)}
        encodings = sorted(brightest)
        full_scales = [brightest[encoding].least_scale for encoding in encodings]
        scales = np.array([image.scale_beside(brightest[image.encoding]) for image in images])
        lows, highs = np.stack([image.ends for image in images], 1) / scales[:, None]
        low, high = lows.min(0), highs.max(0)
        if len(low) == 1 or (bands == 3 and not channels):  # One window keeps the colours.
            low, high = np.full(3, low.min()), np.full(3, high.max())
        natural = (low >= 0) & (high <= 1) & ((high - low >= _FULL_SPAN) | (high == low))
        low, high = np.where(natural, 0, low), np.where(natural, 1, high)
        high = np.where(high > low, high, low + np.abs(low))
        dimmest = float(((highs - low) / (high - low)).max(1).min())
        medians, means = np.transpose([(image.median, image.mean) for image in images]) / scales
        window, brightness = (low.tolist(), high.tolist()), (medians.min(), means.max())
        return cls(channels, bands, *window, dimmest, encodings, full_scales, brightness)

    def conform(self, raster: Raster) -> Raster:
        """The image with its full scale decided, once for all its parts. A lazy one stays lazy.

        Raises:
            InputError: If it has no data, other bands than in training, or an unclear range.
        """
        if raster.full_scale:
            return raster
        values = _values(raster.sample(_CHECKING_SIDE), self.channels, self.bands)
        if not len(values) or values.min() == values.max():
            thinned = raster.thinned(raster.step_for(_SEARCHING_SIDE))
            values = _values(thinned, self.channels, self.bands)
        if not len(values):
            raise InputError(f"{raster.name}: every pixel is transparent, NaN or marked as no data")
        image = ValueRange.of(values)
        if not (scale := self._full_scale(image)):
            raise InputError(
                f"{raster.name}: its values ({image.bottom:g} to {image.top:g}, {values.dtype}) do "
                "not match those of the training images at any usual bit depth; save it with "
                "their bit depth and scaling, or add images like it to the training set"
            )
        return raster.mapped(lambda part: replace(part, full_scale=scale))

    def apply(self, raster: Raster) -> Array:
        """`(height, width, bands)` of uint8, for a conformed image or a part of one.

        Grey, colour and a single chosen channel all give three bands.
        """
        pixels = _chosen(raster, self.channels, self.bands)
        scale = raster.full_scale or self._scale_of_type(pixels.dtype) or type_scale(pixels.dtype)
        if pixels.shape[2] == 1:
            pixels = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
        if pixels.dtype == np.uint8 and scale == 255 and self._is_natural:
            return np.ascontiguousarray(pixels)
        result = np.empty(pixels.shape, np.uint8)
        for band, window in enumerate(zip(self.low, self.high, strict=True)):
            plane = pixels[..., band]
            if plane.dtype in (np.uint8, np.uint16):
                every_value = np.arange(np.iinfo(plane.dtype).max + 1)
                result[..., band] = _bytes(every_value, scale, *window)[plane]
            else:
                result[..., band] = _bytes(plane, scale, *window)
        return result

    @property
    def _spans(self) -> Array:
        return np.subtract(self.high, self.low)

    @property
    def _is_natural(self) -> bool:
        return not any(self.low) and set(self.high) == {1}

    def _scale_of_type(self, dtype: np.dtype) -> float | None:
        """The full scale of the training images of this type."""
        pairs = zip(self.encodings, self.full_scales, strict=True)
        scales = (scale for encoding, scale in pairs if encoding.split()[0] == dtype.name)
        return next(scales, None) if self.encodings else type_scale(dtype)

    def _trained_scale(self, image: ValueRange) -> float | None:
        """The full scale of the training images that were saved as this one is."""
        if image.is_fractions and self.encodings and max(self.high) > _FULL_SPAN:
            return 1
        if image.encoding in self.encodings:
            return self.full_scales[self.encodings.index(image.encoding)]
        if image.certain_scale and (self.encodings or self._is_natural):
            return None
        return self._scale_of_type(image.dtype)

    def _converted_scale(self, dtype: np.dtype) -> float:
        """The full scale of a training image that a converter has scaled from its type to this."""
        first = self.encodings[0] if self.encodings else ""
        share = self.full_scales[0] / type_scale(np.dtype(first)) if first.isalnum() else 1
        return share * type_scale(dtype)

    def _full_scale(self, image: ValueRange) -> float | None:
        """A scale at which the image is as bright as training's, or else one that is plain."""
        trained, plain = self._trained_scale(image), image.plain_scale
        if plain and trained and image.top / plain > max(self.high) * _ALIKE:
            plain = None
        likely = (trained, plain) if trained else (plain, self._converted_scale(image.dtype))
        for scale in filter(None, likely):
            if self._is_within(_ALIKE, image, scale):
                return scale
        if image.bottom == image.top:  # A blank image holds nothing at any scale.
            return trained or image.least_scale
        if plain and image.median / plain <= max(self.high):  # A dark photograph is simply dark.
            return plain if image.certain_scale or image.top / plain >= min(self.low) else None
        return trained if trained and self._is_within(_FAR, image, trained) else None

    def _is_within(self, factor: float, image: ValueRange, scale: float) -> bool:
        """Whether the image is as bright as training's. An empty one has only their background."""
        low, high = min(self.low), max(self.high)
        background = np.inf if self._is_natural or image.certain_scale else low
        least, most = self.brightness or (background, high)
        top, mean = ((image.ends[1] / scale - self.low) / self._spans).max(), image.mean / scale
        bright = top * factor >= self.dimmest or mean * factor >= least
        negative = image.bottom / scale < min(low, 0) * _FAR - OVERSHOOT
        clipped = top < 0 or image.median / scale > high or negative
        return bright and not clipped and mean <= abs(most) * factor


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
            "--channels"
        )
    return pixels[..., [min(c, count) - 1 for c in channels]] if channels else pixels


def _values(raster: Raster, channels: Sequence[int], bands: int) -> Array:
    """The pixels that hold data, `(n, bands)`."""
    pixels = _chosen(raster, channels, bands)
    return pixels.reshape(-1, pixels.shape[2]) if raster.valid is None else pixels[raster.valid]


def _bytes(values: Array, scale: float, low: float, high: float) -> Array:
    scaled = ((values.astype(float) / scale).clip(low, high) - low) * (255 / (high - low))
    return np.rint(np.nan_to_num(scaled, copy=False)).astype(np.uint8)
