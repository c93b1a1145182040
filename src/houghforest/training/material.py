"""Reads the training images and prepares the views that features are computed on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from houghforest.data import Dataset, Detections, Raster, Sample, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.errors import InputError
from houghforest.features.intensity import Intensity
from houghforest.features.pyramid import Layout, Pyramid
from houghforest.features.scale import Resolution, Scale
from houghforest.features.views import Frame, Grid, View
from houghforest.runtime import Workers
from houghforest.training import collage
from houghforest.training.pastes import Paste, labels_of
from houghforest.training.portraits import portraits
from houghforest.training.symmetry import Symmetry, learn_symmetry, lie_one_way, thumbnails
from houghforest.training.truth import Truth, truths
from houghforest.voting.examples import Example, Labels

MAX_CLASSES = 500
SURVEYED_IMAGES, SURVEYED_OBJECTS = 100, 400
COLLAGE_SIDES = 16, 32


class Budget(NamedTuple):
    """How much to look at, in cells.

    Attributes:
        cell: The side of a cell in a view's pixels.
        resolution: How finely.
        most_cells: Of the images themselves. Past it, frames are sampled; this bounds memory.
        collage_share: Collage cells for each cell of the images...
        collage_cells: ...within this range.
    """

    cell: int
    resolution: Resolution | Layout
    most_cells: int
    collage_share: float
    collage_cells: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Material:
    """Everything that training takes from a dataset.

    Attributes:
        samples: The training images.
        truths: One for each sample.
        class_ids: The dataset's classes that have objects. Truths count classes along this.
        frames: Which image each of the first views shows, and which part. The rest are collages.
        pastes: For each view, the pieces of images in it.
    """

    samples: Sequence[Sample]
    truths: Sequence[Truth]
    class_ids: Ints
    intensity: Intensity
    scale: Scale
    symmetry: Symmetry
    frames: Sequence[tuple[int, Frame]]
    pastes: Sequence[Sequence[Paste]]

    @cached_property
    def labels(self) -> list[Labels]:
        """For each view."""
        return [labels_of(pastes, self.truths, self.scale) for pastes in self.pastes]

    def examples(self, grids: Sequence[Grid]) -> list[Example]:
        """From each view's grid."""
        return [Example(*pair) for pair in zip(grids, self.labels, strict=True)]


def prepare(
    dataset: Dataset,
    budget: Budget,
    mirror: bool | None,
    channels: Sequence[int] | None,
    workers: Workers,
    random: np.random.Generator,
) -> tuple[Material, list[View]]:
    """Choose the scale, the folds and the views, and then read the images one at a time."""
    samples = dataset.samples
    class_ids, labels = _objects(dataset)
    intensity, symmetry, with_depth = _survey(samples, labels, mirror, channels, workers, random)
    scale = budget.resolution.scale(labels, budget.cell)
    known = truths(samples, labels)
    frames = _choose_frames(known, scale, budget.most_cells, random)

    cells = [frame.size[0] * frame.size[1] for _, frame in frames]
    extra_cells = np.clip(budget.collage_share * sum(cells), *budget.collage_cells)
    if isinstance(scale, Pyramid):
        extra = portraits(known, scale, symmetry, extra_cells, random)
    else:
        side = int(np.clip(np.sqrt(np.quantile(cells, 0.75)), *COLLAGE_SIDES))
        side = max(side, min(2 * scale.margin, COLLAGE_SIDES[1]))
        planner = collage.Planner(known, scale, symmetry, random)
        extra = [planner.collage(side) for _ in range(round(extra_cells / side**2))]
    pastes = [[Paste.of(*frame)] for frame in frames] + extra
    material = Material(samples, known, class_ids, intensity, scale, symmetry, frames, pastes)
    blanks = [collage.blank(x, budget.cell, len(intensity.low), with_depth) for x in extra]
    return material, _read_views(material, blanks, budget.cell, workers)


def _objects(dataset: Dataset) -> tuple[Ints, list[Detections]]:
    labels = [sample.objects[~sample.crowd] for sample in dataset]
    if not any(map(len, labels)):
        raise InputError(
            f"{dataset.source}: has no boxes to learn from in {len(dataset)} usable images; "
            "`houghforest inspect` shows what was read"
        )
    class_ids = np.unique(np.concatenate([objects.class_id for objects in labels]))
    if len(class_ids) > MAX_CLASSES:
        raise InputError(
            f"{dataset.source}: has {len(class_ids)} classes; the limit is {MAX_CLASSES}"
        )
    names = tuple(dataset.classes[i] for i in class_ids)
    return class_ids, [
        replace(x, class_id=np.searchsorted(class_ids, x.class_id), classes=names) for x in labels
    ]


