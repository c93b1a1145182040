"""Images from files and from memory, as upright `Raster`s."""

import os
from dataclasses import replace
from functools import partial
from importlib import import_module
from io import BytesIO
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

import numpy as np
from PIL import Image

from houghforest.data import Detections, LazyRaster, Raster
from houghforest.data.arrays import Array, Floats, Ints
from houghforest.errors import InputError, check_type
from houghforest.io import pictures
from houghforest.io.files import check_format, reading
from houghforest.io.limits import check_pixels
from houghforest.io.orientation import Orientation

ImageLike: TypeAlias = str | os.PathLike[str] | Array | Image.Image | Raster
DepthLike: TypeAlias = str | os.PathLike[str] | Array

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MANY_BANDS = 16
_DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".PNG", ".TIF", ".TIFF")


def read_image(path: str | os.PathLike[str]) -> Raster:
    """An image file, with its depth map if a `depth/` folder beside `images/` has one."""
    return as_raster(Path(path))


def as_raster(image: ImageLike, depth: DepthLike | None = None) -> Raster:
    """A path, a Pillow image, or an array of `(height, width)` or `(height, width, bands)`.

    Three bands are RGB. An array's fourth band is data and not alpha.
    """
    if isinstance(image, str | os.PathLike):
        path = Path(image)
        with reading(path, "an image"):
            raster = _finished(_decoder(path).read(path))
            depth = depth_file(path) if depth is None else depth
    elif isinstance(image, Image.Image):
        name = str(getattr(image, "filename", "") or "image")
        with reading(name, "an image"):
            raster = _finished(pictures.from_pillow(image, name))
    elif isinstance(image, Raster):
        raster = image
    else:
        with reading(f"the given {type(image).__name__}", "an image"):
            raster = _finished(_from_array(image))
    if depth is None:
        return raster
    return replace(raster.part((0, 0, *raster.size)), depth=_depth_map(depth, raster))


def raster_of(image: ImageLike, found: Detections) -> Raster:
    """`as_raster`, for the image in which these objects are said to have been found."""
    check_type("found", found, Detections, "what model.predict returns")
    if (raster := as_raster(image)).size != found.size:
        raise InputError(f"{raster.name}: has the size {raster.size}, but found has {found.size}")
    return raster


def read_header(path: Path) -> tuple[tuple[int, int], Orientation]:
    """The stored width and height and the move to upright, mostly without decoding.

    Raises:
        InputError: Also if the file holds several pictures, or was cut short.
    """
    with reading(path, "an image"):
        return _decoder(path).header(path)


def read_values(path: Path, what: str) -> Array:
    """The one number a pixel that a label image or depth map stores, `(height, width)`."""
    with reading(path, what):
        values = np.atleast_3d(_decoder(path).read_values(path))
        planes = values.shape[2]
        if planes > 1 and not (planes in (3, 4) and (values[..., 1:3] == values[..., :1]).all()):
            raise ValueError(
                f"it has {planes} planes or colour bands, where one number for each pixel is "
                "needed; save each plane as a grey or indexed image"
            )
        return values[..., 0]


def indexed_png(values: Ints, palette: Array) -> bytes:
    """A PNG that stores `values` and shows them in the `(n, 3)` colours. `VOID` becomes 255."""
    if values.max() > 254:
        raise InputError(f"an indexed PNG holds 255 classes, and class {values.max()} is present")
    colours = np.zeros((256, 3), np.uint8)
    colours[: min(len(palette), 255)] = palette[:255]
    image, content = Image.fromarray(values.astype(np.uint8)), BytesIO()
    image.putpalette(colours.tobytes())
    image.save(content, "PNG")
    return content.getvalue()


def depth_file(image: Path) -> Path | None:
    """The depth map of `images/NAME.*`, which is `depth/NAME.*`."""
    image = image.absolute()
    for folder in image.parents:
        if folder.name.lower() == "images":
            twin = folder.with_name("depth") / image.relative_to(folder)
            return next(filter(Path.is_file, map(twin.with_suffix, _DEPTH_SUFFIXES)), None)
    return None


def _decoder(path: Path) -> ModuleType:
    with path.open("rb") as file:
        check_format(path)
        return import_module("houghforest.io.tiff") if file.read(4) in _TIFF_STARTS else pictures


def _from_array(image: Array) -> Raster:
    pixels = np.asarray(image)
    if pixels.ndim == 0:
        raise ValueError("give a path, a Pillow image, or an array of (height, width[, bands])")
    if pixels.ndim == 3 and len(pixels) <= _MANY_BANDS < pixels.shape[2]:
        raise ValueError(
            f"its shape {pixels.shape} has the bands first, where (height, width, bands) is "
            "needed; pass np.moveaxis(image, 0, -1)"
        )
    masked: Array = np.atleast_3d(np.ma.getmask(image))  # As rasterio marks no data.
    return Raster(pixels, np.asarray(~masked.all(2)) if masked.any() else None)


def _finished_part(raster: Raster, window: tuple[int, ...]) -> Raster:
    with reading(raster.name, "an image"):
        return _finished(raster.part(window))


def _finished(raster: Raster) -> Raster:
    if isinstance(raster, LazyRaster):
        return LazyRaster(raster.size, partial(_finished_part, raster))
    pixels, valid = raster.pixels, raster.valid
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif" or not pixels.size:
        raise ValueError(
            f"it holds {pixels.dtype} of shape {pixels.shape}, where numbers of shape "
            "(height, width) or (height, width, bands) are needed"
        )
    check_pixels(raster.name, *raster.size)
    pixels = np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if pixels.dtype.kind == "f" and not (finite := np.all(np.isfinite(pixels), 2)).all():
        valid = np.asarray(finite if valid is None else valid & finite)
    return replace(raster, pixels=pixels, valid=valid)


def _depth_map(depth: DepthLike, raster: Raster) -> Floats:
    name = "the depth array"
    if isinstance(depth, str | os.PathLike):
        name, depth = str(depth), read_values(Path(depth), "a depth map")
    with reading(name, "a depth map"):
        values = np.array(depth, np.float32)
    if values.shape not in (raster.size[::-1], (*raster.size[::-1], 1)):
        raise InputError(
            f"{name}: is {' x '.join(map(str, values.shape[::-1]))} pixels, but {raster.name} is "
            f"{raster.size[0]} x {raster.size[1]}; a depth map must be aligned with its image"
        )
    values[(values == 0) | np.isinf(values)] = np.nan
    return values.reshape(raster.size[::-1])
