"""Counting a collection: search it, take in the labels that exist, and draw a sample to check."""

import os
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from houghforest.batch.job import Job
from houghforest.batch.stream import Finding, findings, input_paths
from houghforest.counting import sample as samples
from houghforest.counting.totals import Count
from houghforest.counting.units import Unit, tiles, whole
from houghforest.data import Dataset
from houghforest.data.arrays import Ints
from houghforest.detector import Detector
from houghforest.errors import InputError, check_type, whole_number
from houghforest.io import read_dataset
from houghforest.io.files import is_video
from houghforest.io.inputs import Failed, ImageFile, find_images, warn
from houghforest.io.output import check_writable
from houghforest.io.problems import warn_of_problems
from houghforest.io.suggestions import UNCHECKED
from houghforest.metrics.correction import crowding
from houghforest.runtime import Progress, Workers, silent
from houghforest.settings import StatedScale
from houghforest.training.record import fingerprint

FEW_IMAGES = 10
"""Fewer are too few to draw from, so the large ones among them are cut into tiles."""
LARGE_PIXELS, HUGE_PIXELS = 2**22, 2**27
"""A huge image is too large to check whole, and is always cut."""
SURPLUS = 1.5
"""A training image with this many times more found than labelled was labelled only in part."""

_EXPECTED = UNCHECKED, "unlabelled image", "image in no split", "image in two splits"


def count(
    model: Detector,
    inputs: str | Path | Iterable[str | Path],
    *,
    check: int | None = None,
    checked: Dataset | str | Path | None = None,
    sample: str | Path | None = None,
    scale: StatedScale = None,
    progress: Progress = silent,
) -> Count:
    """The total of each class in some images and, once a sample is checked, its 95% interval.

    Args:
        inputs: Images, folders and patterns. A bad file gives a warning, and is left out.
        check: Draw a random sample of this size, and write it with the model's labels for LabelMe.
        checked: True labels of some of the images, which must have been chosen at random.
        sample: The folder of the sample. By default, `houghforest-check` among the images.
    """
    check_type("model", model, Detector, "a Detector; hf.load(path) reads one from its file")
    check_type("sample", sample, str | os.PathLike | None, "the path of a folder")
    job, images = Job(model, scale=scale), images_to_count(input_paths(inputs), warn)
    folder = Path(sample or samples.default_folder(images))
    if check is not None:
        whole_number("check", check)
        check_writable(folder, folder=True)
    labels = checked if isinstance(checked, Dataset | None) else read_dataset(checked)
    results = findings(job, images, warn, progress=progress)
    return count_findings(model, results, folder, check, labels, progress)


def images_to_count(inputs: Iterable[str | Path], failed: Failed) -> list[ImageFile]:
    """`find_images`. An object would count once in every frame of a video."""
    images = find_images(inputs, failed)
    if videos := [image.path for image in images if is_video(image.path)]:
        raise InputError(f"{videos[0]}: is a video; save the frames to count as images")
    return images


def count_findings(
    model: Detector,
    results: Iterable[Finding],
    folder: Path,
    check: int | None,
    labels: Dataset | None,
    progress: Progress,
) -> Count:
    """`count`. The labels are read and checked before any result is asked for."""
    datasets = [read_dataset(folder)] if any(folder.rglob("*.json")) else []
    datasets += [] if labels is None else [labels]
    for dataset in datasets:
        _check_labels(dataset, model.classes)
    if not (searched := list(results)):
        raise InputError("every image failed, so there is nothing to count")
    trained = _training_counts(model, searched, progress)
    units = _units(searched, trained, labels)
    checked = dict(
        pair for dataset in datasets for pair in samples.checked_units(dataset, units, folder)
    )
    # Labels that were not drawn here are a sample only where they cover a whole, unseen image.
    given = {unit for unit, each in checked.items() if not each.drawn}
    seen = {unit for unit in units if unit.image in trained and not unit.is_tile}
    order = sorted(set(units) - given - seen, key=lambda unit: unit.lot)
    record = model.model.record
    samples.write_sample(order[: check or 0], folder, 2 * record.dots > len(record.image))
    # Passing over a hard image would bias the sample, so it ends at the first that is unchecked.
    sample = {*takewhile(checked.__contains__, order), *(u for u in given - seen if not u.is_tile)}
    truth = {u: own for u in seen if (own := trained[u.image]) is not None}
    truth = {unit: own for unit, own in truth.items() if _is_complete(own, unit.counts)}
    truth |= {unit: each.counts for unit, each in checked.items()}
    files = (samples.picture_of(u, folder).with_suffix(".json") for u in order if u not in checked)
    # A training image may be of any size beside a tile.
    is_tiled = any(unit.is_tile for unit in units)
    crowded = crowding(np.array([u.counts for u in units]) if is_tiled else labelled_counts(model))
    return Count.of(units, truth, sample, crowded, list(filter(Path.exists, files)))


def _check_labels(dataset: Dataset, classes: Sequence[str]) -> None:
    problems = [problem for problem in dataset.problems if problem.kind not in _EXPECTED]
    warn_of_problems(replace(dataset, problems=problems))
    names = {name for sample in dataset for name in sample.objects.class_name}
    if unknown := ", ".join(sorted(names - set(classes))):
        message = f"{dataset.source} labels {unknown}, but the model knows {', '.join(classes)}"
        if names.isdisjoint(classes):
            raise InputError(f"{message}. Classes are matched by name.")
        warn(f"{message}; only those are counted")


def _training_counts(
    model: Detector, searched: Sequence[Finding], progress: Progress
) -> dict[ImageFile, Ints | None]:
    """The training images among them, under any name, with the counts of any complete labels."""
    record = model.model.record
    if record.fingerprints:
        workers = Workers(model.jobs, progress)
        keys = workers.map(lambda one: fingerprint(one.read()), searched, "Seeking training images")
        numbers = {key: number for number, key in enumerate(record.fingerprints)}
    else:  # An older model has only their names.
        keys = [one.image.path.name for one in searched]
        numbers = {Path(name).name: number for number, name in enumerate(record.images)}
    counts, pairs = labelled_counts(model), zip(searched, keys, strict=True)
    known = {one.image: numbers[key] for one, key in pairs if key in numbers}
    return {image: None if i in record.partial else counts[i] for image, i in known.items()}


def labelled_counts(model: Detector) -> Ints:
    """`(images, classes)`, in the model's training labels."""
    record = model.model.record
    counts = np.zeros((len(record.images), len(model.classes)), int)
    np.add.at(counts, (record.image, model.model.class_ids[record.class_id]), 1)
    return counts


def _is_complete(labelled: Ints, found: Ints) -> bool:
    return found.sum() <= SURPLUS * (labelled.sum() + 1)


def _units(
    searched: Sequence[Finding], trained: Container[ImageFile], labels: Dataset | None
) -> list[Unit]:
    """Few images stay whole if the user has checked a sample of them, as whole images."""
    unseen = [one.image.path.resolve() for one in searched if one.image not in trained]
    given = sum(bool(file) for _, file in samples.with_files(labels, unseen)) if labels else 0
    most = LARGE_PIXELS if len(searched) < FEW_IMAGES and given < 2 else HUGE_PIXELS
    units = []
    for one in searched:
        is_cut = np.prod(one.found.size) > most
        units += (
            tiles(one.image, one.found, one.read()) if is_cut else [whole(one.image, one.found)]
        )
    return units
