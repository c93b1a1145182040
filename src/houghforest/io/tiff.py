"""TIFF files: any number of bands, stacks, and large pages that are read by window."""

import logging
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
from houghforest.io import microscopy
from houghforest.io.files import CUT_SHORT, several_pictures
from houghforest.io.limits import MAX_DECODED_BYTES, MAX_WINDOWED_PIXELS, check_bytes, check_pixels
from houghforest.io.orientation import EXIF_TAG, Orientation
from houghforest.io.pictures import on_white
from houghforest.io.segments import KEPT_BYTES, Segments

# What tifffile logs about a damaged file would precede our one message about it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_AXIS_NAMES = {"C": "channels", "S": "samples", "T": "time points", "Z": "slices"}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_GDAL_NODATA, _PIXEL_SCALE, _TRANSFORMATION = 42113, 33550, 34264
_COLOUR_SPACES = ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "SEPARATED", "YCBCR", "CIELAB")
_JPEG = (6, 7, 33003, 33005, 34712, 34892)
# What slide scanners and microscopes store beside the image.
_EXTRAS = ("thumbnail", "label", "macro", "overview")
_MOST_LAST_BANDS = 16

WINDOWED_BYTES = 2**26
"""From this size on, a page is read by window."""


def header(path: Path) -> tuple[tuple[int, int], Orientation]:
    """The stored width and height, and the move that makes the picture upright."""
    with _open(path) as (series, page):
        return _size(series), _orientation(page)


def read_values(path: Path) -> Array:
    """The numbers that the file stores, upright, as `(height, width, planes)`."""
    with _open(path) as (series, page):
        return _orientation(page).pixels(_planes(path, series))


def read(path: Path) -> Raster:
    """Every plane of the file as a band, or a colour picture as it looks. A large one is lazy."""
    with _open(path) as (series, page):
        size, stack, turn = _size(series), _stack(series), _orientation(page)
        measured, mask = microscopy.has_lookup_table(page.parent, page), _mask(path, page)
        nodata, ground_size = _nodata_and_pixel_size(path, page)
        pixel_size = microscopy.pixel_size(page.parent, page) or ground_size
        page.nodata = nodata or 0  # It fills the tiles that a sparse file leaves out.

        def finish(stored: Array, window: tuple[int, ...]) -> Raster:
            pixels = turn.pixels(stored)
            raster = Raster(pixels, pixel_size=pixel_size, name=str(path), stack=stack)
            if pixels.shape[2] == page.samplesperpixel:
                raster = _as_it_looks(raster, page, measured)
            known = [
                raster.valid,
                None if mask is None else turn.pixels(mask(window)[..., 0] > 0),
                None if nodata is None else ~_equal(pixels, nodata).all(2),
            ]
            held = np.all([each for each in known if each is not None], axis=0)
            return replace(raster, valid=None if held.all() else held)

        if not (segments := _segments(path, series, page)):
            pixels = _rgb(path, page) if _needs_rgb(page) and not stack else _planes(path, series)
            return finish(pixels, (0, 0, *size))

        def part(window: tuple[int, ...]) -> Raster:
            width, height = window[2] - window[0], window[3] - window[1]
            check_bytes(path, width * height * segments.pixel_bytes, MAX_DECODED_BYTES)
            return finish(segments(window), window)

        return LazyRaster(size, part)


def is_on_map(path: Path) -> bool:
    """Whether the file is a GeoTIFF with an affine map."""
    with tifffile.TiffFile(path) as file:
        return bool(file.pages) and _is_on_map(file.pages.first)


