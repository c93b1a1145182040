"""An image in memory, with what its file says about it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from houghforest.data.arrays import Array, Bools, Floats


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
    """

    pixels: Array
    valid: Bools | None = None
    depth: Floats | None = None
    pixel_size: PixelSize | None = None
    name: str = "image"
    stack: str = ""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    def part(self, window: tuple[int, ...]) -> "Raster":
        """The pixels in `x0, y0, x1, y1`, which must lie within the image."""
        x0, y0, x1, y1 = window
        return replace(
            self,
            pixels=self.pixels[y0:y1, x0:x1],
            valid=None if self.valid is None else self.valid[y0:y1, x0:x1],
            depth=None if self.depth is None else self.depth[y0:y1, x0:x1],
        )
