"""JPEG, PNG and the other everyday image files, through Pillow."""

import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from houghforest.data import Raster
from houghforest.data.arrays import Array
from houghforest.io.limits import MAX_PIXELS, check_pixels
from houghforest.io.orientation import EXIF_TAG, Orientation

# Pillow's own limit is below the size of an ordinary mosaic. Past ours, we give the error.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", f"Image size .* exceeds limit of {MAX_PIXELS} pixels")

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "JPEG2000", "AVIF")


def header(path: Path) -> tuple[tuple[int, int], Orientation]:
    """The stored width and height, and the move that makes the picture upright."""
    with _open(path) as image:
        return image.size, _orientation(image)


def read(file: Path | BytesIO, name: str = "") -> Raster:
    """The picture as it looks."""
    name = name or str(file)
    with _open(file) as image:
        if image.format == "PNG" and ";16" in str(image.tile[0].args) and image.mode != "I;16":
            from imagecodecs import png_decode  # Pillow would cut 16-bit colour to 8 bits.

            content = file.read_bytes() if isinstance(file, Path) else file.getvalue()
            return from_pixels(_orientation(image).pixels(png_decode(content)), name)
        return from_pillow(image, name)


def read_values(path: Path | BytesIO) -> Array:
    """The numbers that the file stores, upright: a palette's indices and not its colours."""
    with _open(path) as image:
        return _orientation(image).pixels(np.asarray(image))


def png_text(path: Path) -> dict[str, str]:
    """The notes in a PNG's header; none for another type of file."""
    if path.suffix.lower() != ".png":
        return {}
    with _open(path) as image:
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


def on_white(colour: Array, alpha: Array, name: str, premultiplied: bool = False) -> Raster:
    """Colour with alpha as a viewer shows it, so that what lies under transparency is not seen."""
    opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
    colour = np.array(colour, order="C")
    if not (thin := alpha < opaque).any():
        return Raster(colour, name=name)
    cover = alpha[thin, None].astype(np.float32) / opaque
    blend = colour[thin] * (1 if premultiplied else cover) + opaque * (1 - cover)
    colour[thin] = blend if opaque == 1 else np.rint(blend).clip(0, opaque)
    return Raster(colour, valid=alpha > 0, name=name)


def _open(path: Path | BytesIO) -> ImageFile.ImageFile:
    try:
        image = Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError:
        raise ValueError("it is damaged, or of an unknown type") from None
    check_pixels(path if isinstance(path, Path) else "an embedded image", *image.size)
    return image


def _orientation(image: Image.Image) -> Orientation:
    # Asked for EXIF that its header lacks, a PNG would decode all its pixels to look further.
    tags = {} if image.format == "PNG" and "exif" not in image.info else image.getexif()
    return Orientation.from_exif(tags.get(EXIF_TAG))
