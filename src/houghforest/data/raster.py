"""An image in memory, with what its file says about it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Bools, Floats

_BLOCK_SIDE = 2048
_PATCHES = 12


class PixelSize(NamedTuple):
    """The width and height of one pixel in the world."""

    x: float
    y: float
    unit: str


@dataclass(frozen=True, eq=False)
class Raster:
    """An upright image.

    Attributes:
        pixels: `(height, width, bands)` in the file's own type. Three bands are RGB.
        valid: `(height, width)`, false where a pixel is transparent or holds no data.
        depth: `(height, width)` float32, NaN where unknown.
        pixel_size: Where the file states one.
        name: What messages call the image.
        stack: What the bands are, such as "31 slices", if the file does not call them channels.
        full_scale: The value of white, such as 4095 for 12 bits in 16, once a model has decided.
    """

    pixels: Array
    valid: Bools | None = None
    depth: Floats | None = None
    pixel_size: PixelSize | None = None
    name: str = "image"
    stack: str = ""
    full_scale: float | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    def part(self, window: tuple[int, ...]) -> "Raster":
        """The pixels in `x0, y0, x1, y1`, which must lie within the image."""
        x0, y0, x1, y1 = window
        return self._at(slice(y0, y1), slice(x0, x1))

    def thinned(self, step: int, window: tuple[int, ...] | None = None) -> "Raster":
        """Every `step`-th row and column, of the whole image or of a window as `part` takes."""
        x0, y0, x1, y1 = window or (0, 0, *self.size)
        return self._at(slice(y0, y1, step), slice(x0, x1, step))

    def sample(self, side: int) -> "Raster":
        """About `side` x `side` pixels, from all over the image."""
        return self.thinned(self.step_for(side))

    def step_for(self, side: int) -> int:
        """The step of `thinned` that leaves about `side` x `side` pixels."""
        return max(1, round(np.sqrt(self.size[0] * self.size[1]) / side))

    def mapped(self, change: Callable[["Raster"], "Raster"]) -> "Raster":
        """The image after a change that treats each pixel by itself. A lazy image stays lazy."""
        return change(self)

    def _at(self, rows: slice, columns: slice) -> "Raster":
        return replace(
            self,
            pixels=self.pixels[rows, columns],
            valid=None if self.valid is None else self.valid[rows, columns],
            depth=None if self.depth is None else self.depth[rows, columns],
        )


class LazyRaster(Raster):
    """An image that stays on disk. `part` and `thinned` take little memory; `pixels` loads it all.

    Args:
        read: Gives the raster in a window `x0, y0, x1, y1`.
    """

    _size: tuple[int, int]
    _read: Callable[[tuple[int, ...]], Raster]
    _corner: Raster

    def __init__(self, size: tuple[int, int], read: Callable[[tuple[int, ...]], Raster]) -> None:
        corner = read((0, 0, 1, 1))
        vars(self).update(name=corner.name, pixel_size=corner.pixel_size, stack=corner.stack)
        vars(self).update(_size=size, _read=read, _corner=corner, full_scale=corner.full_scale)

    def __repr__(self) -> str:
        return f"<LazyRaster {self.name}: {self._size[0]} x {self._size[1]}>"

    @property
    def size(self) -> tuple[int, int]:
        return self._size

    @property
    def pixels(self) -> Array:
        return self._whole.pixels

    @property
    def valid(self) -> Bools | None:
        return self._whole.valid

    def part(self, window: tuple[int, ...]) -> Raster:
        return self._read(tuple(map(int, window)))

    def thinned(self, step: int, window: tuple[int, ...] | None = None) -> Raster:
        (x0, y0, x1, y1), corner = window or (0, 0, *self._size), self._corner
        shape = len(range(y0, y1, step)), len(range(x0, x1, step))
        pixels = np.empty((*shape, corner.pixels.shape[2]), corner.pixels.dtype)
        valid = np.ones(shape, bool)
        side = step * -(-_BLOCK_SIDE // step)
        for y, x in product(range(y0, y1, side), range(x0, x1, side)):
            block = self.part((x, y, min(x + side, x1), min(y + side, y1))).thinned(step)
            row, column = (y - y0) // step, (x - x0) // step
            place = np.s_[row : row + side // step, column : column + side // step]
            pixels[place], valid[place] = block.pixels, block.valid is None or block.valid
        return replace(corner, pixels=pixels, valid=None if valid.all() else valid)

    def sample(self, side: int) -> Raster:
        """A grid of patches, since even a thinned copy would decode the whole file."""
        patch = min(side // _PATCHES, *self._size)
        xs, ys = (np.linspace(0, size - patch, _PATCHES + 2, dtype=int) for size in self._size)
        parts = [self.part((x, y, x + patch, y + patch)) for y, x in product(ys[1:-1], xs[1:-1])]
        valid = [np.ones((patch, patch), bool) if p.valid is None else p.valid for p in parts]
        pixels = np.vstack([part.pixels for part in parts])
        return replace(self._corner, pixels=pixels, valid=np.vstack(valid))

    def mapped(self, change: Callable[[Raster], Raster]) -> Raster:
        return LazyRaster(self._size, lambda window: change(self._read(window)))

    @cached_property
    def _whole(self) -> Raster:
        return self.part((0, 0, *self._size))
