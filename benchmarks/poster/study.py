"""One training run whose first forest and leaf maps serve every variant of the later stages."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from houghforest.data import Dataset, Detections
from houghforest.metrics.matching import match
from houghforest.metrics.precision import Curve, curves
from houghforest.pipeline.fit import extract_features
from houghforest.pipeline.methods import GROUPINGS, method_for
from houghforest.runtime import Runtime
from houghforest.settings import Settings
from houghforest.stages import Head
from houghforest.tiling.results import Candidates, TileResult
from houghforest.tiling.suppression import Suppression
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Picture
from houghforest.voting.published.grouped import Grouped, LearnReader
from houghforest.voting.published.hough_spaces import PublishedForests
from houghforest.voting.published.independent import ForestData, Independent

ONE_THREAD = Runtime(1, remember=True)
Curves = dict[str, Curve]


class Variant(NamedTuple):
    """Forests, with a head after them or an oracle that knows the image's true objects."""

    forests: PublishedForests
    head: Head | None = None
    oracle: Callable[[Candidates, Tile, Detections], Candidates] | None = None


class Study:
    """The steps of `Detector.fit` up to the first forest. Calibration changes no class's order."""

    def __init__(self, dataset: Dataset, seed: int, features: str, **options: Any) -> None:
        settings = Settings("combined", features, seed=seed, **options)
        self.random = np.random.default_rng(seed)
        self.tiling, self.features, self.training = extract_features(
            dataset, settings, ONE_THREAD, self.random
        )
        self.classes, plan = self.training.images.classes, method_for(settings).proposer.keywords
        self.trees, self.reader = plan["trees"], plan["reader"]
        self.data = ForestData.of(self.training.examples, len(self.classes), ONE_THREAD)
        self.first, self.leaf_maps = Independent.train(
            self.data, plan["questions"], self.trees, self.random
        )
        self.independent = PublishedForests(
            self.data.shapes, self.first, None, np.zeros(len(self.classes))
        )

    def grouped(self, reader: LearnReader) -> PublishedForests:
        second = Grouped.train(self.data, self.first, self.leaf_maps, reader, self.random)
        return replace(self.independent, second=second, weights=np.ones(len(self.classes)))

    def fitted(self, forests: PublishedForests, fusion: bool, size_prior: bool = True) -> Variant:
        return Variant(
            forests.fitted(self.training, self.leaf_maps, ONE_THREAD, fusion, size_prior)
        )

    @cached_property
    def methods(self) -> dict[object, Variant]:
        """With default settings."""
        grouped = self.grouped(self.reader)
        return {
            "independent": self.fitted(self.independent, fusion=False),
            "grouped": self.fitted(grouped, fusion=False),
            "combined": self.fitted(grouped, fusion=True),
        }

    @cached_property
    def posters(self) -> PublishedForests:
        """With the poster's grouped forest, at the window and depth that suit classic features."""
        return self.grouped(GROUPINGS["classic"].reader)

    def full(self) -> Variant:
        """`combined` with the head that follows it on classic features."""
        combined = self.methods["combined"].forests
        peaks = combined.out_of_fold(self.training, self.leaf_maps, ONE_THREAD)
        (train,) = method_for(Settings(features="classic")).heads
        return Variant(combined, train(self.training, peaks, ONE_THREAD, self.random)[0])

    def detect(
        self, dataset: Dataset, variants: Mapping[object, Variant], size: float | None = None
    ) -> dict[object, list[Detections]]:
        """Each variant's detections in each image. `size` searches for that object size alone."""
        tiling = self.tiling.searching((size, size)) if size else self.tiling
        found = defaultdict(list)
        for sample in dataset:
            picture = Picture.of(sample.read(), self.training.images.intensity)
            seen = defaultdict(list)
            for tile in tiling.tiles(picture.size):
                grid = self.features.extract(tile.view(picture, tiling.cell), ONE_THREAD)
                leaf_map, spaces = self.first.leaf_map(grid), {}
                one = list(self.independent.independent_layers(leaf_map))
                for name, (forests, head, oracle) in variants.items():
                    if forests.second not in spaces:
                        two = forests.grouped_layers(leaf_map) if forests.second else one
                        spaces[forests.second] = list(two)
                    layers = forests.fused(one, spaces[forests.second])
                    peaks = forests.with_prior(forests.maxima(layers, leaf_map.votes), tile.level)
                    if head:
                        peaks = head.refine(TileResult(tile, grid, peaks), picture, ONE_THREAD)
                    peaks = oracle(peaks, tile, sample.objects) if oracle else peaks
                    seen[name].append(TileResult(tile, grid, peaks))
            for name, results in seen.items():
                found[name].append(Suppression().merge(results, picture.size, self.classes))
        return found

    def scored(self, dataset: Dataset, variants: Mapping[object, Variant]) -> dict[object, Curves]:
        """Each variant's curve of each class."""
        return {name: curves_of(x, dataset) for name, x in self.detect(dataset, variants).items()}


def curves_of(found: Sequence[Detections], dataset: Dataset) -> Curves:
    """At an IoU of a half."""
    return curves([match(*pair, overlaps=[0.5]) for pair in zip(found, dataset, strict=True)])
