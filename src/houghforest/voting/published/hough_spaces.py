"""Proposing boxes at the maxima of either forest's Hough space, or of both fused."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from houghforest.data.arrays import Floats, expect
from houghforest.runtime import Runtime, Workers
from houghforest.stages import Proposer, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.pyramid import Pyramid
from houghforest.tiling.results import Candidates, TileResult, Votes
from houghforest.tiling.scale import are_crops
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid
from houghforest.training.training_set import OutOfFold, TrainingSet
from houghforest.training.validation import Validation
from houghforest.voting.published.fusion import (
    CROP_WEIGHT,
    TINY,
    WEIGHTS,
    Peaks,
    choose_weights,
    fuse,
)
from houghforest.voting.published.grouped import Grouped, LearnReader
from houghforest.voting.published.independent import (
    ForestData,
    Independent,
    LeafMap,
    Patches,
    Tokens,
)
from houghforest.voting.published.space import Shapes

SCORE_POWER = 0.5
"""A score is this power of a height. Suppression scales scores, so this makes it stricter."""

SIZE_POWERS, POWER_COST = np.linspace(0, 0.6, 7), 0.05
"""Heights may be multiplied by one of these powers of the box's size. Its square costs this much
precision, so that sizes are treated alike unless the training images say otherwise."""


@stored("shapes first second weights level_gain", "published hough forests", level_gain=1.0)
@dataclass(frozen=True, eq=False)
class PublishedForests(Proposer):
    """Finds candidates at the maxima of a Hough space.

    Attributes:
        weights: `(classes,)` the exponent of the second forest's space; the first has the rest.
        level_gain: A prior on sizes: scores count this many times more on each level of a pyramid
            than on the next finer one, which has more places for clutter to look like an object.
    """

    shapes: Shapes
    first: Independent
    second: Grouped | None
    weights: Floats
    level_gain: float = 1.0

    def check(self, widths: Widths, class_count: int) -> None:
        self.shapes.check(class_count)
        self.first.check(widths, self.shapes, class_count)
        if self.second:
            self.second.check(self.first.forest, self.shapes, class_count)
        expect(self.weights, np.float64, class_count)
        if not 0 <= self.weights.min() <= self.weights.max() <= bool(self.second):
            raise ValueError("a fusion weight is out of range")
        if not 1 <= self.level_gain <= 2:
            raise ValueError("the prior on sizes is out of range")

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        if not self.second:
            return {}
        weights = dict(zip(classes, self.weights.tolist(), strict=True))
        return {"grouping": self.second.reader.facts(), "fusion_weights": weights}

    @classmethod
    def train(
        cls,
        training: TrainingSet,
        runtime: Runtime,
        random: np.random.Generator,
        *,
        questions: Patches | Tokens,
        trees: int,
        reader: LearnReader | None,
        weight: float | None,
        size_prior: bool,
    ) -> tuple["PublishedForests", OutOfFold]:
        """Grow `trees` in each forest, a multiple of twelve. Without `reader` there is one.

        `weight` is that of the second forest in the fusion; `None` chooses one for each class.
        """
        data = ForestData.of(training.examples, training.class_count, runtime)
        first, leaf_maps = Independent.train(data, questions, trees, random)
        second = Grouped.train(data, first, leaf_maps, reader, random) if reader else None
        forests = cls(data.shapes, first, second, np.full(training.class_count, weight or 0.0))
        forests = forests.fitted(training, leaf_maps, runtime, weight is None, size_prior)
        return forests, forests.out_of_fold(training, leaf_maps, runtime)

    def fitted(
        self,
        training: TrainingSet,
        leaf_maps: Sequence[LeafMap],
        workers: Workers,
        fusion: bool,
        size_prior: bool,
    ) -> "PublishedForests":
        """With the prior on sizes, and then the fusion weights, that do best out of fold."""
        tiling, fitted = training.tiling, self
        ratio = tiling.ratio if size_prior and isinstance(tiling, Pyramid) else None
        # Crops show neither the sizes nor the clutter of scenes, so they can decide nothing.
        if are_crops(training.images.objects) or not (fusion or ratio):
            usual = np.full_like(self.weights, CROP_WEIGHT)
            return replace(self, weights=usual) if fusion else self
        held = Validation.of(training)
        peaks = workers.map(
            lambda view: self._peaks(leaf_maps[view], fusion), held.views, "Weighing the votes"
        )

        def precisions(forests: PublishedForests, weight: float) -> Floats:
            scores = (fuse(x.independent, x.grouped, weight) ** SCORE_POWER for x in peaks)
            found = (Candidates(x.xyxy, x.class_id, y) for x, y in zip(peaks, scores, strict=True))
            return held.precisions(map(forests.with_prior, found, held.levels))

        if ratio:
            gains = ratio ** (SCORE_POWER * SIZE_POWERS)
            tried = [replace(self, level_gain=gain) for gain in gains.tolist()]
            merits = np.array([held.mean(precisions(forests, 0.5)) for forests in tried])
            fitted = tried[np.argmax(merits - POWER_COST * SIZE_POWERS**2)]
        if fusion:
            table = np.array([precisions(fitted, weight) for weight in WEIGHTS])
            fitted = replace(fitted, weights=choose_weights(table, held.counts))
        return fitted

    def out_of_fold(
        self, training: TrainingSet, leaf_maps: Sequence[LeafMap], workers: Workers
    ) -> OutOfFold:
        found = workers.map(self.candidates, leaf_maps, "Voting")
        for view, (_, tile) in enumerate(training.tiles):
            found[view] = self.with_prior(found[view], tile.level)
        return dict(enumerate(found))

    def propose(self, tile: Tile, grid: Grid) -> Candidates:
        return self.with_prior(self.candidates(self.first.leaf_map(grid)), tile.level)

    def with_prior(self, found: Candidates, level: int) -> Candidates:
        return found._replace(score=found.score * self.level_gain**level)

    def candidates(self, leaf_map: LeafMap) -> Candidates:
        return self.maxima(self._layers(leaf_map), leaf_map.votes)

    def maxima(self, layers: Iterable[Floats], votes: Votes) -> Candidates:
        found = []
        for layer, heights in enumerate(layers):
            xyxy, class_id, places = self.shapes.peaks(layer, heights)
            found.append((xyxy, class_id, heights[places].astype(float) ** SCORE_POWER))
        xyxy, class_id, score = map(np.concatenate, zip(*found, strict=True))
        return Candidates(xyxy, class_id, score, votes)

    def independent_layers(self, leaf_map: LeafMap) -> Iterator[Floats]:
        yield from self.first.codebook.cast(leaf_map.voters(), self.shapes, leaf_map.grid.size)

    def grouped_layers(self, leaf_map: LeafMap) -> Iterator[Floats]:
        assert self.second
        yield from self.second.codebook.cast(
            self.second.voters(leaf_map), self.shapes, leaf_map.grid.size
        )

    def _peaks(self, leaf_map: LeafMap, fusion: bool) -> Peaks:
        """The maxima of an even fusion, which are near those of any other; or else our own."""
        both = (
            zip(self.independent_layers(leaf_map), self.grouped_layers(leaf_map), strict=True)
            if fusion
            else ((heights, heights) for heights in self._layers(leaf_map))
        )
        found = []
        for layer, (one, two) in enumerate(both):
            # What the second forest misses must show, or a low weight could not prove itself.
            xyxy, class_id, places = self.shapes.peaks(layer, np.sqrt(one * (two + TINY)))
            found.append((xyxy, class_id, one[places], two[places]))
        return Peaks(*map(np.concatenate, zip(*found, strict=True)))

    def space(self, result: TileResult) -> Floats:
        """The greatest height over all shapes."""
        layers = [self.shapes.by_class(x) for x in self._layers(self.first.leaf_map(result.grid))]
        size = layers[0].shape[:0:-1]
        heights = np.max([[cv2.resize(plane, size) for plane in layer] for layer in layers], axis=0)
        return heights * self.level_gain ** (result.tile.level / SCORE_POWER)

    def fused(self, one: Iterable[Floats], two: Iterable[Floats]) -> Iterable[Floats]:
        """From the layers of each forest. It does not read those of one that has no weight."""
        if self.weights.max() == 0:
            return one
        if self.weights.min() == 1:
            return two
        weights = self.weights[self.shapes.class_id, None, None]
        return (fuse(*pair, weights) for pair in zip(one, two, strict=True))

    def _layers(self, leaf_map: LeafMap) -> Iterable[Floats]:
        return self.fused(self.independent_layers(leaf_map), self.grouped_layers(leaf_map))
