"""One training run whose first forest and leaf maps serve every variant of the second."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from benchmarks import common
from houghforest.data import Dataset, Detections
from houghforest.heads.box_head import BoxHead
from houghforest.metrics.matching import match
from houghforest.metrics.precision import Curve, curves
from houghforest.pipeline.fit import extract_features
from houghforest.pipeline.methods import method_for
from houghforest.runtime import Runtime
from houghforest.settings import Settings
from houghforest.tiling.results import Candidates, TileResult
from houghforest.tiling.suppression import Suppression
from houghforest.tiling.views import Picture
from houghforest.voting.published.fusion import fuse
from houghforest.voting.published.grouped import Grouped, Grouping
from houghforest.voting.published.hough_spaces import PublishedForests
from houghforest.voting.published.independent import ForestData, Independent, LeafMap

ONE_THREAD = Runtime(1, remember=True)


class Study:
    """The steps of `Detector.fit` up to the first forest. Calibration changes no class's order."""

    def __init__(
        self, name: str, seed: int, features: str = "classic", use_depth: bool = True
    ) -> None:
        settings = Settings("combined", features, use_depth=use_depth, seed=seed)
        self.random, dataset = np.random.default_rng(seed), common.read_split(name, "train")
        self.tiling, self.features, self.training = extract_features(
            dataset, settings, ONE_THREAD, self.random
        )
        self.classes, plan = self.training.images.classes, method_for(settings).proposer.keywords
        self.trees, self.grouping = plan["trees"], plan["grouping"]
        self.data = ForestData.of(self.training.examples, len(self.classes), ONE_THREAD)
        self.first, self.leaf_maps = Independent.train(
            self.data, plan["questions"], self.trees, self.random
        )
        self.independent = PublishedForests(
            self.data.shapes, self.first, None, np.zeros(len(self.classes))
        )

    def grouped(self, grouping: Grouping | None = None) -> PublishedForests:
        grouping = grouping or self.grouping
        second = Grouped.train(self.data, self.first, self.leaf_maps, grouping, self.random)
        return replace(self.independent, second=second, weights=np.ones(len(self.classes)))

    def combined(self) -> PublishedForests:
        return self.grouped().fitted(self.data, self.leaf_maps)

    def box_head(self, combined: PublishedForests) -> BoxHead:
        peaks = dict(enumerate(map(combined.candidates, self.leaf_maps)))
        (train,) = method_for(Settings(features="classic")).heads
        return train(self.training, peaks, ONE_THREAD, self.random)[0]

    def detect(
        self,
        dataset: Dataset,
        variants: Callable[[LeafMap], Mapping[object, Candidates]],
        size: float | None = None,
    ) -> dict[object, list[Detections]]:
        """Each variant's detections in each image. `size` searches for that object size alone."""
        tiling = self.tiling.searching((size, size)) if size else self.tiling
        found = defaultdict(list)
        for sample in dataset:
            picture = Picture.of(sample.read(), self.training.images.intensity)
            seen = defaultdict(list)
            for tile in tiling.tiles(picture.size):
                grid = self.features.extract(tile.view(picture, tiling.cell), ONE_THREAD)
                for name, candidates in variants(self.first.leaf_map(grid)).items():
                    seen[name].append(TileResult(tile, grid, candidates))
            for name, results in seen.items():
                found[name].append(Suppression().merge(results, picture.size, self.classes))
        return found


def fusions(
    combined: PublishedForests, leaf_map: LeafMap, weights: Sequence[float] = ()
) -> dict[object, Candidates]:
    """The three methods and any other fusion weights, from one casting of each forest's votes."""
    one, two = list(combined.independent_layers(leaf_map)), list(combined.grouped_layers(leaf_map))
    spaces = {"independent": one, "grouped": two}
    chosen = combined.weights[combined.shapes.class_id, None, None]
    for name, weight in [("combined", chosen), *zip(weights, weights, strict=True)]:
        spaces[name] = [fuse(*pair, weight) for pair in zip(one, two, strict=True)]
    return {name: combined.maxima(layers, leaf_map.votes) for name, layers in spaces.items()}


def scored(found: Sequence[Detections], dataset: Dataset) -> dict[str, Curve]:
    """Each class's curve at an IoU of a half."""
    return curves([match(*pair, overlaps=[0.5]) for pair in zip(found, dataset, strict=True)])
