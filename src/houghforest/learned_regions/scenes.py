"""Drawing regions in the training images, as far as a budget allows, and labelling them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from houghforest.data import Crop, Detections, Sample, boxes
from houghforest.data.arrays import Bools, Ints
from houghforest.learned_regions.cues import Regions
from houghforest.learned_regions.evidence import Cells
from houghforest.learned_regions.judge import LabelledRegions
from houghforest.learned_regions.outliner import Sketch
from houghforest.learned_regions.prompter import Encoded, Prompter
from houghforest.learned_regions.selection import (
    PROMPTED,
    regions_in,
)
from houghforest.learned_regions.windows import Window, assign, cover, groups
from houghforest.metrics.matching import IGNORED_SHARE, Matches
from houghforest.metrics.overlap import best_overlap, share_within
from houghforest.networks.sam2 import Sam
from houghforest.runtime import Runtime
from houghforest.stages import Outliner
from houghforest.tiling.results import TileResult
from houghforest.tiling.scale import Scale
from houghforest.tiling.views import Picture
from houghforest.training.folds import ImageFolds
from houghforest.training.labels import rarity
from houghforest.training.training_set import OutOfFold, TrainingSet

OBJECT_COST = 0.04
"""What the prompts for one object cost, as a share of encoding a usual window."""

MOST_COST = 20
"""Of one image, in usual windows."""

SAME_OBJECT = 0.55
"""From this IoU with a label, a region or its detection teaches about edges."""


class Scene(NamedTuple):
    """A training image, and what was found in it out of fold, with calibrated confidences."""

    picture: Callable[[], Picture]
    results: Sequence[TileResult]
    verdicts: Matches
    folds: ImageFolds
    scale: float
    outliner: Outliner

    @classmethod
    def all_of(
        cls,
        training: TrainingSet,
        found: OutOfFold,
        verdicts: Mapping[int, Matches],
        outliner: Outliner,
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
                outliner,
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


class SceneRegions(NamedTuple):
    """What SAM made of a plan. `judged` marks the regions that the labels have a say on."""

    plan: Plan
    labelled: LabelledRegions | None
    folds: Ints
    judged: Bools
    sketches: list[tuple[Sketch, Crop | None]]


def plan_scenes(
    scenes: Mapping[int, Scene], zoom: float, budget: float, random: Generator
) -> list[Plan]:
    """In a random order that favours rare classes, until the budget is spent."""
    classes = {i: scene.verdicts.sample.objects.class_id for i, scene in scenes.items()}
    rare = rarity(np.concatenate([*classes.values()]))
    turns = {i: random.exponential() / rare[x].max(initial=rare.min()) for i, x in classes.items()}
    plans, most = [], min(budget / min(len(scenes), 8), MOST_COST)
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

    def inside(objects: Detections) -> Bools:
        return np.abs(boxes.centres(objects.xyxy) - middle).max(1) <= reach

    while True:
        windows = cover(found[found.confidence >= PROMPTED], zoom / scene.scale)
        if (plan := Plan(image, found, truth, windows)).cost <= most:
            return plan
        reach *= 0.8
        found = found[inside(found)]
        truth = replace(truth, crowd=truth.crowd | ~inside(truth.objects))


def draw_regions(
    scene: Scene, plan: Plan, random: Generator, sketches: int, sam: Sam, runtime: Runtime
) -> SceneRegions:
    prompter, labels = Prompter(sam, scene.picture(), runtime), plan.truth.objects
    prompter.windows, tiles = plan.windows, [Cells.of(result) for result in scene.results]
    parts = list(regions_in(prompter, plan.found, tiles, lambda regions: regions))
    sketched = _sketches(scene, prompter, plan, sketches, random)
    if not parts:
        return SceneRegions(plan, None, np.zeros(0, int), np.zeros(0, bool), sketched)
    regions = Regions.join(parts)
    (own, first), (other, second) = (best_overlap(x, labels.xyxy) for x in regions[:2])
    overlap, label = np.maximum(own, other), np.where(own > other, first, second)
    worth = (overlap > SAME_OBJECT) * overlap**4 * np.sqrt(regions.support.max(1))
    worth /= np.bincount(label + 1, worth)[label + 1] + 0.1
    xyxy, class_id = np.vstack([labels.xyxy, [0, 0, 0, 0]]), np.append(labels.class_id, 0)
    ignored = share_within(regions.xyxy, plan.truth.ignore) >= IGNORED_SHARE
    judged = (overlap > SAME_OBJECT) | ~ignored
    folds = scene.folds.at(boxes.centres(regions.detected))
    return SceneRegions(
        plan, LabelledRegions(regions, xyxy[label], class_id[label], worth), folds, judged, sketched
    )


def _sketches(
    scene: Scene, prompter: Prompter, plan: Plan, count: int, random: Generator
) -> list[tuple[Sketch, Crop | None]]:
    """For some labels, from a box halfway to the detection that found them."""
    labels = plan.truth.objects
    owners = assign(labels, plan.windows)
    order = np.argsort(random.exponential(1 / rarity(labels.class_id)[labels.class_id]))
    chosen = order[owners[order] >= 0][:count]
    if not len(chosen):
        return []
    sure, served = plan.found.xyxy[plan.found.confidence > 0.2], groups(owners[chosen])
    (overlap, detection), xyxy = best_overlap(labels.xyxy, sure), labels.xyxy.astype(float)
    xyxy[overlap > 0.6] = (xyxy[overlap > 0.6] + sure[detection[overlap > 0.6]]) / 2
    results = [scene.outliner.condense(result) for result in scene.results]
    draw = scene.outliner.drawing(prompter.picture, replace(labels, xyxy=xyxy), results)

    def sketch(encoded: Encoded, i: int) -> tuple[Sketch, Crop | None]:
        (outline,) = labels[i].crops
        own = Sketch.of(encoded, xyxy[i], labels.class_id[i], draw(i))
        return own, outline if outline and outline.area else None

    parts = prompter.each(
        lambda x, number: [sketch(x, i) for i in chosen[served[number]]], list(served)
    )
    return [pair for part in parts for pair in part]
