"""Training and running the field that gives every pixel a class."""

from dataclasses import dataclass, replace

import numpy as np

from houghforest.data import VOID, Dataset, Raster, Sample
from houghforest.data.arrays import Ints, expect
from houghforest.errors import InputError
from houghforest.field.region_forest import RegionForest
from houghforest.field.samples import RegionSamples, samples_from_label_image
from houghforest.field.smoothing import Smoothing
from houghforest.field.solution import Solution
from houghforest.field.training import MOST_IMAGES, train_field
from houghforest.metrics.pixels import PixelScores
from houghforest.pipeline.methods import method_for
from houghforest.regions.hierarchy import Hierarchy
from houghforest.runtime import Runtime
from houghforest.settings import Settings
from houghforest.stages import Features, Stage
from houghforest.storage.schema import stored
from houghforest.tiling.intensity import Intensity
from houghforest.tiling.views import Picture, resized_labels
from houghforest.tiling.whole import WholeImage
from houghforest.training.images import TrainingImages
from houghforest.training.record import TrainingRecord
from houghforest.training.training_set import TrainingSet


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
    smoothing: Smoothing
    record: TrainingRecord
    estimate: dict[str, float]

    def __post_init__(self) -> None:
        widths = self.features.widths(len(self.intensity.low), self.tiling.cell)
        self.forest.check(widths.regions, len(self.classes))
        expect(self.smoothing.weights, np.float64, len(self.classes))

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings, runtime: Runtime) -> "SemanticModel":
        random, tiling, classes = (
            np.random.default_rng(settings.seed),
            WholeImage(),
            dataset.classes,
        )
        some = np.sort(random.permutation(len(dataset))[:MOST_IMAGES]).tolist()
        dataset = replace(dataset, samples=[_without_objects(dataset[i]) for i in some])
        images = TrainingImages.read(dataset, settings.channels, runtime, random)
        tiles = [tiling.tiles(sample.objects.size)[0] for sample in images.dataset]
        training = TrainingSet(images, tiling, list(enumerate(tiles)))
        features, grids = method_for(settings).features(training, runtime, random)

        def truth(image: int) -> Ints:
            return resized_labels(true_classes(images.dataset[image]), tiles[image].size)

        def label(image: int, hierarchy: Hierarchy) -> RegionSamples:
            return samples_from_label_image(hierarchy, truth(image), len(classes))

        training, variant = replace(training, grids=grids), settings.variant
        forest, solved = train_field(training, label, len(classes), variant, runtime, random)
        maps = [(truth(image), solution.class_map) for image, solution in solved.items()]
        smooth = Smoothing.learn(np.bincount(forest.statistics.classes, None, len(classes)), maps)
        scores = PixelScores.of(classes, ((true, smooth(found)) for true, found in maps))
        learned = images.intensity, tiling, features, forest, smooth
        return cls(settings, classes, *learned, images.record(training.symmetry), scores.accuracies)

    def predict(self, raster: Raster, runtime: Runtime) -> Ints:
        (tile,), picture = self.tiling.tiles(raster.size), Picture.of(raster, self.intensity)
        grid = self.features.extract(tile.view(picture, self.tiling.cell), runtime)
        painted = self.smoothing(Solution.find(self.forest, grid).class_map)
        classes = resized_labels(painted, raster.size)
        return classes if raster.valid is None else np.where(raster.valid, classes, VOID)

    @property
    def stages(self) -> list[Stage]:
        return [self.features]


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
