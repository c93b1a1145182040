"""Training the random field, for label images and for instances alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.errors import InputError
from houghforest.field.context import Context, fit_weights, weighed_samples
from houghforest.field.region_forest import RegionForest
from houghforest.field.samples import LEAST_SHARE, LabelledView, RegionSamples
from houghforest.regions.features import RegionGrid, spread
from houghforest.regions.hierarchy import Hierarchy
from houghforest.runtime import Workers
from houghforest.training.folds import FOLDS
from houghforest.training.training_set import TrainingSet

MOST_VIEWS = 600
"""Of more images or tiles only some are used: memory and inference grow with their number."""

BLIND_TREES, PAIR_VIEWS = 4, 24
"""The trees of a forest that leaves out a fold, and the views that weight the pair terms."""

VIEW_WORTH = 40
"""The regions of a view are alike, and count as this many independent samples."""

Labeller = Callable[[int, Hierarchy], RegionSamples]
"""From the number of a training view, and its regions."""

Blind = dict[int, RegionForest]
"""For each fold, the model as it is without that fold. Empty if there is only one."""


def labelled_views(
    training: TrainingSet, label: Labeller, workers: Workers
) -> dict[int, LabelledView]:
    """Those that have a labelled region with data. Tiles of too few images are dealt in runs."""

    def labelled(view: int) -> LabelledView:
        grid = training.grids[view]
        assert isinstance(grid, RegionGrid)
        samples = label(view, grid.hierarchy)
        with_data = grid.hierarchy.sums(grid.valid)[:, 0] / grid.hierarchy.areas >= LEAST_SHARE
        kept = (column[with_data[samples.regions]] for column in samples)
        fold = training.images.labels[training.tiles[view][0]].folds.whole
        return LabelledView(grid, RegionSamples(*kept), fold)

    every = enumerate(workers.stream(labelled, range(len(training.tiles))))
    if not (views := {view: each for view, each in every if len(each.samples.regions)}):
        source = training.images.dataset.source
        raise InputError(f"{source}: no region of any image is mostly labelled")
    if {view.fold for view in views.values()} >= {*range(FOLDS)}:
        return views
    runs = np.arange(len(views)) * FOLDS // len(views)
    return {i: x._replace(fold=int(run)) for (i, x), run in zip(views.items(), runs, strict=True)}


def train_field(
    labelled: Mapping[int, LabelledView],
    class_count: int,
    variant: int,
    workers: Workers,
    random: np.random.Generator,
) -> tuple[RegionForest, Blind]:
    """The forest and its context, with the weights that suit the folds which they leave out."""
    views = list(labelled.values())
    grow = partial(
        RegionForest.grow, class_count=class_count, variant=variant, random=random, workers=workers
    )
    context = Context.train(views, class_count, variant, workers, random)
    forest, blind = replace(grow(views), context=context), {}
    for fold in sorted({view.fold for view in views} & {*range(FOLDS)}):
        if others := [view for view in views if view.fold != fold]:
            trial = grow(others, trees=BLIND_TREES)
            blind[fold] = replace(trial, context=context.without(fold, others))
    return weighted(forest, blind, views, workers, random) if blind else (forest, blind)


def weighted(
    forest: RegionForest,
    blind: Blind,
    views: Sequence[LabelledView],
    workers: Workers,
    random: np.random.Generator,
) -> tuple[RegionForest, Blind]:
    """The same, with weights for the context's terms and then for the pair terms."""
    views = [view for view in views if view.fold in blind]
    seen = {fold: np.unique(trial.statistics.classes) for fold, trial in blind.items()}

    def listen(job: tuple[LabelledView, Floats]) -> tuple[Floats, ...]:
        (grid, samples, fold), importance = job
        trial, kept = blind[fold], np.flatnonzero(importance)
        assert trial.context
        terms = trial.context.terms(grid.graph, trial.beliefs(trial.leaves(grid.graph)).mean(0))
        return terms[samples.regions[kept]], samples.classes[kept], importance[kept]

    jobs = list(zip(views, weighed_samples(views, seen, random), strict=True))
    heard = zip(*workers.map(listen, jobs, "Weighting the context"), strict=True)
    terms, classes, importance = map(np.concatenate, heard)
    if not len(classes):
        return forest, blind
    importance *= VIEW_WORTH * len(views) / importance.sum()
    weights, shifts = fit_weights(terms, classes, importance, forest.variant)

    def in_context(model: RegionForest) -> RegionForest:
        assert model.context
        return replace(model, context=replace(model.context, weights=weights, shifts=shifts))

    hidden = spread([view for view in views if view.fold == max(blind)], PAIR_VIEWS)
    pairs = in_context(blind[max(blind)]).weighted_on(hidden, workers).weights
    blind = {fold: replace(in_context(trial), weights=pairs) for fold, trial in blind.items()}
    return replace(in_context(forest), weights=pairs), blind
