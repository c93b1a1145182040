"""Training a detector, from the dataset to the calibrated model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from houghforest.data import Dataset
from houghforest.data.arrays import Floats
from houghforest.dots.refitting import refitted
from houghforest.dots.sizing import has_bare_dots, with_sizes
from houghforest.learned_regions.scenes import Scene
from houghforest.learned_regions.training import can_train_regions
from houghforest.pipeline.methods import Method, method_for, suited
from houghforest.pipeline.model import Model, last_calibration
from houghforest.runtime import Runtime
from houghforest.settings import Settings
from houghforest.stages import Features, Head, Proposer
from houghforest.tiling.tiles import Tiling
from houghforest.tiling.zooms import Zooms
from houghforest.training.calibration import Calibration
from houghforest.training.familiarity import Familiarity
from houghforest.training.images import TrainingImages, require_objects
from houghforest.training.lookalikes import lookalikes
from houghforest.training.summary import summarise
from houghforest.training.training_set import OutOfFold, TrainingSet
from houghforest.training.unlabelled import unlabelled_objects
from houghforest.training.views import plan_views


def fit(dataset: Dataset, settings: Settings, runtime: Runtime) -> Model:
    """Train on every sample of `dataset`. Model-labelled ones teach only the proposer and heads."""
    random = np.random.default_rng(settings.seed)
    chosen = suited(settings, dataset, runtime.weights)
    method = method_for(chosen, dataset.is_taught)
    train_regions = method.regions if method.regions and can_train_regions(runtime) else None
    windows = method.dot_windows if train_regions else 0
    tiling, features, training = extract_features(dataset, chosen, runtime, random, windows)
    images = training.images
    if images.mostly_dots:
        method = method._replace(suppression=method.dot_suppression)

    proposer, heads, found = train_stages(method, training, runtime, random)
    matches = training.of_user.matches(found, method.suppression)
    unlabelled = lookalikes(training.of_user, matches) or unlabelled_objects(matches)
    revised = refitted(training, matches) if heads and images.mostly_dots else training
    if unlabelled or revised is not training:
        training = _ignoring(revised, unlabelled)
        proposer, heads, found = train_stages(method, training, runtime, random)
        matches = training.of_user.matches(found, method.suppression)
    calibration = Calibration.learn(matches.values(), training.class_count)
    matches = {i: replace(m, found=calibration.applied(m.found)) for i, m in matches.items()}
    own = training.of_user
    outliner = method.outliner(own, found, runtime, random) if method.outliner else None
    regions = None
    if train_regions and outliner:
        scenes = Scene.all_of(own, found, matches, outliner)
        regions, better = train_regions(scenes, runtime, random)
        matches |= better
    thresholds = np.ones(len(dataset.classes))  # A class without objects is never found.
    thresholds[images.class_ids] = last_calibration(calibration, regions).thresholds

    return Model(
        settings=settings,
        method=chosen.method,
        classes=dataset.classes,
        category_ids=dataset.category_ids,
        thresholds=tuple(thresholds.tolist()),
        class_ids=images.class_ids,
        intensity=images.intensity,
        tiling=tiling,
        features=features,
        proposer=proposer,
        heads=heads,
        suppression=method.suppression,
        calibration=calibration,
        zooms=Zooms.learn(images.objects, tiling, method.zoom_pixels / features.cost),
        outliner=outliner,
        regions=regions,
        familiarity=Familiarity.learn(training),
        record=training.images.record(training.symmetry),
        summary=summarise(own, matches, unlabelled, thresholds[images.class_ids]),
    )


def extract_features(
    dataset: Dataset, settings: Settings, runtime: Runtime, random: Generator, windows: float = 0
) -> tuple[Tiling, Features, TrainingSet]:
    """The slow half of training, which a change of labels need not repeat.

    SAM may draw the regions of dots in that many `windows`.
    """
    method = method_for(settings, dataset.is_taught)
    for network in method.networks:
        runtime.alone.network(network)
    images = TrainingImages.read(dataset, settings.channels, runtime, random)
    require_objects(images.dataset)
    if has_bare_dots(images.dataset):
        images = with_sizes(images, windows, runtime, random)
    learned = method.tiling(images.objects)
    # Training looks at the sizes of its own objects, whatever sizes are to be searched for.
    tiling = learned.searching(settings.object_size) if settings.object_size else learned
    training = plan_views(images, learned, method.budget, settings.mirror, random)
    features, grids = method.features(training, runtime, random)
    return tiling, features, replace(training, grids=grids)


def train_stages(
    method: Method, training: TrainingSet, runtime: Runtime, random: Generator
) -> tuple[Proposer, tuple[Head, ...], OutOfFold]:
    """Each head learns from what the stage before it found out of fold."""
    proposer, found = method.proposer(training, runtime, random)
    heads = []
    for train in method.heads:
        head, found = train(training, found, runtime, random)
        heads.append(head)
    return proposer, tuple(heads), found


def _ignoring(training: TrainingSet, areas: Mapping[int, Floats]) -> TrainingSet:
    samples = list(training.images.dataset)
    for image, more in areas.items():
        samples[image] = replace(samples[image], ignore=np.vstack([samples[image].ignore, more]))
    return training.relabelled(samples)
