"""Windows of a large TIFF, from only the tiles or strips that they touch."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from houghforest.data.arrays import Array

KEPT_BYTES = 2**27
"""Decoded segments are kept up to this size, since neighbouring windows share many."""

BAND_ROWS = 16
"""Uncompressed strips may be as large as the image, and are read in bands of this many rows."""


class Segments:
    """Pages of one shape, read by window as `(height, width, bands)`.

    It holds no open file and no lock, so threads and forked processes may share it.
    """

    def __init__(self, path: Path, pages: Sequence[Any]) -> None:
        first = pages[0].keyframe
        planes, _, self._height, self._width, self._samples = first.shaped
        self._path, self._dtype, self._blank = path, first.dtype, first.nodata
        self._layers = list(product(range(len(pages)), range(planes)))
        load: Callable[..., Array | None]
        if all(page.is_final for page in pages):
            self._rows, self._columns = BAND_ROWS, self._width
            stored = first.dtype.newbyteorder(first.parent.byteorder)
            load = partial(self._plain, [page.dataoffsets[0] for page in pages], stored)
        else:
            self._rows = first.tilelength or min(first.rowsperstrip, self._height)
            self._columns = first.tilewidth or self._width
            load = partial(self._decoded, [_Packed(page) for page in pages])
        self.pixel_bytes = len(self._layers) * self._samples * self._dtype.itemsize
        self.segment_bytes = self._rows * self._columns * self._samples * self._dtype.itemsize
        self._segment = lru_cache(KEPT_BYTES // self.segment_bytes)(load)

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

    def _plain(
        self, starts: Sequence[int], stored: np.dtype, page: int, plane: int, row: int, _: int
    ) -> Array:
        top, row_bytes = row * self._rows, self._width * self._samples * stored.itemsize
        start = starts[page] + (plane * self._height + top) * row_bytes
        content = self._bytes(start, min(self._rows, self._height - top) * row_bytes)
        return np.frombuffer(content, stored).reshape(-1, self._width, self._samples)

    def _decoded(
        self, pages: Sequence["_Packed"], page: int, plane: int, row: int, column: int
    ) -> Array | None:
        """`None` for a segment that a sparse file leaves out."""
        down, across = -(-self._height // self._rows), -(-self._width // self._columns)
        index, packed = (plane * down + row) * across + column, pages[page]
        if not (packed.starts[index] and packed.lengths[index]):
            return None
        return packed.decode(self._bytes(packed.starts[index], packed.lengths[index]), index)[0][0]

    def _bytes(self, start: int, length: int) -> bytes:
        with self._path.open("rb") as file:
            if start + length > file.seek(0, 2):
                raise ValueError("it was cut short")
            file.seek(start)
            return file.read(length)


class _Packed:
    """What it takes to decode a page's segments once its file is closed."""

    def __init__(self, page: Any) -> None:
        self.starts, self.lengths = page.dataoffsets, page.databytecounts
        self.decode = partial(
            page.keyframe.decode, jpegtables=page.jpegtables, jpegheader=page.keyframe.jpegheader
        )
