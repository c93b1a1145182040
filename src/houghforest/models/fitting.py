"""Training a voting detector, from the dataset to the calibrated model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from houghforest.data import Dataset, boxes
from houghforest.data.arrays import Floats
from houghforest.features import cache
from houghforest.features.dinov2 import PATCH, Backbone
from houghforest.features.learned import Engine, LearnedFeatures
from houghforest.features.scale import Resolution
from houghforest.features.views import Frame, Grid, View
from houghforest.metrics.matching import Matches, match
from houghforest.models.masks import learn_figure
from houghforest.models.trained import Settings, Trained, TrainingObjects, merge
from houghforest.runtime import Workers
from houghforest.training.calibration import Calibration
from houghforest.training.material import Budget, Material, prepare
from houghforest.training.summary import summarise
from houghforest.training.unlabelled import unlabelled_objects
from houghforest.voting.examples import BACKGROUND, Example, Labels
from houghforest.voting.full import Full
from houghforest.voting.polish import Candidates


class Effort(NamedTuple):
    """What one level of `effort` spends."""

    budget: Budget
    backbone: Backbone
    trees: int


EFFORTS = {
    "fast": Effort(
        Budget(PATCH, Resolution(200, 1.4, 5.0), 200_000, 0.8, (2000, 10_000)), Backbone(), 6
    ),
    "balanced": Effort(
        Budget(PATCH, Resolution(600, 2.2, 8.5), 600_000, 0.8, (6000, 36_000)), Backbone(), 9
    ),
    "best": Effort(
        Budget(PATCH, Resolution(1200, 3.2, 11.0), 600_000, 3.0, (20_000, 150_000)), Backbone(), 24
    ),
}


def fit(
    dataset: Dataset,
    settings: Settings,
    mirror: bool | None,
    channels: Sequence[int] | None,
    engine: Engine,
    workers: Workers,
) -> Trained:
    """Train on every sample of `dataset`."""
    effort, random = EFFORTS[settings.effort], np.random.default_rng(settings.seed)
    effort.backbone.load(engine.weights, device=engine.device)
    material, views = prepare(dataset, effort.budget, mirror, channels, workers, random)
    interest = [_interest(*pair) for pair in zip(views, material.labels(), strict=True)]
    features, grids = LearnedFeatures.learn(
        views, interest, effort.backbone, engine, workers, random
    )
    del views
    cache.trim()

    finder, found, matches = _learn(material, grids, effort, workers, random)
    unlabelled = unlabelled_objects(matches)
    if any(map(len, unlabelled)):
        material = _ignoring(material, unlabelled)
        finder, found, matches = _learn(material, grids, effort, workers, random)
    calibration = Calibration.learn(matches, len(material.class_ids))
    for index, old in enumerate(matches):
        confidence = calibration(old.found.confidence, old.found.class_id)
        matches[index] = replace(old, found=replace(old.found, confidence=confidence))
    return Trained(
        settings=settings,
        classes=dataset.classes,
        category_ids=dataset.category_ids,
        class_ids=material.class_ids.astype(np.int32),
        intensity=material.intensity,
        scale=material.scale,
        symmetry=material.symmetry,
        features=features,
        finder=finder,
        calibration=calibration,
        figure=learn_figure(material, grids, found, len(dataset.classes), workers, random),
        objects=_training_objects(material),
        summary=summarise(material, matches, unlabelled),
    )


def _interest(view: View, labels: Labels) -> Floats:
    """Each cell's weight in the projection: objects get two thirds, however small they are."""
    owners = labels.owners(view.valid)
    on_object, background = owners >= 0, owners == BACKGROUND
    return 2 * on_object / max(on_object.sum(), 1) + background / max(background.sum(), 1)


def _learn(
    material: Material,
    grids: Sequence[Grid],
    effort: Effort,
    workers: Workers,
    random: np.random.Generator,
) -> tuple[Full, list[Candidates], list[Matches]]:
    """The finder, its out-of-fold candidates in each view, and the verdicts in each image."""
    examples = [Example(*pair) for pair in zip(grids, material.labels(), strict=True)]
    finder, found = Full.train(examples, len(material.class_ids), effort.trees, workers, random)
    seen: list[list[tuple[Frame, Candidates]]] = [[] for _ in material.samples]
    for (image, frame), candidates in zip(material.frames, found, strict=False):
        seen[image].append((frame, candidates))

    matches = []
    for sample, truth, frames in zip(material.samples, material.truths, seen, strict=True):
        objects, centres = truth.objects, boxes.centres(truth.objects.xyxy)
        unseen = np.ones(len(objects), bool)
        for frame, _ in frames:
            unseen &= ~frame.owns(centres)
        judge = replace(sample, objects=objects, crowd=unseen, ignore=truth.ignore)
        matches.append(match(merge(frames, objects.size, objects.classes), judge))
    return finder, found, matches


def _ignoring(material: Material, areas: Sequence[Floats]) -> Material:
    pairs = zip(material.truths, areas, strict=True)
    truths = [truth._replace(ignore=np.concatenate([truth.ignore, more])) for truth, more in pairs]
    return replace(material, truths=truths)


def _training_objects(material: Material) -> TrainingObjects:
    labels = [truth.objects for truth in material.truths]
    return TrainingObjects(
        tuple(sample.name for sample in material.samples),
        np.repeat(np.arange(len(labels), dtype=np.int32), [len(objects) for objects in labels]),
        np.concatenate([objects.xyxy for objects in labels], dtype=np.float32),
        material.class_ids[np.concatenate([x.class_id for x in labels])].astype(np.int32),
    )
