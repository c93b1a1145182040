"""Proposing boxes at the maxima of either forest's Hough space, or of both fused."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import cv2
import numpy as np

from houghforest.data.arrays import Floats, expect
from houghforest.runtime import Runtime
from houghforest.stages import Proposer, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.results import Candidates, TileResult, Votes
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid
from houghforest.training.training_set import OutOfFold, TrainingSet
from houghforest.voting.published.fusion import Peaks, choose_weights, fuse
from houghforest.voting.published.grouped import Grouped, Grouping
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


@stored("shapes first second weights", "published hough forests")
@dataclass(frozen=True, eq=False)
class PublishedForests(Proposer):
    """Finds candidates at the maxima of a Hough space.

    Attributes:
        weights: `(classes,)` the exponent of the second forest's space; the first has the rest.
    """

    shapes: Shapes
    first: Independent
    second: Grouped | None
    weights: Floats

    def check(self, widths: Widths, class_count: int) -> None:
        self.shapes.check(class_count)
        self.first.check(widths, self.shapes, class_count)
        if self.second:
            self.second.check(self.first.forest, self.shapes, class_count)
        expect(self.weights, np.float64, class_count)
        if not 0 <= self.weights.min() <= self.weights.max() <= bool(self.second):
            raise ValueError("a fusion weight is out of range")

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        if not self.second:
            return {}
        weights = dict(zip(classes, self.weights.tolist(), strict=True))
        return {"grouping": asdict(self.second.reader.grouping), "fusion_weights": weights}

    @classmethod
    def train(
        cls,
        training: TrainingSet,
        runtime: Runtime,
        random: np.random.Generator,
        *,
        questions: Patches | Tokens,
        trees: int,
        grouping: Grouping | None,
        weight: float | None,
    ) -> tuple["PublishedForests", OutOfFold]:
        """Grow `trees` in each forest, a multiple of twelve. Without `grouping` there is one.

        `weight` is that of the second forest in the fusion; `None` chooses one for each class.
        """
        data = ForestData.of(training.examples, training.class_count, runtime)
        first, leaf_maps = Independent.train(data, questions, trees, random)
        second = Grouped.train(data, first, leaf_maps, grouping, random) if grouping else None
        forests = cls(data.shapes, first, second, np.full(training.class_count, weight or 0.0))
        if weight is None:
            forests = forests.fitted(data, leaf_maps)
        return forests, dict(enumerate(runtime.map(forests.candidates, leaf_maps, "Voting")))

    def fitted(self, data: ForestData, leaf_maps: Sequence[LeafMap]) -> "PublishedForests":
        """With the weights that do best on out-of-fold leaf maps."""
        found = data.workers.map(self.peaks, leaf_maps, "Weighing the forests")
        labels = [example.labels for example in data.examples]
        return replace(self, weights=choose_weights(found, labels, len(self.weights)))

    def propose(self, tile: Tile, grid: Grid) -> Candidates:
        return self.candidates(self.first.leaf_map(grid))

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
        return self.first.codebook.cast(leaf_map.voters(), self.shapes, leaf_map.grid.size)

    def grouped_layers(self, leaf_map: LeafMap) -> Iterator[Floats]:
        assert self.second
        return self.second.codebook.cast(
            self.second.voters(leaf_map), self.shapes, leaf_map.grid.size
        )

    def peaks(self, leaf_map: LeafMap) -> Peaks:
        """The maxima of an even fusion, which are near those of any other."""
        found, both = (
            [],
            zip(self.independent_layers(leaf_map), self.grouped_layers(leaf_map), strict=True),
        )
        for layer, (one, two) in enumerate(both):
            xyxy, class_id, places = self.shapes.peaks(layer, np.sqrt(one * two))
            found.append((xyxy, class_id, one[places], two[places]))
        return Peaks(*map(np.concatenate, zip(*found, strict=True)))

    def space(self, result: TileResult) -> Floats:
        """The greatest height over all shapes."""
        layers = [self.shapes.by_class(x) for x in self._layers(self.first.leaf_map(result.grid))]
        size = layers[0].shape[:0:-1]
        return np.max([[cv2.resize(plane, size) for plane in layer] for layer in layers], axis=0)

    def _layers(self, leaf_map: LeafMap) -> Iterator[Floats]:
        if self.weights.max() == 0:
            return self.independent_layers(leaf_map)
        if self.weights.min() == 1:
            return self.grouped_layers(leaf_map)
        weights = self.weights[self.shapes.class_id, None, None]
        both = zip(self.independent_layers(leaf_map), self.grouped_layers(leaf_map), strict=True)
        return (fuse(one, two, weights) for one, two in both)
