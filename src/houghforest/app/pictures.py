"""Parts of an open image as 8-bit RGB, for the screen and for the networks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from houghforest.data import Raster
from houghforest.data.arrays import Array
from houghforest.report import viewing
from houghforest.tiling.views import resize

Window = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class OpenImage:
    """An image, and the values that may be shown as black and as white.

    Attributes:
        usual: As on overlays, where a dark photograph stays dark.
        stretched: All but the extremes of its values, which is what the networks see.
        extremes: Its least and greatest values.
    """

    raster: Raster
    usual: viewing.Levels
    stretched: viewing.Levels
    extremes: viewing.Levels

    @classmethod
    def of(cls, raster: Raster) -> "OpenImage":
        seen = viewing.shown_values(raster)
        least, low, high, most = np.percentile(seen, [0, 0.1, 99.9, 100]).tolist()
        usual = viewing.levels_of(seen)
        stretched = (low, high) if high > low else usual
        return cls(raster, usual, stretched, (min(least, usual[0]), max(most, usual[1])))

    @property
    def size(self) -> tuple[int, int]:
        return self.raster.size

    def rgb(
        self, window: Window, size: tuple[int, int], levels: viewing.Levels | None = None
    ) -> Array:
        """A window at this width and height."""
        part = self.raster.thinned(max((window[2] - window[0]) // (2 * size[0]), 1), window)
        return resize(viewing.as_rgb(part, levels or self.stretched), size)

    def facts(self) -> dict[str, Any]:
        levels = {name: getattr(self, name) for name in ("usual", "stretched", "extremes")}
        return {"width": self.size[0], "height": self.size[1], **levels}
