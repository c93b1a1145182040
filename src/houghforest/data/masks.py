"""The outline of one object, in memory that follows the object's area and not the image's.

Readers keep what the file holds (`Polygons`, `Rle`) and draw it only when it is asked for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.errors import InputError


@dataclass(frozen=True, eq=False)
class Crop:
    """A boolean mask whose top left pixel lies at column `x` and row `y` of the image."""

    x: int
    y: int
    pixels: Bools

    @classmethod
    def around(cls, pixels: Bools, x: int = 0, y: int = 0) -> "Crop":
        """The smallest crop that holds every set pixel of a mask placed at `x`, `y`."""
        rows, columns = np.flatnonzero(pixels.any(1)), np.flatnonzero(pixels.any(0))
        if not len(rows):
            return cls(0, 0, np.zeros((0, 0), bool))
        tight = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return cls(x + int(columns[0]), y + int(rows[0]), tight.astype(bool))

    @property
    def box(self) -> tuple[int, int, int, int]:
        height, width = self.pixels.shape
        return self.x, self.y, self.x + width, self.y + height

    @property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns of the image that `pixels` covers."""
        x0, y0, x1, y1 = self.box
        return slice(y0, y1), slice(x0, x1)

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    def crop(self, size: tuple[int, int]) -> "Crop":
        """The part that lies in an image of this width and height."""
        x, y = max(self.x, 0), max(self.y, 0)
        rows = slice(y - self.y, max(size[1] - self.y, 0))
        columns = slice(x - self.x, max(size[0] - self.x, 0))
        return Crop(x, y, self.pixels[rows, columns])


class Polygons(NamedTuple):
    """Closed rings, each `x0, y0, x1, y1, ...` or `(n, 2)`. The object is their union."""

    rings: Sequence[Sequence[float] | Floats]

    def crop(self, size: tuple[int, int]) -> Crop:
        """The pixels inside, by COCO's rule, in an image of this width and height."""
        from pycocotools import mask as coco_mask

        rings = [np.asarray(ring, float).reshape(-1, 2) for ring in self.rings]
        # The rasteriser walks every edge, so a stray far point would cost without limit.
        rings = [ring.clip(-max(size), 2 * max(size)) for ring in rings if len(ring) >= 3]
        if not rings:
            return Crop.around(np.zeros((0, 0), bool))
        points = np.concatenate(rings).clip(0, size)
        corner = np.floor(points.min(0)).astype(int)
        width, height = np.maximum(np.ceil(points.max(0)).astype(int) - corner, 1).tolist()
        parts = coco_mask.frPyObjects([(r - corner).ravel().tolist() for r in rings], height, width)
        drawn = Rle(coco_mask.merge(parts)["counts"].decode(), height, width).crop((width, height))
        return Crop.around(drawn.pixels, *(corner + drawn.box[:2]).tolist()).crop(size)


class Rle(NamedTuple):
    """COCO's run lengths down the columns of a whole image: a list, or the compressed text."""

    counts: str | Sequence[int]
    height: int
    width: int
    source: str = "the labels"

    def crop(self, size: tuple[int, int]) -> Crop:
        """The set pixels that lie in an image of this width and height."""
        runs = _unpacked(self.counts) if isinstance(self.counts, str) else np.array(self.counts)
        # pycocotools would decode the whole image, and leave garbage where the runs fall short.
        if runs.min(initial=0) < 0 or runs.sum(dtype=float) != self.height * self.width:
            raise InputError(f"{self.source}: the run lengths of a mask do not fill its image")
        edges = np.cumsum(runs, dtype=np.int64)[: len(runs) // 2 * 2]
        if not len(edges):
            return Crop.around(np.zeros((0, 0), bool))
        first, last = int(edges[0] // self.height), int(-(-edges[-1] // self.height))
        lengths = np.diff(edges, prepend=first * self.height, append=last * self.height)
        columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, self.height)
        return Crop.around(columns.T, first).crop(size)


def _unpacked(text: str) -> Ints:
    """Signed numbers in 5-bit letters; from the fourth on, each adds to the last but one."""
    letters = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(letters & 32 == 0)
    if not len(ends):
        return ends
    starts = np.concatenate([[0], ends[:-1] + 1])
    place = np.arange(ends[-1] + 1) - np.repeat(starts, ends - starts + 1)
    digits = letters[: len(place)] & 31
    digits[ends] -= 2 * (digits[ends] & 16)
    runs = np.add.reduceat(digits << 5 * place, starts)
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs


Outline = Crop | Polygons | Rle
