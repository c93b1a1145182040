"""Whether the random field sees a large image whole, as a photograph, or in tiles, as a mosaic."""

import numpy as np

from houghforest.errors import InputError
from houghforest.regions.features import RegionFeatures
from houghforest.runtime import Runtime
from houghforest.settings import StatedScale
from houghforest.stages import Features
from houghforest.tiling.tiles import Tile, Tiling
from houghforest.tiling.views import Picture
from houghforest.tiling.whole import WORTH_TILES, WholeImage

PROBES = 4
MOST_GROWTH = 24
"""An image that is so many times as long as any in training is no photograph like them."""
MOST_ENLARGEMENT = 12


def mosaic_scale(
    tiling: Tiling, features: Features, picture: Picture, stated: StatedScale, runtime: Runtime
) -> float | None:
    """The size of things in the image as a multiple of training's, or `None` to see it whole.

    An image far larger than those of training is a mosaic if it states a pixel size, or if its
    tiles look more like the training views than the whole of it does.
    """
    assert isinstance(tiling, WholeImage)
    assert isinstance(features, RegionFeatures)
    growth = max(picture.size) / max(tiling.largest, 1)
    if isinstance(stated, str):
        return growth if tiling.tiled else None
    if stated is not None or tiling.tiled:
        return float(stated or 1)
    if tiling.step is None or features.gists is None or growth <= WORTH_TILES:
        return None
    if picture.raster.pixel_size or growth > MOST_GROWTH:
        return 1.0

    def likeness(tile: Tile) -> float:
        view = tile.view(picture, tiling.cell)
        return features.likeness(view, runtime.alone) if view.valid.any() else -1

    tiles = tiling.tiles(picture.size, 1)
    some = np.random.default_rng(0).permutation(len(tiles))[:PROBES]
    whole, *parts = runtime.map(likeness, [*tiling.tiles(picture.size), *(tiles[i] for i in some)])
    return 1.0 if np.mean([part for part in parts if part > -1] or 1) > whole else None


def finest_scale(tiling: Tiling) -> float:
    """The least scale that can be stated. Raises `InputError` for a model that takes none."""
    if not (isinstance(tiling, WholeImage) and tiling.step):
        raise InputError("this model sees each image whole, and takes no scale; train it again")
    return min(1 / MOST_ENLARGEMENT / tiling.step, 1)
