"""The boxes of all the dots in the training images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from houghforest.data import Dataset, Detections, Sample, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.dots.contrast import contrasts
from houghforest.dots.guesses import calibrated, guess, spacing
from houghforest.dots.prompts import Job, region, windows
from houghforest.learned_regions.prompter import Encoded, Prompter
from houghforest.networks.sam2 import Sam
from houghforest.runtime import Runtime
from houghforest.training.images import TrainingImages
from houghforest.training.labels import rarity

LEAST_CHANCE = 0.25
"""A dot whose best region is less likely gets a box like the others of its class."""

CLEAR, FEW_REGIONS = 0.55, 5
"""A class has no outlines, as gaps and scratches have none, if so many regions are less likely on
average. Its dots then all get the mean size."""

LEAST_DOUBT, FIRST_DOUBT = 0.4, 1.5
"""In octaves: how far a guess may be wrong after many boxes of its class, and after one."""


def has_bare_dots(dataset: Dataset) -> bool:
    """Whether some dot has no box yet."""
    return any(_bare(sample.objects).any() for sample in dataset)


def with_sizes(
    images: TrainingImages, budget: float, runtime: Runtime, random: Generator
) -> TrainingImages:
    """With a box for each dot.

    `budget` is in usual windows. Without any, no network is used.
    """
    labels = [sample.objects for sample in images.dataset]
    image = np.repeat(np.arange(len(labels)), list(map(len, labels)))
    points, classes, xyxy, bare, nearest = (
        np.concatenate(part)
        for part in zip(
            *((x.points, x.class_id, x.xyxy, _bare(x), spacing(x)) for x in labels), strict=True
        )
    )
    contrast = runtime.map(
        lambda i: contrasts(images.picture(i), labels[i].points),
        np.unique(image).tolist(),
        "Sizing the dots",
    )
    guessed = guess(np.concatenate(contrast), nearest, classes, image)
    weights = 1.0 * ~(bare | np.concatenate([sample.crowd for sample in images.dataset]))
    sides = calibrated(guessed, _octaves(xyxy), weights, classes)
    doubts = _doubts((sides - _octaves(xyxy)).mean(1), weights, classes)
    xyxy[bare] = boxes.from_centres(points, 2**sides)[bare]

    def ask(job: Job) -> list[tuple[Floats, float]]:
        prompter = Prompter(Sam(), images.picture(job.image), runtime.alone)
        prompter.windows, own = [job.window], np.flatnonzero(image == job.image)

        def regions(encoded: Encoded, _: int) -> list[tuple[Floats, float]]:
            size = labels[job.image].size
            return [
                region(encoded, xyxy[i], doubts[i], points[own[own != i]], size)
                for i in job.objects
            ]

        return next(prompter.each(regions, [0]))

    if budget:
        jobs = _jobs(labels, xyxy, bare, image, classes, budget, random)
        for job, found in zip(jobs, runtime.map(ask, jobs, "Outlining the dots"), strict=True):
            xyxy[job.objects], weights[job.objects] = zip(*found, strict=True)
    asked = bare & (weights > 0)
    for own in (classes == i for i in np.unique(classes[asked])):
        if len(chances := weights[own & asked]) >= FEW_REGIONS and chances.mean() < CLEAR:
            guessed[own] = np.average(_octaves(xyxy[own & asked]), 0, chances)
            weights[own & asked] = 0
    weights[weights < LEAST_CHANCE] = 0
    sides, rest = calibrated(guessed, _octaves(xyxy), weights, classes), bare & (weights == 0)
    xyxy[rest] = boxes.from_centres(points, 2**sides)[rest]
    parts = np.split(xyxy, np.cumsum(list(map(len, labels)))[:-1])
    samples = list(map(_with_boxes, images.dataset, parts))
    drawn = int(np.count_nonzero(bare & ~rest))
    return images.with_boxes(replace(images.dataset, samples=samples), drawn, runtime)


def _bare(objects: Detections) -> Bools:
    return objects.is_dot & (boxes.areas(objects.xyxy) == 0)


def _octaves(xyxy: Floats) -> Floats:
    return np.log2(boxes.sides(xyxy).clip(1))


def _doubts(errors: Floats, weights: Floats, classes: Ints) -> Floats:
    """For each object, from the errors of the guesses at the boxes of its class."""
    count, squares = (np.bincount(classes, weights * x)[classes] for x in (1, errors**2))
    count = count.clip(1e-9)
    return np.sqrt(LEAST_DOUBT**2 + squares / count + (FIRST_DOUBT / count) ** 2)


def _jobs(
    labels: Sequence[Detections],
    xyxy: Floats,
    bare: Bools,
    image: Ints,
    classes: Ints,
    budget: float,
    random: Generator,
) -> list[Job]:
    """In a random order that favours many dots and rare ones, until the budget is spent."""
    jobs = []
    for i in np.unique(image[bare]).tolist():
        own = np.flatnonzero(bare & (image == i))
        jobs += [Job(i, window, own[at]) for window, at in windows(xyxy[own], labels[i].size)]
    worth, costs = rarity(classes)[classes], np.array([job.cost for job in jobs])
    order = np.argsort(random.exponential(costs / [worth[job.objects].sum() for job in jobs]))
    return [jobs[i] for i in order[: np.searchsorted(costs[order].cumsum(), budget) + 1]]


def _with_boxes(sample: Sample, xyxy: Floats) -> Sample:
    return replace(
        sample, objects=replace(sample.objects, xyxy=boxes.clip(xyxy, sample.objects.size))
    )
