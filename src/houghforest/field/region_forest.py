"""A forest over regions, with the statistics and weights that make a field of a new image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Bools, Floats, Ints, expect
from houghforest.field.context import Context
from houghforest.field.potentials import (
    FIRST_WEIGHT,
    Evidence,
    choose_edges,
    learn_weights,
    messages,
    weighted_field,
)
from houghforest.field.sampler import Field
from houghforest.field.samples import BACKGROUND, LabelledView, RegionSamples, balanced
from houghforest.field.statistics import LeafStatistics
from houghforest.field.votes import gather_votes, group_votes, voted_boxes
from houghforest.forest import Coordinates, Directions, Forest, Growth, Proposals, Targets, grow
from houghforest.regions.features import RegionGraph
from houghforest.regions.relations import NAMES, VARIANTS
from houghforest.runtime import Workers
from houghforest.stages import Widths
from houghforest.storage.schema import stored
from houghforest.tiling.scale import moments

TREES = 10
COORDINATE_GROWTH = Growth(depth=15, leaf=30, tests=64)
DIRECTION_GROWTH = Growth(depth=15, leaf=30, tests=1)
DIRECTION_SHARE, DIRECTION_RIDGE = 0.6, 100.0

SMOOTHING = 0.02
"""The share of a region's class probabilities that is spread evenly."""
CONTENDER = 0.6
"""An image's field has the classes that reach this share of some region's best probability."""
MOST_CONTENDERS = 24
"""An edge's table grows with the square of this."""


class Opinion(NamedTuple):
    """Each region's class probabilities, and the box that it votes for."""

    belief: Floats
    voted: Floats


