"""Training a voting detector, from the dataset to the calibrated model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from houghforest.data import Dataset, boxes
from houghforest.data.arrays import Floats
from houghforest.features.classic import ClassicFeatures
from houghforest.features.learned import Engine, LearnedFeatures
from houghforest.features.views import Frame, Grid
from houghforest.metrics.matching import Matches, match
from houghforest.models.masks import learn_figure
from houghforest.models.recipe import Recipe
from houghforest.models.trained import Trained, TrainingObjects, merge
from houghforest.runtime import Workers
from houghforest.training.calibration import Calibration
from houghforest.training.material import Material, prepare
from houghforest.training.summary import summarise
from houghforest.training.unlabelled import unlabelled_objects
from houghforest.voting.candidates import Candidates
from houghforest.voting.finder import Finder


def fit(dataset: Dataset, recipe: Recipe, engine: Engine, workers: Workers) -> Trained:
    """Train on every sample of `dataset`."""
    recipe = recipe.suiting(dataset, engine.weights)
    random = np.random.default_rng(recipe.settings.seed)
    material, features, grids = look_at(dataset, recipe, engine, workers, random)
    finder, found, matches = _learn(material, grids, recipe, workers, random)
    unlabelled = unlabelled_objects(matches)
    if any(map(len, unlabelled)):
        material = _ignoring(material, unlabelled)
        finder, found, matches = _learn(material, grids, recipe, workers, random)
    calibration = Calibration.learn(matches, len(material.class_ids))
    for index, old in enumerate(matches):
        confidence = calibration(old.found.confidence, old.found.class_id)
        matches[index] = replace(old, found=replace(old.found, confidence=confidence))
    return Trained(
        settings=recipe.settings,
        classes=dataset.classes,
        category_ids=dataset.category_ids,
        class_ids=material.class_ids.astype(np.int32),
        intensity=material.intensity,
        scale=recipe.search_scale(material.scale),
        symmetry=material.symmetry,
        features=features,
        finder=finder,
        calibration=calibration,
        figure=learn_figure(material, grids, found, len(dataset.classes), workers, random),
        objects=_training_objects(material),
        summary=summarise(material, matches, unlabelled),
    )


def look_at(
    dataset: Dataset, recipe: Recipe, engine: Engine, workers: Workers, random: np.random.Generator
) -> tuple[Material, LearnedFeatures | ClassicFeatures, list[Grid]]:
    """The first half of training: the views' labels, the features, and each view's grid."""
    recipe.fetch(engine)
    budget = recipe.budget()
    material, views = prepare(dataset, budget, recipe.mirror, recipe.channels, workers, random)
    recipe.search_scale(material.scale)  # It may refuse, and should before the slow work.
    return material, *recipe.features(material, views, engine, workers, random)


def _learn(
    material: Material,
    grids: Sequence[Grid],
    recipe: Recipe,
    workers: Workers,
    random: np.random.Generator,
) -> tuple[Finder, list[Candidates], list[Matches]]:
    """The finder, its out-of-fold candidates in each view, and the verdicts in each image."""
    examples = material.examples(grids)
    finder, found = recipe.finder(examples, len(material.class_ids), workers, random)
    seen: list[list[tuple[Frame, Candidates]]] = [[] for _ in material.samples]
    for (image, frame), candidates in zip(material.frames, found, strict=False):
        seen[image].append((frame, candidates))

    matches = []
    for sample, truth, frames in zip(material.samples, material.truths, seen, strict=True):
        objects, centres = truth.objects, boxes.centres(truth.objects.xyxy)
        unseen = np.ones(len(objects), bool)
        for frame, _ in frames:
            wanted, _ = material.scale.suits(frame.to_cells(objects.xyxy), frame.level)
            unseen &= ~(frame.owns(centres) & wanted)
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
