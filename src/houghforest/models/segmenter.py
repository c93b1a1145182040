"""A class for every pixel, learned from label images: the random forest random field."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from houghforest.data import VOID, Dataset, Sample
from houghforest.data.arrays import Ints, expect
from houghforest.errors import InputError
from houghforest.field.brush import Brush
from houghforest.field.region_forest import RegionForest
from houghforest.field.samples import RegionSamples, samples_from_label_image
from houghforest.io.images import ImageLike, as_raster
from houghforest.metrics.pixels import PixelScores
from houghforest.models import modelfile, region_model
from houghforest.models.region_model import (
    HeldBack,
    RegionReader,
    RegionSettings,
    Solution,
    resized_labels,
)
from houghforest.regions.hierarchy import Hierarchy
from houghforest.runtime import Progress, Workers, one_thread_each, silent, thread_count


@dataclass(frozen=True, eq=False)
class SemanticModel:
    """What a `Segmenter` saves. `estimate` is each class's accuracy on held-back images."""

    classes: tuple[str, ...]
    reader: RegionReader
    forest: RegionForest
    brush: Brush
    estimate: dict[str, float]

    def __post_init__(self) -> None:
        self.forest.check(self.reader.describer.width, len(self.classes))
        expect(self.brush.pressure, np.float64, len(self.classes))


class Segmenter:
    """Learns from label images to give every pixel a class.

    Args:
        features: `"dinov2"`, or `"classic"`, which needs no download.
        variant: The relations between regions that the field uses: none (1), touching and far (2),
            or part-of as well (3).
        channels: The bands to use and their order, counted from 1.
        weights: A folder with the DINOv2 weights, in place of the download.
        seed: The same data and seed give the same model.
        jobs: Threads to use; by default, every core.
    """

    def __init__(
        self,
        features: str = "dinov2",
        *,
        variant: int = 3,
        channels: Sequence[int] | None = None,
        weights: str | os.PathLike[str] | None = None,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        thread_count(jobs)
        folder = None if weights is None else Path(weights)
        self.settings, self.jobs = RegionSettings(features, variant, channels, folder, seed), jobs
        self._model: SemanticModel | None = None

    @classmethod
    def of(cls, model: SemanticModel, **running: Any) -> "Segmenter":
        """The segmenter that was saved as `model`. `running` may hold `jobs` and `weights`."""
        features = "dinov2" if model.reader.backbone else "classic"
        channels, variant = model.reader.intensity.channels, model.forest.variant
        segmenter = cls(features, variant=variant, channels=channels, **running)
        segmenter._model = model
        return segmenter

    def fit(self, dataset: Dataset, *, progress: Progress = silent) -> "Segmenter":
        """Learn from a dataset's training split. Void pixels are ignored."""
        dataset, classes = dataset.for_training(), dataset.classes
        require_label_images(dataset)
        label = partial(label_regions, len(classes))
        workers = Workers(self.jobs, progress)
        with one_thread_each():
            reader, forest, held_back = region_model.train(
                dataset, label, len(classes), self.settings, workers
            )
            brush, scores = learn_brush(forest, classes, held_back)
        self._model = SemanticModel(classes, reader, forest, brush, scores.accuracies)
        return self

    def predict(self, image: ImageLike) -> Ints:
        """Each pixel's position in `classes`, `(height, width)`; -1 where the image has no data."""
        model, raster = self.model, as_raster(image)
        with one_thread_each():
            regions = model.reader.read(raster, self.settings.weights)
            painted = model.brush(class_map(Solution.find(model.forest, regions)))
        classes = resized_labels(painted, raster.size)
        return classes if raster.valid is None else np.where(raster.valid, classes, VOID)

    def predict_many(self, images: Iterable[ImageLike]) -> Iterator[Ints]:
        """`predict` for each image in order, spread over the threads."""
        return Workers(self.jobs).stream(self.predict, images)

    def prepare(self) -> None:
        """Load the backbone now, so that missing weights show before any work."""
        if backbone := self.model.reader.backbone:
            backbone.load(self.settings.weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `load` reads."""
        modelfile.write(path, self.model)

    def describe(self) -> dict[str, Any]:
        """The model's settings and its estimate of itself, as plain values."""
        return {
            "method": "rfrf",
            "features": self.settings.features,
            "classes": list(self.classes),
            **self.model.forest.describe(),
            "held_back_accuracy": self.model.estimate,
        }

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    @property
    def model(self) -> SemanticModel:
        if self._model is None:
            raise InputError("this Segmenter is not trained; call fit, or use houghforest.load")
        return self._model


def label_regions(class_count: int, sample: Sample, hierarchy: Hierarchy) -> RegionSamples:
    labels = resized_labels(true_classes(sample), hierarchy.finest.shape[::-1])
    return samples_from_label_image(hierarchy, labels, class_count)


def learn_brush(
    forest: RegionForest, classes: tuple[str, ...], held_back: HeldBack
) -> tuple[Brush, PixelScores]:
    """The brush that suits the held-back images, and their scores with it."""
    maps = []
    for sample, solution in held_back:
        found = class_map(solution)
        maps.append((resized_labels(true_classes(sample), found.shape[::-1]), found))
    brush = Brush.learn(np.bincount(forest.statistics.classes, minlength=len(classes)), maps)
    return brush, PixelScores.of(classes, ((truth, brush(found)) for truth, found in maps))


def class_map(solution: Solution) -> Ints:
    """Each pixel of the working copy takes its finest region's class."""
    hierarchy, evidence, labelling = solution
    return evidence.classes[labelling.classes][hierarchy.finest]


def true_classes(sample: Sample) -> Ints:
    assert sample.read_classes is not None
    return sample.read_classes()


def require_label_images(dataset: Dataset) -> None:
    if not len(dataset) or any(sample.read_classes is None for sample in dataset):
        raise InputError(
            f"{dataset.source} has no label images, which the rfrf method needs: a list such as "
            "train.txt beside images/, labels/ and classes.txt"
        )
