"""The unary terms: what a region, the regions related to it and the whole image say of its class.

The paper's pair counts know two regions only by their leaves, and tell the field little that the
leaves' class counts did not. Here related regions pass on their beliefs, and the weight of each
kind of message is learned out of fold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from houghforest.data.arrays import Bools, Floats, Ints, expect, normalised
from houghforest.field.samples import LabelledView, balanced, thinned
from houghforest.heads.classifier import BATCH, Classifier, softmax
from houghforest.regions.features import RegionGraph
from houghforest.regions.relations import PART_OF, SAME, TOUCHING
from houghforest.runtime import Workers
from houghforest.stages import Widths
from houghforest.storage.schema import stored

POOLS = {"own": 1, "image": 1, "touching": 2, "near": 2, "alike": 2, "wholes": 3}
"""The sets of regions whose beliefs a region hears, and the first variant that tells each apart."""

FIRST_WEIGHTS = np.tile([0.4, 0, 0.05, 0, 0.1, 0.1, 0], 2)
"""For the classifier and then the forest, of each pool; a last is for the image's classes."""
STIFFNESS, SHIFT_STIFFNESS = 30.0, 15.0

FLOOR = 0.003
NEAR, ALIKE, ALIKE_COMPONENTS = 4.0, 5.0, 48
"""How fast the weight of a region falls with its squared distance, and with unlike features."""
PRESENCE_RIDGE, PRESENCE_RANGE = 0.05, (0.02, 0.6)
MOST_ROWS, WEIGHED_ROWS = 80_000, 10_000
STEPS = 150, 1000


