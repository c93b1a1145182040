"""TIFF files: any number of bands, stacks, and the pixel size that OME and ImageJ record."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from houghforest.data import PixelSize, Raster
from houghforest.data.arrays import Array
from houghforest.io.limits import MAX_DECODED_BYTES, check_bytes, check_pixels
from houghforest.io.orientation import EXIF_TAG, Orientation
from houghforest.io.pictures import on_white

# What tifffile logs about a damaged file would precede our one message about it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_AXIS_NAMES = {"C": "channels", "S": "samples", "T": "time points", "Z": "slices"}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_GDAL_NODATA = 42113


def header(path: Path) -> tuple[tuple[int, int], Orientation]:
    """The stored width and height, and the move that makes the picture upright."""
    with _open(path) as (_, page):
        return (page.imagewidth, page.imagelength), _orientation(page)


def read_values(path: Path) -> Array:
    """The numbers that the file stores, upright, as `(height, width, planes)`."""
    with _open(path) as (file, page):
        return _planes(path, file, page)[0]


def read(path: Path) -> Raster:
    """Every plane of the file as a band, or a colour picture as it looks."""
    with _open(path) as (file, page):
        pixels, stack = _planes(path, file, page)
        raster = Raster(pixels, name=str(path))
        if pixels.shape[2] == page.samplesperpixel:
            raster = _as_it_looks(raster, page, measured=file.is_imagej or file.is_ome)
        if _GDAL_NODATA in page.tags and (empty := (pixels == page.nodata).all(2)).any():
            raster = replace(
                raster, valid=~empty if raster.valid is None else raster.valid & ~empty
            )
        return replace(raster, pixel_size=_pixel_size(file, page), stack=stack)


@contextmanager
def _open(path: Path) -> Iterator[tuple[tifffile.TiffFile, Any]]:
    with tifffile.TiffFile(path) as file:
        if not file.pages:
            raise ValueError("it is damaged, and holds no picture")
        page = file.pages.first
        check_pixels(path, page.imagewidth, page.imagelength)
        yield file, page


def _orientation(page: Any) -> Orientation:
    return Orientation.from_exif(page.tags.valueof(EXIF_TAG))


def _planes(path: Path, file: tifffile.TiffFile, page: Any) -> tuple[Array, str]:
    """The planes as bands, and their description if the file does not call them channels."""
    first = file.series[0]
    series = [other for other in file.series if other.shape == first.shape]
    check_bytes(path, first.nbytes * len(series), MAX_DECODED_BYTES)
    parts = [part.asarray(maxworkers=1) for part in series]
    planes, axes = parts[0][None] if len(parts) == 1 else np.stack(parts), "I" + first.axes
    planes = np.moveaxis(planes, (axes.index("Y"), axes.index("X")), (0, 1))
    sizes = zip(axes.replace("Y", "").replace("X", ""), planes.shape[2:], strict=True)
    others = [(axis, size) for axis, size in sizes if size > 1]
    stack = " x ".join(f"{size} {_AXIS_NAMES.get(axis, 'pages')}" for axis, size in others)
    pixels = _orientation(page).pixels(planes.reshape(*planes.shape[:2], -1))
    return pixels, "" if [axis for axis, _ in others] in (["C"], ["S"]) else stack


def _as_it_looks(raster: Raster, page: Any, measured: bool) -> Raster:
    pixels = raster.pixels
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    elif pixels.dtype.kind == "u" and page.bitspersample in (2, 4):
        pixels = pixels * (1 if page.colormap is not None else 255 // (2**page.bitspersample - 1))
    alpha = None
    if page.extrasamples and page.extrasamples[-1] in _ALPHAS and pixels.shape[2] > 1:
        pixels, alpha = pixels[..., :-1], pixels[..., -1]
    # In a microscope's file a palette or an inverted scale is only a way to display the values.
    if not measured and pixels.dtype.kind == "u":
        pixels = _colours(pixels, page)
    if alpha is None:
        return replace(raster, pixels=pixels)
    return on_white(pixels, alpha, raster.name, page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA)


def _colours(pixels: Array, page: Any) -> Array:
    if page.photometric == PHOTOMETRIC.PALETTE:
        return (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)[
            pixels[..., 0]
        ]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return ~pixels
    if page.photometric == PHOTOMETRIC.SEPARATED and pixels.shape[2] == 4:
        light = (~pixels[..., 3:]).astype(np.float32) / np.iinfo(pixels.dtype).max
        return np.rint(~pixels[..., :3] * light).astype(pixels.dtype)
    return pixels


def _pixel_size(file: tifffile.TiffFile, page: Any) -> PixelSize | None:
    if file.is_ome:
        from defusedxml.ElementTree import fromstring

        pixels = fromstring(file.ome_metadata).find(".//{*}Pixels")
        if pixels is None or (x := pixels.get("PhysicalSizeX")) is None:
            return None
        unit = pixels.get("PhysicalSizeXUnit", "µm")
        size = PixelSize(float(x), float(pixels.get("PhysicalSizeY", x)), unit)
    elif unit := str((file.imagej_metadata or {}).get("unit", "")):
        # ImageJ stores pixels per unit, and escapes letters outside ASCII.
        unit = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), unit)
        x, y = (1 / per_unit if per_unit else 0 for per_unit in page.resolution)
        size = PixelSize(x, y, "µm" if unit in ("micron", "microns", "um") else unit)
    else:
        return None
    return size if 0 < size.x * size.y < math.inf and not unit.startswith("pixel") else None