def _survey(
    samples: Sequence[Sample],
    labels: Sequence[Detections],
    mirror: bool | None,
    channels: Sequence[int] | None,
    workers: Workers,
    random: np.random.Generator,
) -> tuple[Intensity, Symmetry, bool]:
    """A first look at some of the images: their range of values, their symmetry and their depth."""
    chosen = np.sort(random.permutation(len(samples))[:SURVEYED_IMAGES])
    counts = np.bincount(np.concatenate([[0]] + [labels[i].class_id for i in chosen]))
    pictures: list[Floats] = []
    classes: list[Ints] = []
    depths: list[bool] = []

    def rasters() -> Iterator[Raster]:
        for index, raster in zip(
            chosen, workers.stream(lambda i: samples[i].read(), chosen), strict=True
        ):
            chance = SURVEYED_OBJECTS / len(counts) / counts[labels[index].class_id]
            picked = labels[index][random.random(len(chance)) < chance]
            pictures.append(thumbnails(raster, picked.xyxy))
            classes.append(picked.class_id)
            depths.append(raster.depth is not None)
            workers.progress("Looking at the images", len(depths), len(chosen))
            yield raster

    intensity = Intensity.learn(rasters(), channels)
    names = labels[0].classes
    images = np.repeat(chosen, list(map(len, classes)))
    seen = np.vstack(pictures), np.hstack(classes), images
    return intensity, learn_symmetry(*seen, names, mirror, lie_one_way(labels)), any(depths)


def _choose_frames(
    known: Sequence[Truth], scale: Scale, most_cells: int, random: np.random.Generator
) -> list[tuple[int, Frame]]:
    """All frames, or as many as the budget allows, favouring those with objects of rare classes."""
    counts = np.bincount(np.concatenate([truth.objects.class_id for truth in known]))
    frames, values = [], []
    for image, (objects, _, ignore, *_) in enumerate(known):
        centres, worth = boxes.centres(objects.xyxy), 1 / counts[objects.class_id]
        for frame in scale.frames(objects.size, scale.step_in(objects.size)):
            value, window = worth[frame.owns(centres)].sum(), boxes.as_boxes(frame.window)
            if value or boxes.intersections(window, ignore).max(initial=0) < boxes.areas(window)[0]:
                frames.append((image, frame))
                values.append(value)
    cells, empty = np.array([np.prod(frame.size) for _, frame in frames]), np.equal(values, 0)
    order = np.argsort(random.exponential(size=len(frames)) / np.where(empty, 1, values))
    kept = np.zeros(len(frames), bool)
    # Empty frames may take as many cells as those with objects, and a quarter of the budget.
    for_empty = min(max(cells[~empty].sum(), most_cells // 20), most_cells // 4, cells[empty].sum())
    for kind, allowed in (empty, for_empty), (~empty, most_cells - for_empty):
        queue = order[kind[order]]
        kept[queue[np.cumsum(cells[queue]) - cells[queue] < allowed]] = True
    return [frame for frame, keep in zip(frames, kept, strict=True) if keep]


def _read_views(
    material: Material, collages: list[View], cell: int, workers: Workers
) -> list[View]:
    jobs: dict[int, tuple[list[Frame], list[tuple[View, Paste]]]] = {}
    for image, frame in material.frames:
        jobs.setdefault(image, ([], []))[0].append(frame)
    for view, pastes in zip(collages, material.pastes[len(material.frames) :], strict=True):
        for paste in pastes:
            jobs.setdefault(paste.image, ([], []))[1].append((view, paste))

    def read(image: int) -> list[View]:
        raster, (frames, pastes) = material.samples[image].read(), jobs[image]
        raster = material.intensity.conform(raster)
        for view, paste in pastes:
            collage.paint(view, paste, raster, material.intensity)
        return [frame.view(raster, material.intensity, cell) for frame in frames]

    by_image = workers.map(read, jobs, "Reading the images")
    return [view for views in by_image for view in views] + collages
