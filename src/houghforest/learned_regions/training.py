"""Learning from regions on as many training images as a budget allows, and whether they pay."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from houghforest.data import Crop, Detections, Sample, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.errors import InputWarning
from houghforest.learned_regions.cues import Regions
from houghforest.learned_regions.evidence import Cells
from houghforest.learned_regions.judge import Judge, Lessons
from houghforest.learned_regions.outliner import PromptedOutliner, Sketch
from houghforest.learned_regions.prompter import Encoded, Prompter
from houghforest.learned_regions.selection import (
    PROMPTED,
    SUPPRESSION,
    Selection,
    choose,
    regions_in,
)
from houghforest.learned_regions.stage import LearnedRegions
from houghforest.learned_regions.windows import Window, assign, cover, groups, least_zoom
from houghforest.metrics.matching import IGNORED_SHARE, Matches, match
from houghforest.metrics.overlap import best_overlap, share_within
from houghforest.metrics.precision import average_precision
from houghforest.networks.sam2 import Sam
from houghforest.runtime import Runtime
from houghforest.tiling.results import Candidates, TileResult
from houghforest.tiling.scale import Scale
from houghforest.tiling.views import Picture
from houghforest.training.calibration import Calibration
from houghforest.training.folds import NO_FOLD, ImageFolds
from houghforest.training.labels import rarity
from houghforest.training.training_set import OutOfFold, TrainingSet

OBJECT_COST = 0.04
"""What the prompts for one object cost, as a share of encoding a usual window."""

TRIAL, TRIAL_OBJECTS, TRIAL_GAIN = 0.25, 40, 0.005
"""Training stops after this share of its budget if, on that many objects or more, regions have not
added this much to the IoU of the boxes."""

LEAST_GAIN, FEW_OBJECTS = 0.005, 30
"""The AP that regions must add. With fewer objects that is mostly noise, so the IoU counts too."""

SAME_OBJECT = 0.55
SKETCHES = 240
LEAST_FIT = 0.6
"""Masks whose bounds overlap the labelled boxes less are not of the things that were labelled."""


class Scene(NamedTuple):
    """A training image, and what was found in it out of fold, with calibrated confidences."""

    picture: Callable[[], Picture]
    results: Sequence[TileResult]
    verdicts: Matches
    folds: ImageFolds
    scale: float

    @classmethod
    def all_of(
        cls, training: TrainingSet, found: OutOfFold, verdicts: Mapping[int, Matches]
    ) -> dict[int, "Scene"]:
        images, tiling = training.images, training.tiling
        assert isinstance(tiling, Scale)
        return {
            i: cls(
                partial(images.picture, i),
                results,
                verdicts[i],
                images.labels[i].folds,
                tiling.expected(images.objects[i].size),
            )
            for i, results in training.by_image(found).items()
        }


class Plan(NamedTuple):
    """The detections and labels of a scene, or of a part of it, and the windows on them."""

    image: int
    found: Detections
    truth: Sample
    windows: list[Window]

    @property
    def cost(self) -> float:
        return sum(x.cost for x in self.windows) + OBJECT_COST * self.found.confidence.sum()


class Study(NamedTuple):
    """What SAM made of a plan. `judged` are the regions that the labels have a say on."""

    plan: Plan
    lessons: Lessons | None
    folds: Ints
    judged: Floats
    sketches: list[tuple[Sketch, Crop | None]]


def can_train_regions(runtime: Runtime) -> bool:
    """Load SAM before any slow work. A folder of weights that lacks it is no error."""
    release = Sam().release
    if runtime.weights and runtime.weights.exists() and not release.seems_in(runtime.weights):
        warnings.warn(
            f"{runtime.weights}: has no weights of {release.repository} ({release.megabytes} MB); "
            "training without learned regions, so boxes and masks may be less exact",
            InputWarning,
            stacklevel=2,
        )
        return False
    runtime.alone.network(Sam())
    return True


def train_regions(
    scenes: Mapping[int, Scene], runtime: Runtime, random: Generator, budget: float
) -> tuple[LearnedRegions, dict[int, Matches]]:
    """The stage, and its own out-of-fold verdicts in the images where it has any.

    `budget` is in usual windows.
    """
    labels = [scene.verdicts.sample.objects for scene in scenes.values()]
    sam, zoom = Sam(), least_zoom(labels, [scene.scale for scene in scenes.values()])
    plans = _plans(scenes, zoom, budget, random)
    spent = np.cumsum([plan.cost for plan in plans])
    first = int(np.searchsorted(spent, TRIAL * budget)) + 1
    each = -(-SKETCHES // max(len(plans), 1))

    def study(job: tuple[Plan, Generator]) -> Study:
        return _study(scenes[job[0].image], *job, each, sam, runtime.alone)

    jobs = list(zip(plans, random.spawn(len(plans)), strict=True))
    studies = runtime.map(study, jobs[:first], "Trying regions")
    objects, tighter = _tightening(studies)
    selection, gain, verdicts = None, None, dict[int, Matches]()
    if objects < TRIAL_OBJECTS or tighter >= TRIAL_GAIN:
        studies += runtime.map(study, jobs[first:], "Learning regions")
        selection, gain, verdicts = _selection(studies, sum(map(len, labels)), runtime, random)
        objects, tighter = _tightening(studies)
        if (gain or 0) + (tighter if objects < FEW_OBJECTS else 0) < LEAST_GAIN:
            selection, verdicts = None, {}
    outliner = _outliner([x for study in studies for x in study.sketches], labels, random)
    whole = {i: m for i, m in verdicts.items() if m.sample is scenes[i].verdicts.sample}
    return LearnedRegions(sam, zoom, selection, outliner, gain), whole


def _plans(
    scenes: Mapping[int, Scene], zoom: float, budget: float, random: Generator
) -> list[Plan]:
    """In a random order that favours rare classes, until the budget is spent."""
    classes = {i: scene.verdicts.sample.objects.class_id for i, scene in scenes.items()}
    rare = rarity(np.concatenate([*classes.values()]))
    turns = {i: random.exponential() / rare[x].max(initial=rare.min()) for i, x in classes.items()}
    plans, most = [], budget / min(len(scenes), 8)
    for image in sorted(scenes, key=turns.__getitem__):
        if budget > 0:
            plans.append(_plan(image, scenes[image], zoom, most, random))
            budget -= plans[-1].cost
    return plans


def _plan(image: int, scene: Scene, zoom: float, most: float, random: Generator) -> Plan:
    """Of an image that costs more than `most`, a square around one of its objects."""
    found, truth = scene.verdicts.found, scene.verdicts.sample
    found = found[np.argsort(-found.confidence, kind="stable")]
    centres = boxes.centres(truth.objects.xyxy if len(truth.objects) else found.xyxy)
    middle, reach = random.choice(centres) if len(centres) else 0, float(max(found.size))

    def inside(objects: Detections) -> Floats:
        return np.abs(boxes.centres(objects.xyxy) - middle).max(1) <= reach

    while True:
        windows = cover(found[found.confidence >= PROMPTED], zoom / scene.scale)
        if (plan := Plan(image, found, truth, windows)).cost <= most:
            return plan
        reach *= 0.8
        found, truth = (
            found[inside(found)],
            replace(truth, crowd=truth.crowd | ~inside(truth.objects)),
        )


def _study(
    scene: Scene, plan: Plan, random: Generator, sketches: int, sam: Sam, runtime: Runtime
) -> Study:
    prompter, labels = Prompter(sam, scene.picture(), runtime), plan.truth.objects
    prompter.windows, tiles = plan.windows, [Cells.of(result) for result in scene.results]
    parts = list(regions_in(prompter, plan.found, tiles, lambda regions: regions))
    sketched = _sketches(prompter, plan, sketches, random)
    if not parts:
        return Study(plan, None, np.zeros(0, int), np.zeros(0, bool), sketched)
    regions = Regions.join(parts)
    (own, first), (other, second) = (best_overlap(x, labels.xyxy) for x in regions[:2])
    overlap, label = np.maximum(own, other), np.where(own > other, first, second)
    worth = (overlap > SAME_OBJECT) * overlap**4 * np.sqrt(regions.support.max(1))
    worth /= np.bincount(label + 1, worth)[label + 1] + 0.1
    xyxy, class_id = np.vstack([labels.xyxy, [0, 0, 0, 0]]), np.append(labels.class_id, 0)
    judged = (overlap > SAME_OBJECT) | (
        share_within(regions.xyxy, plan.truth.ignore) < IGNORED_SHARE
    )
    folds = scene.folds.at(boxes.centres(regions.detected))
    return Study(
        plan, Lessons(regions, xyxy[label], class_id[label], worth), folds, judged, sketched
    )


def _sketches(
    prompter: Prompter, plan: Plan, count: int, random: Generator
) -> list[tuple[Sketch, Crop | None]]:
    """For some labels, from the box of the detection that found them, if that is close."""
    labels = plan.truth.objects
    owners = assign(labels, plan.windows)
    order = np.argsort(random.exponential(1 / rarity(labels.class_id)[labels.class_id]))
    chosen = order[owners[order] >= 0][:count]
    labels, served = labels[chosen], groups(owners[chosen])
    sure = plan.found.xyxy[plan.found.confidence > 0.2]
    overlap, detection = best_overlap(labels.xyxy, sure)
    outlines = [x if x and x.area else None for x in labels.crops]

    def sketch(encoded: Encoded, i: int) -> tuple[Sketch, Crop | None]:
        box = (labels.xyxy[i] + sure[detection[i]]) / 2 if overlap[i] > 0.6 else labels.xyxy[i]
        return Sketch.of(encoded, box, labels.class_id[i]), outlines[i]

    parts = prompter.each(lambda x, number: [sketch(x, i) for i in served[number]], list(served))
    return [pair for part in parts for pair in part]


def _joined(studies: Sequence[Study]) -> tuple[Lessons, Ints] | None:
    """The judged lessons and their folds, if any region lies on an object."""
    parts = [(x.lessons.only(x.judged), x.folds[x.judged]) for x in studies if x.lessons]
    if not any(lessons.worth.any() for lessons, _ in parts):
        return None
    regions, *rest = zip(*(lessons for lessons, _ in parts), strict=True)
    folds = np.concatenate([folds for _, folds in parts])
    return Lessons(Regions.join(regions), *map(np.concatenate, rest)), folds


def _tightening(studies: Sequence[Study]) -> tuple[float, float]:
    """About how many objects were found, and what regions add to the IoU of their boxes."""
    if not (joined := _joined(studies)):
        return 0, 0
    lessons = joined[0].only(joined[0].worth > 0)
    regions, trust = lessons.regions, lessons.regions.trust
    before, after = (
        boxes.paired_iou(x, lessons.xyxy) for x in (regions.detected, lessons.edges()(regions))
    )
    return float(lessons.worth.sum()), float(trust @ (after - before) / (trust.sum() + 1e-9))


def _selection(
    studies: Sequence[Study], objects: int, runtime: Runtime, random: Generator
) -> tuple[Selection | None, float | None, dict[int, Matches]]:
    """With what it adds to the AP, and its verdicts; both out of fold."""
    if not (joined := _joined(studies)):
        return None, None, {}
    (lessons, folds), plans = joined, [study.plan for study in studies]
    seen = sum(np.count_nonzero(~plan.truth.crowd) for plan in plans) / objects
    blind = [x for x in np.unique(folds) if x != NO_FOLD and lessons.worth[folds != x].any()]
    subsets = {fold: folds != fold for fold in blind} | {NO_FOLD: np.ones(len(folds), bool)}
    jobs = list(zip(subsets.values(), random.spawn(len(subsets)), strict=True))
    trained = runtime.map(lambda job: Judge.train(lessons.only(job[0]), seen, job[1]), jobs)
    judges = dict(zip(subsets, trained, strict=True))

    matches = runtime.map(partial(_verdicts, judges), studies)
    before = [match(plan.found, plan.truth) for plan in plans]
    gain = average_precision(matches)[1] - average_precision(before)[1]
    calibration = Calibration.learn(matches, len(plans[0].found.classes))
    pairs = zip(plans, matches, strict=True)
    verdicts = {plan.image: replace(m, found=calibration.applied(m.found)) for plan, m in pairs}
    return Selection(judges[NO_FOLD], SUPPRESSION, calibration), round(gain, 4), verdicts


def _verdicts(judges: Mapping[int, Judge], study: Study) -> Matches:
    judged: list[Candidates] = []
    for fold in np.unique(study.folds):
        assert study.lessons
        judge, regions = (
            judges.get(fold, judges[NO_FOLD]),
            study.lessons.regions.only(study.folds == fold),
        )
        judged.append(judge(regions._replace(tokens=regions.tokens @ judge.probe)))
    return match(choose(study.plan.found, judged, SUPPRESSION), study.plan.truth)


def _outliner(
    sketches: Sequence[tuple[Sketch, Crop | None]], labels: Sequence[Detections], random: Generator
) -> PromptedOutliner | None:
    if not sketches or np.mean([sketch.fit for sketch, _ in sketches]) < LEAST_FIT:
        return None
    return PromptedOutliner.train(sketches, len(labels[0].classes), random)