@stored("classifier ancestry presence weights shifts", "context")
@dataclass(frozen=True, eq=False)
class Context:
    """A weighted sum of log beliefs, each the mean over one of `POOLS`.

    Attributes:
        classifier: Of a region's details; a second opinion beside the forest's.
        ancestry: Whether it also reads the mean details of the region's wholes.
        presence: `(gist + 1, classes)`, a ridge regression of the classes that an image holds.
        weights: Of the `terms`.
        shifts: For each class.
    """

    classifier: Classifier
    ancestry: bool
    presence: Floats
    weights: Floats
    shifts: Floats

    @classmethod
    def train(
        cls,
        views: Sequence[LabelledView],
        class_count: int,
        variant: int,
        workers: Workers,
        random: np.random.Generator,
    ) -> "Context":
        """With the first weights."""
        areas = np.concatenate([view.graph.areas[view.samples.regions] for view in views])
        drawn = _drawn(views, np.sqrt(areas), MOST_ROWS // 2, random)
        rows, columns, ancestry = [], [], variant >= POOLS["wholes"]
        for (grid, samples, fold), weights in zip(views, drawn, strict=True):
            kept, grids = np.flatnonzero(weights), [grid, *filter(None, [grid.mirrored])]
            rows += [_rows(each.graph, ancestry)[samples.regions[kept]] for each in grids]
            own = samples.classes[kept], weights[kept] / len(grids), np.full(len(kept), fold)
            columns += [own] * len(grids)
        classes, weights, folds = map(np.concatenate, zip(*columns, strict=True))
        targets = np.eye(class_count, dtype=np.float32)[classes]
        classifier = train_classifier(
            np.concatenate(rows), targets, weights, folds, workers, random
        )
        first = FIRST_WEIGHTS * _heard(variant)
        presence = _learn_presence(views, class_count)
        return cls(classifier, ancestry, presence, first, np.zeros(class_count))

    def without(self, fold: int, others: Sequence[LabelledView]) -> "Context":
        """As it is from the `others`, which are the views of every other fold."""
        presence = _learn_presence(others, len(self.shifts))
        return replace(self, classifier=member(self.classifier, fold), presence=presence)

    def terms(self, graph: RegionGraph, of_forest: Floats) -> Floats:
        """`(regions, classes, weights)`."""
        second = self.classifier(_rows(graph, self.ancestry))
        logs = np.log(np.hstack([second, of_forest]) + np.float32(FLOOR))
        by_classifier, by_forest = np.split(_pools(graph) @ logs, 2, axis=2)
        present = graph.gist @ self.presence[:-1] + self.presence[-1]
        image = np.stack([4 * present, np.log(present.clip(*PRESENCE_RANGE))])
        linear, logarithm = np.broadcast_to(image[:, None, None], (2, 1, *of_forest.shape))
        return np.vstack([by_classifier, linear, by_forest, logarithm]).transpose(1, 2, 0)

    def __call__(self, graph: RegionGraph, of_forest: Floats) -> Floats:
        """Each region's class probabilities, from those that the forest gave."""
        scores = self.terms(graph, of_forest) @ np.float32(self.weights) + np.float32(self.shifts)
        return softmax(scores) + np.float32(1e-6)

    def check(self, widths: Widths, class_count: int) -> None:
        self.classifier.check(widths.details * (1 + self.ancestry) + 3, class_count)
        expect(self.presence, np.float32, widths.gist + 1, class_count)
        expect(self.weights, np.float64, len(FIRST_WEIGHTS))
        expect(self.shifts, np.float64, class_count)


def train_classifier(
    rows: Floats,
    targets: Floats,
    weights: Floats,
    folds: Ints,
    workers: Workers,
    random: np.random.Generator,
) -> Classifier:
    """For as many steps as the rows can fill twice, within `STEPS`."""
    steps = int(np.clip(2 * len(rows) / BATCH, *STEPS))
    return Classifier.train(rows, targets, weights.astype(float), folds, steps, workers, random)


def member(classifier: Classifier, fold: int) -> Classifier:
    """The one that did not see a fold."""
    return Classifier(classifier.inner[[fold]], classifier.outer[[fold]])


def weighed_samples(
    views: Sequence[LabelledView], seen: Mapping[int, Ints], random: np.random.Generator
) -> list[Floats]:
    """The weight of each sample in `fit_weights`: its area, if it is of the finest regions.

    `seen` has the classes that the learners without each fold know. Others would teach nothing.
    """
    areas = [
        view.graph.areas[regions]
        * (regions < view.grid.hierarchy.parts.shape[1])
        * np.isin(view.samples.classes, seen[view.fold])
        for view in views
        for regions in [view.samples.regions]
    ]
    return _drawn(views, np.concatenate(areas), WEIGHED_ROWS, random)


def fit_weights(
    terms: Floats, truth: Ints, importance: Floats, variant: int
) -> tuple[Floats, Floats]:
    """The weights and shifts under which `(samples, classes, terms)` best predict `truth`.

    A class without samples takes no part, or it would only ever be shifted down.
    """
    heard, shifts = _heard(variant), np.zeros(terms.shape[1])
    present, truth = np.unique(truth, return_inverse=True)
    first = np.r_[FIRST_WEIGHTS * heard, shifts[present]]
    stiffness = np.repeat([STIFFNESS, SHIFT_STIFFNESS], [len(heard), len(present)])
    flat, own = terms[:, present].reshape(-1, len(heard)), (np.arange(len(truth)), truth)
    importance = importance.astype(np.float32)

    def loss(values: Floats) -> tuple[float, Floats]:
        weights, moved = np.split(values.astype(np.float32), [len(heard)])
        error = softmax((flat @ weights).reshape(len(truth), -1) + moved)
        surprise, pull = -np.log(error[own] + 1e-12, dtype=float), stiffness * (values - first)
        error[own] -= 1
        error *= importance[:, None]
        total = importance @ surprise + pull @ (values - first) / 2
        return total, np.r_[error.ravel() @ flat, error.sum(0)] + pull

    # Leaving out one of a few images makes its classes look rare, so presence seems to mislead.
    least = [None] * len(POOLS) + [0]
    limits = [(low, None) if free else (0, 0) for low, free in zip(least * 2, heard, strict=True)]
    limits += [(None, None)] * len(present)
    fitted = scipy.optimize.minimize(loss, first, jac=True, bounds=limits, options={"maxiter": 60})
    shifts[present] = fitted.x[len(heard) :]
    return fitted.x[: len(heard)], shifts


def _heard(variant: int) -> Floats:
    return np.tile([*POOLS.values(), 1], 2) <= variant


def _drawn(
    views: Sequence[LabelledView], sizes: Floats, most: int, random: np.random.Generator
) -> list[Floats]:
    """For each view, its samples' balanced weights, thinned to about `most` in all."""
    classes = np.concatenate([view.samples.classes for view in views])
    shares = np.concatenate([view.samples.shares for view in views]) * sizes
    ends = np.cumsum([len(view.samples.classes) for view in views])
    return np.split(thinned(balanced(classes, shares), most, random), ends[:-1])


def _rows(graph: RegionGraph, ancestry: bool) -> Floats:
    details = [graph.details.astype(np.float32)]
    if ancestry:
        wholes = scipy.sparse.csr_array(_wholes(graph), dtype=np.float32)
        details.append(wholes @ details[0] / wholes.sum(1)[:, None])
    return np.hstack([*details, 2 * graph.features[:, -2:], np.log(graph.areas)[:, None]])


def _wholes(graph: RegionGraph) -> Bools:
    return (graph.relations == PART_OF) | (graph.relations == SAME)


def _pools(graph: RegionGraph) -> Floats:
    """For each of `POOLS`, the share that each region has in what each hears."""
    relations, sizes = graph.relations, np.sqrt(graph.areas)
    places, looks = graph.features[:, -2:], normalised(graph.features[:, :ALIKE_COMPONENTS])
    squares = (places**2).sum(1)
    own = relations == SAME
    pools = [
        own,
        np.broadcast_to(graph.areas, own.shape),
        ((relations == TOUCHING) | own) * sizes,
        np.exp((2 * places @ places.T - squares - squares[:, None]) * NEAR) * sizes,
        np.exp(ALIKE * (looks @ looks.T - 1)) * sizes,
        _wholes(graph),
    ]
    shares = np.array(pools, np.float32) + np.float32(1e-12)
    return shares / shares.sum(2, keepdims=True)


def _learn_presence(views: Sequence[LabelledView], class_count: int) -> Floats:
    pairs = [(x, view) for view in views for x in (view.grid, view.grid.mirrored) if x]
    gists = np.array([grid.graph.gist for grid, _ in pairs], np.float32)
    held = np.array([np.bincount(x.samples.classes, None, class_count) > 0 for _, x in pairs])
    centred = gists - gists.mean(0)
    gram = centred @ centred.T
    ridge = (PRESENCE_RIDGE * gram.diagonal().mean() + 1e-4) * np.eye(len(gram))
    slopes = centred.T @ np.float32(np.linalg.solve(gram + ridge, held - held.mean(0)))
    return np.vstack([slopes, held.mean(0) - gists.mean(0) @ slopes], dtype=np.float32)
