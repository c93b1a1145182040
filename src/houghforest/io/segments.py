"""Windows of a large TIFF, from only the tiles or strips that they touch."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from houghforest.data.arrays import Array

KEPT_BYTES = 2**27
"""Decoded strips are kept up to this size, since all the windows of a row share them."""

KEPT_TILE_BYTES = 2**24
"""Windows share only the tiles along their borders."""

BAND_ROWS = 16
"""Uncompressed strips may be as large as the image, and are read in bands of this many rows."""


class Segments:
    """Pages of one shape, read by window as `(height, width, bands)`.

    It holds no open file and no lock, so threads and forked processes may share it.
    """

    def __init__(self, path: Path, pages: Sequence[Any]) -> None:
        first = pages[0].keyframe
        planes, _, _, _, self._samples = first.shaped
        self._dtype, self._blank = first.dtype, first.nodata
        self._layers = list(product(range(len(pages)), range(planes)))
        kind = _Plain if all(page.is_final for page in pages) else _Packed
        readers = [kind(path, page) for page in pages]
        self._rows, self._columns = readers[0].shape
        self.pixel_bytes = len(self._layers) * self._samples * self._dtype.itemsize
        self.segment_bytes = self._rows * self._columns * self._samples * self._dtype.itemsize
        room = KEPT_TILE_BYTES if first.is_tiled else KEPT_BYTES
        kept = lru_cache(max(room // self.segment_bytes, 4))
        self._segment = kept(lambda page, *place: readers[page].segment(*place))

    def __call__(self, window: tuple[int, ...]) -> Array:
        x0, y0, x1, y1 = window
        shape = y1 - y0, x1 - x0, len(self._layers), self._samples
        pixels = np.full(shape, self._blank, self._dtype)
        rows = range(y0 // self._rows, -(-y1 // self._rows))
        columns = range(x0 // self._columns, -(-x1 // self._columns))
        for (layer, (page, plane)), row, column in product(enumerate(self._layers), rows, columns):
            if (segment := self._segment(page, plane, row, column)) is not None:
                top, left = row * self._rows, column * self._columns
                piece = segment[max(y0 - top, 0) : y1 - top, max(x0 - left, 0) : x1 - left]
                target = pixels[max(top - y0, 0) :, max(left - x0, 0) :, layer]
                target[: piece.shape[0], : piece.shape[1]] = piece
        return pixels.reshape(*shape[:2], -1)


class _Plain:
    """A page whose rows lie in the file as they would in memory."""

    def __init__(self, path: Path, page: Any) -> None:
        self._path, self._start = path, page.dataoffsets[0]
        self._stored = page.keyframe.dtype.newbyteorder(page.parent.byteorder)
        _, _, self._height, *self._row = page.keyframe.shaped
        self.shape: tuple[int, int] = BAND_ROWS, self._row[0]

    def segment(self, plane: int, row: int, column: int) -> Array | None:
        top, row_bytes = row * BAND_ROWS, self._row[0] * self._row[1] * self._stored.itemsize
        start = self._start + (plane * self._height + top) * row_bytes
        content = _bytes(self._path, start, min(BAND_ROWS, self._height - top) * row_bytes)
        return np.frombuffer(content, self._stored).reshape(-1, *self._row)


class _Packed:
    """A page of tiles or strips, each decoded by itself."""

    def __init__(self, path: Path, page: Any) -> None:
        key = page.keyframe
        self._path, self._starts, self._lengths = path, page.dataoffsets, page.databytecounts
        self._decode = partial(key.decode, jpegtables=page.jpegtables, jpegheader=key.jpegheader)
        rows = key.tilelength or min(key.rowsperstrip, key.imagelength)
        self.shape: tuple[int, int] = rows, key.tilewidth or key.imagewidth
        self._down, self._across = -(-key.imagelength // rows), -(-key.imagewidth // self.shape[1])

    def segment(self, plane: int, row: int, column: int) -> Array | None:
        """`None` for a segment that a sparse file leaves out."""
        index = (plane * self._down + row) * self._across + column
        start, length = self._starts[index], self._lengths[index]
        if not (start and length):
            return None
        return self._decode(_bytes(self._path, start, length), index)[0][0]


def _bytes(path: Path, start: int, length: int) -> bytes:
    with path.open("rb") as file:
        if start + length > file.seek(0, 2):
            raise ValueError("it was cut short")
        file.seek(start)
        return file.read(length)
