"""A first look at the training images, and their labels as training counts them."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from houghforest.data import Dataset, Detections, Raster, Sample
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.errors import InputError, InputWarning
from houghforest.runtime import Workers
from houghforest.tiling.intensity import Intensity
from houghforest.tiling.views import Picture
from houghforest.training.folds import FOLDS, ImageFolds, deal
from houghforest.training.labels import ImageLabels
from houghforest.training.record import TrainingRecord, fingerprint
from houghforest.training.symmetry import Symmetry, learn_symmetry, lie_one_way, thumbnails

MAX_CLASSES = 500
THUMBNAILS = 400


class Survey(NamedTuple):
    """What is kept from reading one image: also a few objects' thumbnails, classes and places."""

    fingerprint: str
    has_depth: bool
    thumbnails: Floats
    classes: Ints
    chosen: Bools


@dataclass(frozen=True, eq=False)
class TrainingImages:
    """The images that could be read. All that follows from their labels is derived on demand.

    `drawn` is the number of dots whose boxes are those of learned regions.
    """

    dataset: Dataset
    intensity: Intensity
    surveys: Sequence[Survey]
    drawn: int = 0

    @classmethod
    def read(
        cls,
        dataset: Dataset,
        channels: Sequence[int] | None,
        workers: Workers,
        random: np.random.Generator,
    ) -> "TrainingImages":
        """Read each image once. One that cannot be read is left out, with a warning."""
        counts = np.bincount(np.concatenate([[0], *(x.objects.class_id for x in dataset)]))
        chances = THUMBNAILS / np.count_nonzero(counts) / counts.clip(1)
        randoms = random.spawn(len(dataset))
        surveys: dict[Sample, Survey] = {}

        def look(index: int) -> tuple[Raster, Survey] | InputError:
            try:
                raster, objects = dataset[index].read(), _objects(dataset[index])
                some = randoms[index].random(len(objects)) < chances[objects.class_id]
                small = thumbnails(raster, objects.xyxy[some]), objects.class_id[some], some
                return raster, Survey(fingerprint(raster), raster.depth is not None, *small)
            except InputError as error:
                return error

        def rasters() -> Iterator[Raster]:
            errors = []
            for index, seen in enumerate(workers.stream(look, range(len(dataset)))):
                workers.progress("Looking at the images", index + 1, len(dataset))
                if isinstance(seen, InputError):
                    errors.append(seen)
                else:
                    raster, surveys[dataset[index]] = seen
                    yield raster
            if errors and not surveys:
                raise errors[0]
            for error in errors:
                warnings.warn(f"{error}; it is left out of training", InputWarning, stacklevel=2)

        intensity = Intensity.learn(rasters(), channels)
        return cls(replace(dataset, samples=list(surveys)), intensity, list(surveys.values()))

    def with_boxes(self, dataset: Dataset, drawn: int, workers: Workers) -> "TrainingImages":
        """With other boxes for the same objects. Only their thumbnails are made again."""

        def survey(index: int) -> Survey:
            sample, old = dataset[index], self.surveys[index]
            xyxy = _objects(sample).xyxy[old.chosen]
            return old._replace(thumbnails=thumbnails(sample.read(), xyxy)) if len(xyxy) else old

        surveys = workers.map(survey, range(len(dataset)))
        return replace(self, dataset=dataset, surveys=surveys, drawn=drawn)

    def picture(self, index: int) -> Picture:
        return Picture.of(self.dataset[index].read(), self.intensity)

    @property
    def by_user(self) -> int:
        """How many of them the user labelled. Those are the first."""
        return sum(not sample.model_labelled for sample in self.dataset)

    @property
    def mostly_dots(self) -> bool:
        """Of the user's labels."""
        return bool(np.concatenate([x.is_dot for x in self.objects[: self.by_user]]).mean() > 0.5)

    @property
    def without_depth(self) -> list[str]:
        pairs = zip(self.dataset, self.surveys, strict=True)
        return [sample.name for sample, survey in pairs if not survey.has_depth]

    @cached_property
    def class_ids(self) -> Ints:
        """The dataset's classes that have objects. Training counts classes along this."""
        return classes_with_objects(self.dataset)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.dataset.classes[i] for i in self.class_ids)

    @cached_property
    def objects(self) -> list[Detections]:
        """Of each image, without crowds."""
        classes = self.classes
        return [
            replace(x, class_id=np.searchsorted(self.class_ids, x.class_id), classes=classes)
            for x in map(_objects, self.dataset)
        ]

    @cached_property
    def labels(self) -> list[ImageLabels]:
        groups = [sample.group for sample in self.dataset[: self.by_user]]
        folds = deal(self.objects[: len(groups)], groups)
        folds += [ImageFolds(i % FOLDS) for i in range(len(groups), len(self.objects))]
        starts = np.cumsum([0, *map(len, self.objects)])
        ignored = (np.concatenate([x.ignore, x.objects.xyxy[x.crowd]]) for x in self.dataset)
        sources = map(np.arange, starts[:-1], starts[1:])
        return list(map(ImageLabels, self.objects, sources, ignored, folds))

    def symmetry(self, mirror: bool | None, keep_facing: bool = False) -> Symmetry:
        """See `learn_symmetry`."""
        _, _, pictures, classes, _ = zip(*self.surveys, strict=True)
        images = np.repeat(np.arange(len(classes)), list(map(len, classes)))
        seen = np.vstack(pictures), np.searchsorted(self.class_ids, np.hstack(classes)), images
        return learn_symmetry(*seen, self.classes, mirror, lie_one_way(self.objects), keep_facing)

    def record(self, symmetry: Symmetry) -> TrainingRecord:
        sizes, count = {(min(x.size), max(x.size)) for x in self.objects}, self.by_user
        own, fingerprints = self.objects[:count], tuple(x.fingerprint for x in self.surveys)
        return TrainingRecord(
            tuple(sample.name for sample in self.dataset[:count]),
            fingerprints[:count],
            np.repeat(np.arange(count, dtype=np.int32), list(map(len, own))),
            np.concatenate([objects.xyxy for objects in own], dtype=np.float32),
            np.concatenate([objects.class_id for objects in own], dtype=np.int32),
            *symmetry,
            partial=tuple(i for i in range(count) if len(self.labels[i].ignore)),
            common_size=sizes.pop() if len(sizes) == 1 else None,
            dots=sum(int(objects.is_dot.sum()) for objects in self.objects),
            drawn=self.drawn,
            taught_images=fingerprints[count:],
            taught_objects=sum(map(len, self.objects[count:])),
        )


def classes_with_objects(dataset: Dataset) -> Ints:
    """Their positions in `dataset.classes`."""
    labels = (_objects(sample).class_id for sample in dataset)
    return np.unique(np.concatenate([np.zeros(0, int), *labels])).astype(np.int32)


def require_objects(dataset: Dataset) -> None:
    """Raise `InputError` unless a detector can learn from these labels."""
    if not (count := len(classes_with_objects(dataset))):
        raise InputError(
            f"{dataset.source}: has no boxes to learn from in {len(dataset)} usable images; "
            "`houghforest inspect` shows what was read"
        )
    if count > MAX_CLASSES:
        raise InputError(f"{dataset.source}: has {count} classes; the limit is {MAX_CLASSES}")


def _objects(sample: Sample) -> Detections:
    return sample.objects[~sample.crowd]
