"""Each image's regions, found once and shared by every variant."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from houghforest.data import Dataset, Sample
from houghforest.field.region_forest import LabelledImage, RegionForest
from houghforest.field.sampler import RESTARTS
from houghforest.field.samples import RegionSamples
from houghforest.field.solution import Solution
from houghforest.field.training import held_back
from houghforest.pipeline.methods import method_for
from houghforest.regions.features import RegionFeatures, RegionGrid
from houghforest.regions.hierarchy import Hierarchy
from houghforest.runtime import Runtime
from houghforest.settings import Settings
from houghforest.tiling.views import Picture
from houghforest.tiling.whole import WholeImage
from houghforest.training.images import TrainingImages
from houghforest.training.training_set import TrainingSet

ONE_THREAD = Runtime(1, remember=True)


class Seen(NamedTuple):
    sample: Sample
    regions: RegionGrid
    labelled: LabelledImage


class Splits(NamedTuple):
    """The training images in the two parts that training makes of them, and the test images."""

    trained: tuple[RegionFeatures, TrainingSet]
    kept: list[Seen]
    hidden: list[Seen]
    test: list[Seen]

    @classmethod
    def read(
        cls,
        train: Dataset,
        test: Dataset,
        features: str,
        label: Callable[[Sample, Hierarchy], RegionSamples],
    ) -> "Splits":
        random, whole = np.random.default_rng(0), WholeImage()
        images = TrainingImages.read(train, None, ONE_THREAD, random)
        tiles = [whole.tiles(sample.objects.size)[0] for sample in train]
        training = TrainingSet(images, whole, list(enumerate(tiles)))
        stage, grids = method_for(Settings("rfrf", features)).features(training, ONE_THREAD, random)

        def see(sample: Sample, grid: RegionGrid | None = None) -> Seen:
            if grid is None:
                picture = Picture.of(sample.read(), images.intensity)
                grid = stage.extract(whole.tiles(picture.size)[0].view(picture, 1), ONE_THREAD)
            return Seen(sample, grid, LabelledImage(grid.graph, label(sample, grid.hierarchy)))

        seen, hidden = list(map(see, train, grids)), held_back(training, range(len(train)))
        kept = [each for view, each in enumerate(seen) if view not in hidden]
        trained = stage, replace(training, grids=grids)
        return cls(trained, kept, [seen[view] for view in hidden], list(map(see, test)))

    def changed(self, change) -> "Splits":
        """With `change(seen)` for each image's `labelled`."""
        parts = ([seen._replace(labelled=change(seen)) for seen in part] for part in self[1:])
        return Splits(self.trained, *parts)

    def grow(self, class_count: int, oblique: bool = True) -> "Forests":
        def on(part: list[Seen]) -> RegionForest:
            images = [seen.labelled for seen in part]
            return RegionForest.grow(
                images,
                class_count,
                variant=3,
                random=np.random.default_rng(0),
                workers=ONE_THREAD,
                oblique=oblique,
            )

        return Forests(on(self.kept), on(self.kept + self.hidden), self.hidden)


class Forests(NamedTuple):
    """One grown without the hidden images, and one grown on all."""

    trial: RegionForest
    whole: RegionForest
    hidden: list[Seen]

    def as_variant(self, variant: int) -> "Forests":
        """Both, with the weights that the hidden images give this variant."""
        images = [seen.labelled for seen in self.hidden if len(seen.labelled.samples.regions)]
        trial = replace(self.trial, variant=variant).weighted_on(images, ONE_THREAD)
        return Forests(
            trial, replace(self.whole, variant=variant, weights=trial.weights), self.hidden
        )


def solve(forest: RegionForest, seen: Seen, restarts: int = RESTARTS) -> Solution:
    evidence = forest.evidence(seen.labelled.graph)
    return Solution.best(seen.regions.hierarchy, evidence, forest.field(evidence), restarts)
