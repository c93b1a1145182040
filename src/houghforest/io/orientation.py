"""The eight EXIF orientations, as moves from the stored frame to the upright one."""

from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Array, Floats

EXIF_TAG = 274


class Orientation(NamedTuple):
    """Mirror the stored columns and rows as marked, then transpose if marked."""

    mirror_x: bool = False
    mirror_y: bool = False
    transpose: bool = False

    @classmethod
    def from_exif(cls, value: object) -> "Orientation":
        """The move that an EXIF or TIFF orientation tag asks for."""
        return cls(value in (2, 3, 7, 8), value in (3, 4, 6, 7), value in (5, 6, 7, 8))

    def size(self, stored: tuple[int, int]) -> tuple[int, int]:
        """The upright width and height."""
        return (stored[1], stored[0]) if self.transpose else stored

    def pixels(self, stored: Array) -> Array:
        """The upright image."""
        mirrored = stored[:: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1]
        return np.ascontiguousarray(mirrored.swapaxes(0, 1) if self.transpose else mirrored)

    def points(self, stored: Floats, size: tuple[int, int]) -> Floats:
        """Where `(n, 2)` points of a stored frame of this size lie in the upright one."""
        mirrored = np.where(self[:2], np.subtract(size, stored), stored)
        return mirrored[:, ::-1] if self.transpose else mirrored
