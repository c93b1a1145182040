"""Training the random field, for label images and for instances alike."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from houghforest.errors import InputError
from houghforest.field.region_forest import LabelledImage, RegionForest
from houghforest.field.samples import LEAST_SHARE, RegionSamples
from houghforest.field.solution import Solution
from houghforest.regions.features import RegionGrid
from houghforest.regions.hierarchy import Hierarchy
from houghforest.runtime import Workers
from houghforest.training.folds import FOLDS
from houghforest.training.training_set import TrainingSet

MOST_IMAGES = 600
"""Of more training images only some are used: memory and inference grow with their number."""

MOST_HELD_BACK = 50

Labeller = Callable[[int, Hierarchy], RegionSamples]
"""From the number of a training image, and its regions."""


def train_field(
    training: TrainingSet,
    label: Labeller,
    class_count: int,
    variant: int,
    workers: Workers,
    random: np.random.Generator,
) -> tuple[RegionForest, dict[int, Solution]]:
    """Grow a forest without the last fold, weight its field there, and grow it again on all.

    Beside it come the first forest's solutions for the views that it had not seen.
    """
    views = labelled_views(training, label, workers)
    grow = partial(
        RegionForest.grow, class_count=class_count, variant=variant, random=random, workers=workers
    )
    forest, hidden = grow(list(views.values())), held_back(training, views)
    if not 0 < len(hidden) < len(views):
        return forest, {}
    trial = grow([labelled for view, labelled in views.items() if view not in hidden])
    hidden = hidden[:: -(-len(hidden) // MOST_HELD_BACK)]
    trial = trial.weighted_on([views[view] for view in hidden], workers)
    solved = workers.map(lambda x: Solution.find(trial, training.grids[x], 1), hidden, "Checking")
    return replace(forest, weights=trial.weights), dict(zip(hidden, solved, strict=True))


def labelled_views(
    training: TrainingSet, label: Labeller, workers: Workers
) -> dict[int, LabelledImage]:
    """Those that have a labelled region with data."""

    def labelled(view: int) -> LabelledImage:
        grid = training.grids[view]
        assert isinstance(grid, RegionGrid)
        samples = label(training.tiles[view][0], grid.hierarchy)
        with_data = grid.hierarchy.sums(grid.valid)[:, 0] / grid.hierarchy.areas >= LEAST_SHARE
        kept = (column[with_data[samples.regions]] for column in samples)
        return LabelledImage(grid.graph, RegionSamples(*kept))

    every = enumerate(workers.stream(labelled, range(len(training.tiles))))
    if not (views := {view: each for view, each in every if len(each.samples.regions)}):
        source = training.images.dataset.source
        raise InputError(f"{source}: no region of any image is mostly labelled")
    return views


def held_back(training: TrainingSet, views: Iterable[int]) -> list[int]:
    """Those of `views` that are in the last fold."""
    folds = [training.images.labels[image].folds.whole for image, _ in training.tiles]
    return [view for view in views if folds[view] == FOLDS - 1]
