"""Training the stage, and deciding whether it pays."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from houghforest.data import Crop, Detections, boxes
from houghforest.data.arrays import Ints
from houghforest.errors import InputWarning
from houghforest.learned_regions.cues import Regions
from houghforest.learned_regions.judge import Judge, LabelledRegions
from houghforest.learned_regions.outliner import PromptedOutliner, Sketch
from houghforest.learned_regions.scenes import Plan, Scene, SceneRegions, draw_regions, plan_scenes
from houghforest.learned_regions.selection import SUPPRESSION, Selection, choose
from houghforest.learned_regions.stage import LearnedRegions
from houghforest.learned_regions.windows import least_zoom
from houghforest.metrics.matching import Matches, match
from houghforest.metrics.precision import average_precision
from houghforest.networks.sam2 import Sam
from houghforest.runtime import Runtime
from houghforest.tiling.results import Candidates
from houghforest.training.calibration import Calibration
from houghforest.training.folds import NO_FOLD

MANY_IMAGES, MOST_GROWTH = 50, 4

TRIAL, TRIAL_OBJECTS, TRIAL_GAIN = 0.25, 40, 0.005
"""Training stops after this share of its budget if, on that many objects or more, regions have not
added this much to the IoU of the boxes."""

LEAST_GAIN, FEW_OBJECTS = 0.005, 30
"""The AP that regions must add. With fewer objects that is mostly noise, so the IoU counts too."""

SKETCHES = 160
"""Masks are learned from this many objects of the trial, and up to as many of the rest."""

LEAST_FIT = 0.6
"""Masks whose bounds overlap the labelled boxes less are not of the things that were labelled."""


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

    `budget` is in usual windows. It grows with the images past `MANY_IMAGES`.
    """
    labels = [scene.verdicts.sample.objects for scene in scenes.values()]
    sam, zoom = Sam(), least_zoom(labels, [scene.scale for scene in scenes.values()])
    plans = plan_scenes(
        scenes, zoom, budget * np.clip(len(scenes) / MANY_IMAGES, 1, MOST_GROWTH), random
    )
    spent = np.cumsum([plan.cost for plan in plans])
    first = int(np.searchsorted(spent, TRIAL * budget)) + 1

    def draw(share: int, job: tuple[Plan, Generator]) -> SceneRegions:
        return draw_regions(scenes[job[0].image], *job, -(-SKETCHES // share), sam, runtime.alone)

    jobs = list(zip(plans, random.spawn(len(plans)), strict=True))
    drawn = runtime.map(partial(draw, first), jobs[:first], "Trying regions")
    objects, tighter = _tightening(drawn)
    selection, gain, verdicts = None, None, dict[int, Matches]()
    if objects < TRIAL_OBJECTS or tighter >= TRIAL_GAIN:
        drawn += runtime.map(partial(draw, len(jobs)), jobs[first:], "Learning regions")
        selection, gain, verdicts = _selection(drawn, sum(map(len, labels)), runtime, random)
        objects, tighter = _tightening(drawn)
        if (gain or 0) + (tighter if objects < FEW_OBJECTS else 0) < LEAST_GAIN:
            selection, verdicts = None, {}
    outliner = _outliner([x for scene in drawn for x in scene.sketches], labels, random)
    whole = {i: m for i, m in verdicts.items() if m.sample is scenes[i].verdicts.sample}
    return LearnedRegions(sam, zoom, selection, outliner, gain), whole


def _joined(drawn: Sequence[SceneRegions]) -> tuple[LabelledRegions, Ints] | None:
    """The judged labelled and their folds, if any region lies on an object."""
    parts = [(x.labelled.only(x.judged), x.folds[x.judged]) for x in drawn if x.labelled]
    if not any(labelled.worth.any() for labelled, _ in parts):
        return None
    regions, *rest = zip(*(labelled for labelled, _ in parts), strict=True)
    folds = np.concatenate([folds for _, folds in parts])
    return LabelledRegions(Regions.join(regions), *map(np.concatenate, rest)), folds


def _tightening(drawn: Sequence[SceneRegions]) -> tuple[float, float]:
    """About how many objects were found, and what regions add to the IoU of their boxes."""
    if not (joined := _joined(drawn)):
        return 0, 0
    labelled = joined[0].only(joined[0].worth > 0)
    regions, trust = labelled.regions, labelled.regions.trust
    before, after = (
        boxes.paired_iou(x, labelled.xyxy) for x in (regions.detected, labelled.edges()(regions))
    )
    return float(labelled.worth.sum()), float(trust @ (after - before) / (trust.sum() + 1e-9))


def _selection(
    drawn: Sequence[SceneRegions], objects: int, runtime: Runtime, random: Generator
) -> tuple[Selection | None, float | None, dict[int, Matches]]:
    """With what it adds to the AP, and its verdicts; both out of fold."""
    if not (joined := _joined(drawn)):
        return None, None, {}
    (labelled, folds), plans = joined, [scene.plan for scene in drawn]
    seen = sum(np.count_nonzero(~plan.truth.crowd) for plan in plans) / objects
    blind = [x for x in np.unique(folds) if x != NO_FOLD and labelled.worth[folds != x].any()]
    subsets = {fold: folds != fold for fold in blind} | {NO_FOLD: np.ones(len(folds), bool)}
    jobs = list(zip(subsets.values(), random.spawn(len(subsets)), strict=True))
    trained = runtime.map(lambda job: Judge.train(labelled.only(job[0]), seen, job[1]), jobs)
    judges = dict(zip(subsets, trained, strict=True))

    matches = runtime.map(partial(_verdicts, judges), drawn)
    before = [match(plan.found, plan.truth) for plan in plans]
    gain = average_precision(matches)[1] - average_precision(before)[1]
    calibration = Calibration.learn(matches, len(plans[0].found.classes))
    pairs = zip(plans, matches, strict=True)
    verdicts = {plan.image: replace(m, found=calibration.applied(m.found)) for plan, m in pairs}
    return Selection(judges[NO_FOLD], SUPPRESSION, calibration), round(gain, 4), verdicts


def _verdicts(judges: Mapping[int, Judge], scene: SceneRegions) -> Matches:
    judged: list[Candidates] = []
    for fold in np.unique(scene.folds):
        assert scene.labelled
        judge = judges.get(fold, judges[NO_FOLD])
        regions = scene.labelled.regions.only(scene.folds == fold)
        judged.append(judge(regions._replace(tokens=regions.tokens @ judge.probe)))
    return match(choose(scene.plan.found, judged, SUPPRESSION), scene.plan.truth)


def _outliner(
    sketches: Sequence[tuple[Sketch, Crop | None]], labels: Sequence[Detections], random: Generator
) -> PromptedOutliner | None:
    if not sketches or np.mean([sketch.fit for sketch, _ in sketches]) < LEAST_FIT:
        return None
    return PromptedOutliner.train(sketches, len(labels[0].classes), random)
