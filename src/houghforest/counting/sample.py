"""The sample on disk: a picture of each unit for a person to check, and their labels read back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from houghforest.counting.units import Unit
from houghforest.data import Dataset, Raster, Sample, boxes
from houghforest.data.arrays import Ints
from houghforest.io.copies import identical_files
from houghforest.io.files import SAMPLE_FOLDER
from houghforest.io.formats.labelme import write_suggestion
from houghforest.io.images import read_image
from houghforest.io.inputs import ImageFile, warn
from houghforest.io.output import Guard
from houghforest.report.pictures import PAPER, frame, save_picture
from houghforest.report.viewing import window_of

BORDER = 255, 225, 60


class Checked(NamedTuple):
    """A unit's true count of each class, and whether it was labelled on the sample's picture."""

    counts: Ints
    drawn: bool


def default_folder(images: Sequence[ImageFile]) -> Path:
    """In the folder that all the images share."""
    first = images[0]
    return first.path.absolute().parents[first.name.count("/")] / SAMPLE_FOLDER


def picture_of(unit: Unit, folder: Path) -> Path:
    """Its LabelMe file lies beside it."""
    return folder / f"{unit.name}.jpg"


def write_sample(units: Iterable[Unit], folder: Path, points: bool) -> None:
    """A picture and the model's boxes, or `points`, for each unit that has no label file yet."""
    new = [unit for unit in units if not picture_of(unit, folder).with_suffix(".json").exists()]
    for image, own in groupby(sorted(new, key=lambda u: u.image), lambda u: u.image):
        raster = read_image(image.path)
        for unit in own:
            _write(unit, raster, picture_of(unit, folder), points)


def _write(unit: Unit, raster: Raster, path: Path, points: bool) -> None:
    rgb, shift = window_of(raster, unit.shown), np.tile(unit.shown[:2], 2)
    if unit.is_tile:
        frame(rgb, np.subtract(unit.window, shift), PAPER, 3)
        frame(rgb, np.subtract(unit.window, shift), BORDER, 1)
    save_picture(rgb, path, Guard())
    size = rgb.shape[1], rgb.shape[0]
    # Cutting both sides of a box alike keeps its centre, and so its tile.
    xyxy = unit.found.xyxy - shift
    cut = np.abs(xyxy - boxes.clip(xyxy, size)).reshape(-1, 2, 2).max(1)
    found = replace(unit.found, xyxy=xyxy + np.hstack([cut, -cut]), size=size)
    write_suggestion(ImageFile(path, path.name, path.stem), found.as_dots() if points else found)


def checked_units(
    dataset: Dataset, units: Sequence[Unit], folder: Path
) -> Iterator[tuple[Unit, Checked]]:
    """The units that these labels cover. Each image that covers none is named in a warning."""
    by_file = defaultdict(list)
    for unit in units:
        by_file[unit.image.path.resolve()].append(unit)
    pictures = {picture_of(unit, folder).resolve(): unit for unit in units}
    strangers, partial = [], []
    for sample, file in with_files(dataset, [*by_file, *filter(Path.exists, pictures)]):
        if file is None:
            strangers.append(sample.name)
            continue
        drawn, covered = file in pictures, False
        for unit in [pictures[file]] if drawn else by_file[file]:
            counts = unit.true_counts(sample, unit.shown[:2] if drawn else (0, 0))
            if counts is not None:
                covered = True
                yield unit, Checked(counts, drawn)
        partial += [] if covered else [sample.name]
    for names, why in (
        (strangers, "not among the images and tiles that are counted"),
        (partial, "labelled only in part"),
    ):
        if names:
            warn(f"{dataset.source}: {len(names):,} not used, as {why}, such as {names[0]}")


def with_files(dataset: Dataset, files: Sequence[Path]) -> Iterator[tuple[Sample, Path | None]]:
    """Each usable sample, with the one of `files` that is its image or a copy of that."""
    samples = {sample: sample.path and sample.path.resolve() for sample in dataset if sample.usable}
    known = {file: file for file in files}
    for copies in identical_files([*files, *filter(None, samples.values())]):
        if copies[0] in known:
            known = dict.fromkeys(copies, copies[0]) | known
    return ((sample, path and known.get(path)) for sample, path in samples.items())
