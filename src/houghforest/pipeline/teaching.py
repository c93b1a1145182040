"""Letting the default model label the user's other images, for another model to learn from."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeAlias

import numpy as np

from houghforest.data import Dataset, Detections, Raster, Sample
from houghforest.data.arrays import Floats
from houghforest.errors import InputError, check_type
from houghforest.io.images import ImageLike, as_raster
from houghforest.io.inputs import find_images, warn
from houghforest.metrics.overlap import best_overlap
from houghforest.pipeline.fit import fit
from houghforest.pipeline.methods import method_for
from houghforest.pipeline.model import Model
from houghforest.pipeline.predict import predict
from houghforest.pipeline.scale_choice import choose_scale, searched_part
from houghforest.pipeline.search import Search
from houghforest.runtime import Runtime
from houghforest.settings import Settings
from houghforest.tiling.scale import Scale
from houghforest.training.images import classes_with_objects
from houghforest.training.record import fingerprint

Unlabelled: TypeAlias = str | os.PathLike[str] | Iterable[ImageLike]

MOST_IMAGES = 150

DOUBTFUL = 0.1
"""From this confidence up to its class's threshold, a detection is neither object nor ground."""

SAME = 0.5
"""A doubtful box with this IoU is a second guess at a sure one, and is dropped."""


def with_model_labels(
    dataset: Dataset,
    unlabelled: Unlabelled,
    teacher: Model | None,
    settings: Settings,
    runtime: Runtime,
) -> Dataset:
    """The training split, and after it other images as `teacher` or the default model sees them."""
    labelled, random = dataset.for_training(), np.random.default_rng(settings.seed)
    listed = _listed(unlabelled)
    shuffled = [listed[i] for i in random.permutation(len(listed))]
    if not (images := list(islice(_new(shuffled, dataset, runtime), MOST_IMAGES))):
        warn("every unlabelled image is also among the labelled ones, so none is added")
        return labelled
    for network in method_for(settings, taught=True).networks:  # Before the teacher's slow work.
        runtime.alone.network(network)
    if not teacher:
        looking = {x: getattr(settings, x) for x in ("backbone", "mirror", "channels", "use_depth")}
        default = Settings(**looking, object_size=settings.object_size, seed=settings.seed)
        teacher = fit(labelled, default, runtime)
    classes = tuple(labelled.classes[i] for i in classes_with_objects(labelled))
    if unknown := sorted({*classes} - {*teacher.learned_classes}):
        raise InputError(f"the teacher has not learned {unknown[0]}, and would teach it as ground")

    label = partial(_labelled_by, teacher, runtime=runtime.alone)
    results = runtime.map(label, images, "Labelling the other images")
    for error in (result for result in results if isinstance(result, InputError)):
        warn(f"{error}; it is left out of training")
    if unfamiliar := results.count(None):
        warn(
            f"{unfamiliar:,} of {len(images):,} unlabelled images are unlike the labelled ones, "
            "and are left out of training; label a few of their kind"
        )
    taught = Dataset([result for result in results if isinstance(result, Sample)], teacher.classes)
    more = taught.with_classes(classes).with_classes(labelled.classes)
    return replace(labelled, samples=[*labelled, *more])


def model_labels(found: Detections, thresholds: Floats) -> tuple[Detections, Floats]:
    """The detections that are taken for objects, and the areas to ignore."""
    sure = found.confidence >= thresholds[found.class_id]
    doubtful = found.xyxy[~sure & (found.confidence >= DOUBTFUL)]
    return found[sure], doubtful[best_overlap(doubtful, found.xyxy[sure])[0] < SAME]


def _listed(unlabelled: Unlabelled) -> Sequence[ImageLike]:
    if isinstance(unlabelled, str | os.PathLike):
        unlabelled = [unlabelled]
    check_type("unlabelled", unlabelled, Iterable, "a folder, or a list of images")
    if isinstance(unlabelled, np.ndarray) and unlabelled.ndim < 4:
        raise InputError("unlabelled takes a list of images, not one array")
    given = list(unlabelled)
    paths = [os.fspath(x) for x in given if isinstance(x, str | os.PathLike)]
    files = [image.path for image in find_images(paths)] if paths else []
    return [*files, *(x for x in given if not isinstance(x, str | os.PathLike))]


def _new(images: Sequence[ImageLike], dataset: Dataset, runtime: Runtime) -> Iterator[ImageLike]:
    """Each once, unless any split of the dataset has it. That all are unreadable is an error."""

    def pixels_of(image: ImageLike | Sample) -> str | InputError:
        try:
            return fingerprint(image.read() if isinstance(image, Sample) else as_raster(image))
        except InputError as error:
            return error

    known, errors = set(runtime.map(pixels_of, dataset.samples, "Comparing the images")), 0
    for image, pixels in zip(images, runtime.stream(pixels_of, images), strict=True):
        if isinstance(pixels, InputError):
            if (errors := errors + 1) == len(images):
                raise pixels
            warn(f"{pixels}; it is left out of training")
        elif pixels not in known:
            known.add(pixels)
            yield image


def _labelled_by(teacher: Model, image: ImageLike, runtime: Runtime) -> Sample | InputError | None:
    """`None` for an unfamiliar image, whose labels could not be trusted."""
    try:
        search = Search(teacher, as_raster(image), runtime)
        raster, scale = search.picture.raster, choose_scale([search])
        window: tuple[int, ...] = (0, 0, *raster.size)
        if scale and isinstance(teacher.tiling, Scale):
            window = searched_part(raster.size, teacher.tiling, scale)
        least = np.full(len(teacher.classes), DOUBTFUL)
        found = predict(teacher, raster.part(window), least, False, scale, runtime)
    except InputError as error:
        return error
    if found.unfamiliar:
        return None
    objects, ignore = model_labels(found, np.array(teacher.thresholds))
    read, crowd = partial(_part, image, window), np.zeros(len(objects), bool)
    return Sample(raster.name, read, objects, crowd, ignore, model_labelled=True)


def _part(image: ImageLike, window: tuple[int, ...]) -> Raster:
    return as_raster(image).part(window)