@contextmanager
def _open(path: Path) -> Iterator[tuple[list[Any], Any]]:
    """The series that make up the file's one image, and their first page."""
    with tifffile.TiffFile(path) as file:
        if not file.pages:
            raise ValueError("it is damaged, and holds no picture")
        whole = [s for s in file.series if not (s.keyframe.is_mask or s.keyframe.is_reduced)]
        first, *others = whole or file.series[:1]
        page = first.keyframe
        check_pixels(path, page.imagewidth, page.imagelength, MAX_WINDOWED_PIXELS)
        others = [each for each in others if not _is_preview(each, page)]
        if any((each.shape, each.dtype) != (first.shape, first.dtype) for each in others):
            raise several_pictures(1 + len(others), "pictures of different sizes or types")
        if (space := getattr(page.photometric, "name", page.photometric)) not in _COLOUR_SPACES:
            raise ValueError(f"its colours are stored as {space}; export it as RGB or grey")
        if max(np.add(page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size:
            raise ValueError(CUT_SHORT)
        yield [first, *others], page


def _is_preview(series: Any, page: Any) -> bool:
    """Whether it is a slide's label, or a smaller picture of the same shape."""
    (width, height), (w, h) = ((p.imagewidth, p.imagelength) for p in (page, series.keyframe))
    same_shape = abs(w * height - h * width) <= 2 * max(width, height)
    return series.name.lower() in _EXTRAS or (same_shape and w <= (width + 1) / 2)


def _is_on_map(page: Any) -> bool:
    return _PIXEL_SCALE in page.tags or _TRANSFORMATION in page.tags


def _nodata_and_pixel_size(path: Path, page: Any) -> tuple[float | None, PixelSize | None]:
    if not (_is_on_map(page) or _GDAL_NODATA in page.tags or Path(f"{path}.aux.xml").is_file()):
        return None, None
    from houghforest.io.geotiff import nodata_and_pixel_size  # GDAL is slow to import.

    return nodata_and_pixel_size(path)


def _equal(pixels: Array, nodata: float) -> Array:
    if pixels.dtype.kind != "f":
        return pixels == nodata
    # The tag holds rounded text, so GDAL allows a few units in the last place.
    return np.isclose(pixels, np.float64(nodata), rtol=2e-6, atol=0)


def _mask(path: Path, page: Any) -> Segments | None:
    """A reader of GDAL's mask band, which is 0 where there is no data."""
    for mask in (series.keyframe for series in page.parent.series):
        if mask.is_mask and mask.shaped[2:4] == page.shaped[2:4]:
            return Segments(path, [mask])
    if (beside := Path(f"{path}.msk")).is_file():
        with tifffile.TiffFile(beside) as file:
            return Segments(beside, [file.pages.first])
    return None


def _orientation(page: Any) -> Orientation:
    """The tag counts only in a colour photograph: GDAL, ImageJ and Bio-Formats all ignore it."""
    scientific = _is_on_map(page) or page.parent.is_imagej or page.parent.is_ome
    is_photo = page.photometric >= PHOTOMETRIC.RGB and page.samplesperpixel >= 3 and not scientific
    return Orientation.from_exif(page.tags.valueof(EXIF_TAG) if is_photo else None)


def _axes(series: Any) -> str:
    """The series' axes. tifffile writes an array of `(height, width, 2)` as a page for each row."""
    *sides, last = series.shape
    if series.axes[1:] == "YX" and last <= _MOST_LAST_BANDS and 2 * last <= min(sides):
        return "YXS"
    return series.axes


def _size(series: list[Any]) -> tuple[int, int]:
    sizes = dict(zip(_axes(series[0]), series[0].shape, strict=True))
    return sizes.get("X", 1), sizes.get("Y", 1)


def _stack(series: list[Any]) -> str:
    """What the planes are, if the file does not call them channels."""
    sizes = zip("I" + _axes(series[0]), (len(series), *series[0].shape), strict=True)
    others = [(axis, size) for axis, size in sizes if size > 1 and axis not in "YX"]
    stack = " x ".join(f"{size} {_AXIS_NAMES.get(axis, 'pages')}" for axis, size in others)
    return "" if [axis for axis, _ in others] in (["C"], ["S"]) else stack


def _planes(path: Path, series: list[Any]) -> Array:
    """The planes as bands."""
    check_pixels(path, *_size(series))
    check_bytes(path, series[0].nbytes * len(series), MAX_DECODED_BYTES)
    parts = [part.asarray(maxworkers=1) for part in series]
    planes, axes = parts[0][None] if len(parts) == 1 else np.stack(parts), "I" + _axes(series[0])
    planes = np.moveaxis(planes, (axes.index("Y"), axes.index("X")), (0, 1))
    return planes.reshape(*planes.shape[:2], -1)


def _needs_rgb(page: Any) -> bool:
    """Whether tifffile would give luma and chroma."""
    return page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG


def _rgb(path: Path, page: Any) -> Array:
    """Through libtiff, which knows of subsampling and video ranges, and mirrors by the tag."""
    from imagecodecs import tiff_decode

    check_pixels(path, page.imagewidth, page.imagelength)
    pixels = tiff_decode(path.read_bytes(), page.index, asrgb=True)[..., :3]
    tag = page.tags.valueof(EXIF_TAG, 1)
    return Orientation.from_exif((tag - 1) % 4 + 1).pixels(pixels)


def _segments(path: Path, series: list[Any], page: Any) -> Segments | None:
    """A reader of windows, if the file is large and its layout allows one."""
    plain = page.imagedepth == 1 and not any(_orientation(page)) and not _needs_rgb(page)
    if page.nbytes < WINDOWED_BYTES or not plain:
        return None
    pages = [each for part in series for each in part.pages]
    own = all(each is not None and each.parent is page.parent for each in pages)
    if not own or len(pages) * page.size != len(series) * series[0].size:
        return None
    segments = Segments(path, pages)
    return segments if segments.segment_bytes <= KEPT_BYTES // 4 else None


def _as_it_looks(raster: Raster, page: Any, measured: bool) -> Raster:
    pixels = raster.pixels.view(np.uint8) if raster.pixels.dtype == bool else raster.pixels
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8
    if bits < 8 and page.photometric != PHOTOMETRIC.PALETTE:
        pixels, bits = (pixels * np.uint16(255) // (2**bits - 1)).astype(np.uint8), 8
    alpha, kind = None, next((kind for kind in page.extrasamples if kind in _ALPHAS), None)
    if kind and pixels.shape[2] > 1:
        band = page.extrasamples.index(kind) - len(page.extrasamples)
        pixels, alpha = np.delete(pixels, band, 2), pixels[..., band]
    if pixels.dtype.kind == "u" and not (measured and pixels.shape[2] == 1):
        pixels = _colours(pixels, page, 2**bits - 1)
    if alpha is None:
        return replace(raster, pixels=pixels)
    seen = on_white(pixels, alpha, raster.name, kind == EXTRASAMPLE.ASSOCALPHA, bits)
    return replace(raster, pixels=seen.pixels, valid=seen.valid)


def _colours(pixels: Array, page: Any, white: int) -> Array:
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return palette.astype(np.uint8)[pixels[..., 0]]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return white - pixels
    if page.photometric == PHOTOMETRIC.SEPARATED and pixels.shape[2] == 4:
        light = (white - pixels[..., 3:]).astype(np.float32) / white
        return np.rint((white - pixels[..., :3]) * light).astype(pixels.dtype)
    if page.photometric == PHOTOMETRIC.CIELAB and pixels.shape[2] == 3:
        from PIL import Image

        lab = (pixels // ((white + 1) // 256)).astype(np.uint8)
        return np.asarray(Image.frombytes("LAB", lab.shape[1::-1], lab.tobytes()).convert("RGB"))
    return pixels
