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

from houghforest.data import LazyRaster, PixelSize, Raster
from houghforest.data.arrays import Array
from houghforest.io.limits import MAX_DECODED_BYTES, MAX_WINDOWED_PIXELS, check_bytes, check_pixels
from houghforest.io.orientation import EXIF_TAG, Orientation
from houghforest.io.pictures import on_white
from houghforest.io.segments import KEPT_BYTES, Segments

# What tifffile logs about a damaged file would precede our one message about it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_AXIS_NAMES = {"C": "channels", "S": "samples", "T": "time points", "Z": "slices"}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_GDAL_NODATA, _PIXEL_SCALE, _TRANSFORMATION = 42113, 33550, 34264
_METRE, _WEB_MERCATOR = 9001, 3857

WINDOWED_BYTES = 2**26
"""From this size on, a page is read by window."""


def header(path: Path) -> tuple[tuple[int, int], Orientation]:
    """The stored width and height, and the move that makes the picture upright."""
    with _open(path) as (_, page):
        return (page.imagewidth, page.imagelength), _orientation(page)


def read_values(path: Path) -> Array:
    """The numbers that the file stores, upright, as `(height, width, planes)`."""
    with _open(path) as (file, page):
        return _planes(path, _series(file), page)


def read(path: Path) -> Raster:
    """Every plane of the file as a band, or a colour picture as it looks. A large one is lazy."""
    with _open(path) as (file, page):
        series, size = _series(file), (page.imagewidth, page.imagelength)
        masks = [p for p in file.pages[1:2] if _is_mask(p) and p.shape == size[::-1]]
        measured, stack = file.is_imagej or file.is_ome, _stack(series)
        pixel_size, has_nodata = _pixel_size(file, page), _GDAL_NODATA in page.tags

        def finish(pixels: Array, mask: Array | None) -> Raster:
            raster = Raster(pixels, name=str(path))
            if pixels.shape[2] == page.samplesperpixel:
                raster = _as_it_looks(raster, page, measured)
            known = [raster.valid, None if mask is None else mask.reshape(pixels.shape[:2]) > 0]
            if has_nodata:
                known.append((pixels != page.nodata).any(2))
            held = np.all([each for each in known if each is not None], axis=0)
            valid = None if held.all() else held
            return replace(raster, valid=valid, pixel_size=pixel_size, stack=stack)

        if not (segments := _segments(path, series, page)):
            pixels = _planes(path, series, page)
            return finish(pixels, _orientation(page).pixels(masks[0].asarray()) if masks else None)
        mask_segments = Segments(path, masks) if masks else None

        def part(window: tuple[int, ...]) -> Raster:
            width, height = window[2] - window[0], window[3] - window[1]
            check_bytes(path, width * height * segments.pixel_bytes, MAX_DECODED_BYTES)
            return finish(segments(window), mask_segments(window) if mask_segments else None)

        return LazyRaster(size, part)


def is_on_map(path: Path) -> bool:
    """Whether the file is a GeoTIFF with an affine map."""
    with _open(path) as (_, page):
        return _PIXEL_SCALE in page.tags or _TRANSFORMATION in page.tags


@contextmanager
def _open(path: Path) -> Iterator[tuple[tifffile.TiffFile, Any]]:
    with tifffile.TiffFile(path) as file:
        if not file.pages:
            raise ValueError("it is damaged, and holds no picture")
        page = file.pages.first
        check_pixels(path, page.imagewidth, page.imagelength, MAX_WINDOWED_PIXELS)
        yield file, page


def _orientation(page: Any) -> Orientation:
    return Orientation.from_exif(page.tags.valueof(EXIF_TAG))


def _is_mask(page: Any) -> bool:
    return bool(page.keyframe.is_mask)


def _series(file: tifffile.TiffFile) -> list[Any]:
    """The first series, and any others of its shape."""
    first, *others = file.series
    return [first, *(s for s in others if s.shape == first.shape and not _is_mask(s))]


def _stack(series: list[Any]) -> str:
    """What the planes are, if the file does not call them channels."""
    sizes = zip("I" + series[0].axes, (len(series), *series[0].shape), strict=True)
    others = [(axis, size) for axis, size in sizes if size > 1 and axis not in "YX"]
    stack = " x ".join(f"{size} {_AXIS_NAMES.get(axis, 'pages')}" for axis, size in others)
    return "" if [axis for axis, _ in others] in (["C"], ["S"]) else stack


def _planes(path: Path, series: list[Any], page: Any) -> Array:
    """The planes as bands, upright."""
    check_pixels(path, page.imagewidth, page.imagelength)
    check_bytes(path, series[0].nbytes * len(series), MAX_DECODED_BYTES)
    parts = [part.asarray(maxworkers=1) for part in series]
    planes, axes = parts[0][None] if len(parts) == 1 else np.stack(parts), "I" + series[0].axes
    planes = np.moveaxis(planes, (axes.index("Y"), axes.index("X")), (0, 1))
    return _orientation(page).pixels(planes.reshape(*planes.shape[:2], -1))


def _segments(path: Path, series: list[Any], page: Any) -> Segments | None:
    """A reader of windows, if the file is large and its layout allows one."""
    if page.nbytes < WINDOWED_BYTES or page.imagedepth > 1 or any(_orientation(page)):
        return None
    pages = [each for part in series for each in part.pages]
    own = all(each is not None and each.parent is page.parent for each in pages)
    if not own or len(pages) * page.size != len(series) * series[0].size:
        return None
    segments = Segments(path, pages)
    return segments if segments.segment_bytes <= KEPT_BYTES // 4 else None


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
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return palette.astype(np.uint8)[pixels[..., 0]]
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
    elif _PIXEL_SCALE in page.tags and _in_metres(page.geotiff_tags or {}):
        x, y, *_ = page.tags[_PIXEL_SCALE].value
        size = PixelSize(x, y, unit := "m")
    else:
        return None
    return size if 0 < size.x * size.y < math.inf and not unit.startswith("pixel") else None


def _in_metres(keys: dict[str, Any]) -> bool:
    """Whether a GeoTIFF's units are metres on the ground, which Web Mercator's are not."""
    is_true = keys.get("ProjectedCSTypeGeoKey") != _WEB_MERCATOR
    return is_true and keys.get("ProjLinearUnitsGeoKey") == _METRE
