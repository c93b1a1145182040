"""Training and running the field that gives every pixel a class."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import cast

import numpy as np

from houghforest.data import VOID, Dataset, Raster, Sample
from houghforest.data.arrays import Ints
from houghforest.errors import InputError
from houghforest.field.pixel_pass import PixelPass
from houghforest.field.region_forest import RegionForest
from houghforest.field.samples import RegionSamples, samples_from_label_image
from houghforest.field.smoothing import Smoothing
from houghforest.field.training import MOST_VIEWS, labelled_views, train_field
from houghforest.pipeline.methods import method_for
from houghforest.pipeline.search import REPORTED_TILES
from houghforest.regions.features import spread
from houghforest.regions.hierarchy import Hierarchy
from houghforest.regions.mosaics import mosaic_scale
from houghforest.runtime import Runtime
from houghforest.settings import Settings, StatedScale
from houghforest.stages import Features, Stage
from houghforest.storage.schema import stored
from houghforest.tiling.intensity import Intensity
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Picture, resized_labels
from houghforest.tiling.whole import WholeImage, window_size
from houghforest.training.images import TrainingImages
from houghforest.training.record import TrainingRecord
from houghforest.training.symmetry import Symmetry, named_by_side
from houghforest.training.training_set import TrainingSet

MEASURED_IMAGES = 32


@stored("settings classes intensity tiling features forest smoothing record estimate", "segmenter")
@dataclass(frozen=True, eq=False)
class SemanticModel:
    """What a `Segmenter` saves. `estimate` is each class's accuracy on held-back images."""

    settings: Settings
    classes: tuple[str, ...]
    intensity: Intensity
    tiling: WholeImage
    features: Features
    forest: RegionForest
    smoothing: Smoothing | PixelPass
    record: TrainingRecord
    estimate: dict[str, float]

    def __post_init__(self) -> None:
        widths = self.features.widths(len(self.intensity.low), self.tiling.cell)
        self.forest.check(widths, len(self.classes))
        self.smoothing.check(widths, len(self.classes))

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings, runtime: Runtime) -> "SemanticModel":
        random, classes = np.random.default_rng(settings.seed), dataset.classes
        training, truths = training_views(dataset, settings, runtime, random)

        def label(view: int, hierarchy: Hierarchy) -> RegionSamples:
            return samples_from_label_image(hierarchy, truths[view], len(classes))

        features, grids = method_for(settings).features(training, runtime, random)
        views = labelled_views(replace(training, grids=grids), label, runtime)
        forest, blind = train_field(views, len(classes), settings.variant, runtime, random)
        finish, scores = PixelPass.train(views, truths, blind, classes, runtime, random)
        images, tiling = training.images, cast(WholeImage, training.tiling)
        learned = images.intensity, tiling, features, forest, finish
        return cls(settings, classes, *learned, images.record(training.symmetry), scores.accuracies)

    def predict(self, raster: Raster, stated: StatedScale, runtime: Runtime) -> Ints:
        """A large image is read and labelled a tile at a time."""
        picture = Picture.of(raster, self.intensity)
        scale = mosaic_scale(self.tiling, self.features, picture, stated, runtime)
        tiles, classes = (
            self.tiling.tiles(raster.size, scale),
            np.empty(raster.size[::-1], np.int16),
        )

        def paint(tile: Tile) -> None:
            x0, y0, x1, y1 = core = np.clip(
                tile.core, tile.window[:2] * 2, tile.window[2:] * 2
            ).astype(int)
            left, top, right, bottom = core - tile.window[:2] * 2
            view, own = tile.view(picture, self.tiling.cell), classes[y0:y1, x0:x1]
            if view.valid.any():
                grid = self.features.extract(view, runtime.alone)
                painted = self.smoothing.paint(self.forest, grid)
                own[:] = resized_labels(painted, window_size(tile))[top:bottom, left:right]
            else:
                own[:] = VOID
            if (valid := raster.part(tuple(core)).valid) is not None:
                own[~valid] = VOID

        runtime.map(paint, tiles, "Labelling the tiles" if len(tiles) > REPORTED_TILES else "")
        return classes

    @property
    def stages(self) -> list[Stage]:
        return [self.features]


def training_views(
    dataset: Dataset, settings: Settings, runtime: Runtime, random: np.random.Generator
) -> tuple[TrainingSet, list[Ints]]:
    """The tiles that hold labels, or `MOST_VIEWS` of them, and the true classes in each."""
    some = np.sort(random.permutation(len(dataset))[:MOST_VIEWS]).tolist()
    dataset = replace(dataset, samples=[_without_objects(dataset[i]) for i in some])
    images = TrainingImages.read(dataset, settings.channels, runtime, random)
    samples = images.dataset.samples
    labels = map(true_classes, spread(samples, MEASURED_IMAGES))
    tiling = WholeImage.for_classes([sample.objects.size for sample in samples], labels)

    def labelled(image: int) -> Iterator[tuple[int, Tile, Ints]]:
        truth = true_classes(samples[image])
        for tile in tiling.tiles(samples[image].objects.size):
            x0, y0, x1, y1 = tile.window
            if ((own := resized_labels(truth[y0:y1, x0:x1], tile.size)) != VOID).any():
                yield image, tile, own

    every = chain.from_iterable(map(labelled, range(len(samples))))
    drawn = heapq.nsmallest(MOST_VIEWS, every, key=lambda _: random.random())
    if not (kept := sorted(drawn, key=lambda view: view[:2])):
        raise InputError(f"{dataset.source}: no region of any image is mostly labelled")
    mirror = not named_by_side(dataset.classes) if settings.mirror is None else settings.mirror
    tiles, symmetry = [view[:2] for view in kept], Symmetry(mirror, turn=False)
    return TrainingSet(images, tiling, tiles, (), symmetry), [view[2] for view in kept]


def _without_objects(sample: Sample) -> Sample:
    return replace(sample, objects=sample.objects[:0], crowd=sample.crowd[:0])


def true_classes(sample: Sample) -> Ints:
    assert sample.read_classes is not None
    return sample.read_classes()


def require_label_images(dataset: Dataset) -> None:
    if not len(dataset) or any(sample.read_classes is None for sample in dataset):
        raise InputError(
            f"{dataset.source} has no label images, which the rfrf method needs: a list such as "
            "train.txt beside images/, labels/ and classes.txt"
        )