@stored(
    "forest statistics votes class_count variant weights background context",
    "region forest",
    context=None,
)
@dataclass(frozen=True, eq=False)
class RegionForest:
    """The Hough forest of the random field; without boxes, a plain random forest.

    Attributes:
        forest: Its tests are fitted directions if they have weights, and else single coordinates.
        statistics: Of the training regions, with all three relations.
        votes: As `gather_votes` gives them; all zero where there are no boxes.
        class_count: Background included, where there are boxes.
        variant: Which relations the field tells apart; see `VARIANTS`.
        weights: Of the far, touching and part-of terms against the unary term.
        background: What `weighted_field` adds to its log belief.
        context: What turns the forest's beliefs into the unary terms; without it, they are those.
    """

    forest: Forest
    statistics: LeafStatistics
    votes: Floats
    class_count: int
    variant: int
    weights: Floats
    background: float = 0.0
    context: Context | None = None

    @classmethod
    def grow(
        cls,
        images: Sequence[LabelledView],
        class_count: int,
        *,
        variant: int,
        random: np.random.Generator,
        workers: Workers,
        trees: int = TREES,
        oblique: bool = True,
    ) -> "RegionForest":
        """Trees and statistics. Without `oblique`, a test reads one coordinate, as published."""
        rows = np.concatenate([x.graph.features[x.samples.regions] for x in images])
        columns = zip(*(x.samples for x in images), strict=True)
        samples = RegionSamples(*map(np.concatenate, columns))
        weights = balanced(samples.classes, samples.shares)
        targets = Targets.of(samples.classes, _split_vectors(samples.vectors))
        proposals = _proposals(rows, oblique)
        growth = DIRECTION_GROWTH if oblique else COORDINATE_GROWTH

        def one_tree(rng: np.random.Generator) -> Forest:
            drawn = rng.choice(len(rows), len(rows), p=weights / weights.sum())
            return grow(proposals, targets, np.sort(drawn), growth, rng)

        forest = Forest.join(workers.map(one_tree, random.spawn(trees), "Growing trees"))
        leaves = forest.leaves(proposals, np.arange(len(rows)))
        related = [(x.samples, x.graph.relations) for x in images]
        statistics = LeafStatistics.gather(related, leaves, weights)
        votes = np.zeros((forest.leaf_count, 5))
        if statistics.boxes.size:
            centroids = np.concatenate([x.graph.centroids[x.samples.regions] for x in images])
            votes = gather_votes(statistics, centroids, forest.leaf_count)
        return cls(
            forest, statistics, votes, class_count, variant, np.full(len(NAMES), FIRST_WEIGHT)
        )

    def weighted_on(self, images: Sequence[LabelledView], workers: Workers) -> "RegionForest":
        """The same forest with the weights that suit images which it has not seen."""

        def listen(image: LabelledView) -> Floats:
            evidence = self.evidence(image.graph)
            heard = np.zeros(
                (len(image.graph.features), self.class_count, 1 + len(NAMES)), np.float32
            )
            heard[..., 0] = np.log(SMOOTHING / self.class_count)
            heard[:, evidence.classes] = messages(evidence)
            return heard[image.samples.regions]

        heard = np.concatenate(workers.map(listen, images, "Weighting relations"))
        truth = np.concatenate([image.samples.classes for image in images])
        importance = balanced(truth, np.ones(len(truth)))
        return replace(self, weights=learn_weights(heard, truth, importance))

    def leaves(self, graph: RegionGraph) -> Ints:
        """`(regions, trees)`."""
        proposals = _proposals(graph.features, self._oblique)
        return self.forest.leaves(proposals, np.arange(len(graph.features)))

    def beliefs(self, leaves: Ints) -> Floats:
        """Each tree's smoothed class probabilities, `(trees, regions, classes)`."""
        return self._leaf_beliefs[leaves.T]

    def opinion(self, graph: RegionGraph) -> Opinion:
        """What each region's leaves and its context say of it."""
        leaves = self.leaves(graph)
        belief = self.beliefs(leaves).mean(0)
        return Opinion(
            self.context(graph, belief) if self.context else belief,
            voted_boxes(self.votes, leaves, graph.centroids),
        )

    def evidence(
        self, graph: RegionGraph, opinion: Opinion | None = None, *, by_tree: bool = False
    ) -> Evidence:
        """What the leaves hold about a new image's regions, pooled over trees unless `by_tree`."""
        leaves, (unary, voted) = self.leaves(graph), opinion or self.opinion(graph)
        of_trees = self.beliefs(leaves)
        pooled = of_trees.mean(0, keepdims=True)
        countable = (np.arange(self.class_count) != BACKGROUND) & (self.statistics.boxes.size > 0)
        classes = _contenders(unary, always=countable.any() & ~countable)
        belief = (of_trees if by_tree else pooled)[..., classes]

        relations = VARIANTS[self.variant][graph.relations]
        edges = choose_edges(relations, np.random.default_rng(0))
        kinds = relations[edges[:, 0], edges[:, 1]]
        counts = self._variant_statistics.pair_counts(
            leaves, edges, kinds, classes, by_tree=by_tree
        )
        agreement, groups = np.zeros(len(edges)), np.zeros(len(leaves), int)
        if countable.any():
            overlaps = boxes.iou(voted, voted)
            agreement = overlaps[edges[:, 0], edges[:, 1]]
            groups = group_votes(overlaps, (1 - 2 * unary[:, BACKGROUND]).clip(0) ** 2)
        own = belief, belief if by_tree else unary[None, :, classes]
        return Evidence(classes, countable[classes], *own, edges, kinds, *counts, agreement, groups)

    def field(self, evidence: Evidence) -> Field:
        return weighted_field(evidence, self.weights, self.background)

    def describe(self) -> dict[str, Any]:
        """Its settings and size, as plain values."""
        return {
            "variant": self.variant,
            "trees": len(self.forest.roots),
            "training_images": len(self.statistics.image_start) - 1,
            "training_regions": len(self.statistics.classes),
            "relation_weights": dict(zip(NAMES, self.weights.tolist(), strict=True)),
        }

    def check(self, widths: Widths, class_count: int) -> None:
        """Raise `ValueError` unless it is safe to run on this many features and classes."""
        width = widths.regions
        if self.context:
            self.context.check(widths, class_count)
        proposals = _proposals(np.zeros((0, width), np.float32), self._oblique)
        self.forest.check(proposals.widths, range(width))
        self.statistics.check(self.forest.leaf_count, class_count, len(self.forest.roots))
        expect(self.votes, np.float64, self.forest.leaf_count, 5)
        expect(self.weights, np.float64, len(NAMES))
        if self.class_count != class_count or self.variant not in VARIANTS:
            raise ValueError("the region forest's settings are out of range")

    @cached_property
    def log_sides(self) -> Floats:
        """The mean and deviation of each class's log box sides, `(classes, 2, 2)`."""
        logs, classes = np.log(boxes.sides(self.statistics.boxes).clip(1)), self.statistics.classes
        return np.transpose([moments(side, classes, self.class_count) for side in logs.T])

    @property
    def _oblique(self) -> bool:
        return self.forest.weights.shape[1] > 0

    @cached_property
    def _leaf_beliefs(self) -> Floats:
        counts = self.statistics.class_counts(self.forest.leaf_count, self.class_count)
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-9)
        return ((1 - SMOOTHING) * shares + SMOOTHING / self.class_count).astype(np.float32)

    @cached_property
    def _variant_statistics(self) -> LeafStatistics:
        seen = VARIANTS[self.variant][self.statistics.near_relation]
        return self.statistics._replace(near_relation=seen)


def _contenders(belief: Floats, always: Bools) -> Ints:
    """The classes that an image may hold."""
    votes = (belief >= CONTENDER * belief.max(1, keepdims=True)).sum(0) + always * (len(belief) + 1)
    leading = np.argsort(-votes, kind="stable")[:MOST_CONTENDERS]
    return np.sort(leading[votes[leading] > 0])


def _split_vectors(vectors: Floats) -> Floats:
    """Box vectors as ratios and logs. A small region's is long, and would decide every split."""
    offsets, sides = vectors[:, :2], vectors[:, 2:].clip(1e-3)
    return np.hstack([2 * offsets / sides, np.log(sides) / 4])


def _proposals(rows: Floats, oblique: bool) -> Proposals:
    return Directions(rows, DIRECTION_SHARE, DIRECTION_RIDGE) if oblique else Coordinates(rows)
