"""Each test image's regions, found once and shared by every variant."""

from typing import NamedTuple

from houghforest.data import Dataset, Sample
from houghforest.regions.features import RegionFeatures, RegionGrid
from houghforest.runtime import Runtime
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Picture
from houghforest.training.training_set import TrainingSet

ONE_THREAD = Runtime(1, remember=True)


class Seen(NamedTuple):
    sample: Sample
    tile: Tile
    grid: RegionGrid


def see_all(test: Dataset, features: RegionFeatures, training: TrainingSet) -> list[Seen]:
    """Every image whole."""

    def see(sample: Sample) -> Seen:
        picture = Picture.of(sample.read(), training.images.intensity)
        (tile,) = training.tiling.tiles(picture.size)
        return Seen(sample, tile, features.extract(tile.view(picture, 1), ONE_THREAD))

    return list(map(see, test))
