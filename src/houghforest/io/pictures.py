"""JPEG, PNG and the other everyday image files, through Pillow."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import IO

import numpy as np
from PIL import Image, ImageFile

from houghforest.data import Raster
from houghforest.data.arrays import Array
from houghforest.io import containers, jpeg
from houghforest.io.deep_colour import deep_pixels, has_alpha
from houghforest.io.files import CUT_SHORT, several_pictures
from houghforest.io.limits import MAX_PIXELS, check_pixels
from houghforest.io.orientation import EXIF_TAG, Orientation

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "JPEG2000", "AVIF")
_ENDS = {"PNG": b"IEND\xaeB`\x82", "GIF": b"\0;", "JPEG2000": jpeg.END}
_PNG_METADATA = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
_TAIL_BYTES = 2**18
_RAISING = Lock()


def header(path: Path) -> tuple[tuple[int, int], Orientation]:
    """The stored width and height, and the move that makes the picture upright."""
    with _open(path) as (image, file):
        if image.format in ("AVIF", "HEIF") and containers.is_cut_short(path):
            raise ValueError(CUT_SHORT)
        # Only decoding shows whether a file without an end marker is whole.
        ends = image.format in _ENDS and _tail(file).endswith(_ENDS[image.format])
        if image.format in ("BMP", "PPM", *_ENDS) and not ends and deep_pixels(image, file) is None:
            image.load()
        return image.size, _orientation(image)


def read(source: Path | BytesIO, name: str = "") -> Raster:
    """The picture as it looks."""
    name = name or str(source)
    with _open(source) as (image, file):
        if (pixels := deep_pixels(image, file)) is None:
            return from_pillow(image, name)
        pixels = _orientation(image).pixels(pixels)
        return from_pixels(pixels, name) if has_alpha(image, file) else Raster(pixels, name=name)


def read_values(path: Path | BytesIO) -> Array:
    """The numbers that the file stores, upright: a palette's indices and not its colours."""
    with _open(path) as (image, file):
        pixels = deep_pixels(image, file)
        return _orientation(image).pixels(np.asarray(image) if pixels is None else pixels)


def png_text(path: Path) -> dict[str, str]:
    """The notes in a PNG's header; none for another type of file."""
    if path.suffix.lower() != ".png":
        return {}
    with _open(path) as (image, _):
        return {str(key): value for key, value in image.info.items() if isinstance(value, str)}


def from_pillow(image: Image.Image, name: str) -> Raster:
    """A Pillow image as it looks."""
    image.load()  # For a TIFF, this applies the orientation and removes its tag.
    orientation = _orientation(image)
    if image.mode.startswith(("I", "F")):
        # Pillow widens 16-bit PGM to 32 bits, which would hide its type's range.
        pixels = np.asarray(
            image, np.uint16 if image.format == "PPM" and image.mode == "I" else None
        )
    else:
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        mode += "A" if image.has_transparency_data else ""
        pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    return from_pixels(orientation.pixels(pixels), name)


def from_pixels(pixels: Array, name: str) -> Raster:
    """Grey or RGB pixels, where a second or fourth band is alpha."""
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] in (2, 4):
        return on_white(pixels[..., :-1], pixels[..., -1], name)
    return Raster(pixels, name=name)


def on_white(
    colour: Array, alpha: Array, name: str, premultiplied: bool = False, bits: int = 64
) -> Raster:
    """Colour with alpha as a viewer shows it, so that what lies under transparency is not seen."""
    opaque = 1 if alpha.dtype.kind == "f" else min(np.iinfo(alpha.dtype).max, 2**bits - 1)
    if opaque > 255 >= alpha.max():  # Mapping programs write 8-bit alpha beside deeper bands.
        alpha = alpha * (opaque / 255)
    colour = np.array(colour, order="C")
    if not (thin := alpha < opaque).any():
        return Raster(colour, name=name)
    cover = alpha[thin, None].astype(np.float32) / opaque
    blend = colour[thin] * (1 if premultiplied else cover) + opaque * (1 - cover)
    colour[thin] = blend if opaque == 1 else np.rint(blend).clip(0, opaque)
    return Raster(colour, valid=alpha > 0, name=name)


@contextmanager
def _open(source: Path | BytesIO) -> Iterator[tuple[ImageFile.ImageFile, IO[bytes]]]:
    """The one picture in a file, and the open file."""
    with source.open("rb") if isinstance(source, Path) else BytesIO(source.getvalue()) as file:
        name = source if isinstance(source, Path) else "an embedded image"
        try:
            image = _only_picture(file, name)
        except Image.DecompressionBombError:
            with _limit_raised():
                image = _only_picture(file, name)
        yield image, file


@contextmanager
def _limit_raised() -> Iterator[None]:
    """Pillow's JPEG and WebP readers check the whole process's limit, which is below ours."""
    with _RAISING:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _only_picture(file: IO[bytes], name: Path | str) -> ImageFile.ImageFile:
    image = _identified(file)
    check_pixels(name, *image.size)
    if image.format in ("JPEG", "MPO"):
        return jpeg.main_picture(image, file)
    if (frames := getattr(image, "n_frames", 1)) > 1:
        raise several_pictures(frames, "frames")
    if image.format == "PNG" and any(map(_tail(file).__contains__, _PNG_METADATA)):
        image.getexif()  # It may follow the pixels.
    return image


def _identified(file: IO[bytes]) -> ImageFile.ImageFile:
    """`Image.open`, without its limit on pixels, and with HEIF although it is not registered."""
    file.seek(0)
    start = file.read(16)
    file.seek(0)
    Image.preinit()
    for format in _FORMATS:
        if format not in Image.OPEN:
            Image.init()
        opener, accept = Image.OPEN[format]
        if accept and accept(start) is True:
            with suppress(SyntaxError):
                return opener(file, "")
            file.seek(0)
    if start[4:8] == b"ftyp":
        from pi_heif import HeifImageFile

        with suppress(SyntaxError):
            return HeifImageFile(file)
    raise ValueError("it is damaged, or of an unknown type")


def _orientation(image: Image.Image) -> Orientation:
    # A PNG's own method would decode all its pixels to look for more metadata.
    return Orientation.from_exif(Image.Image.getexif(image).get(EXIF_TAG))


def _tail(file: IO[bytes]) -> bytes:
    file.seek(max(file.seek(0, 2) - _TAIL_BYTES, 0))
    return file.read()
