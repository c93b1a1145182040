"""Each image's regions, found once and shared by every variant."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from houghforest.data import Sample
from houghforest.field.region_forest import LabelledImage, RegionForest
from houghforest.field.sampler import RESTARTS
from houghforest.models.region_model import (
    Labeller,
    RegionReader,
    RegionSettings,
    Solution,
    graph_of,
    hold_back,
)
from houghforest.regions.describer import Regions
from houghforest.runtime import Workers

ONE_THREAD = Workers(1)


class Seen(NamedTuple):
    sample: Sample
    regions: Regions
    labelled: LabelledImage


class Splits(NamedTuple):
    """The training images in the two parts that training makes of them, and the test images."""

    reader: RegionReader
    kept: list[Seen]
    hidden: list[Seen]
    test: list[Seen]

    @classmethod
    def read(
        cls, train: Sequence[Sample], test: Sequence[Sample], features: str, label: Labeller
    ) -> "Splits":
        reader = RegionReader.learn(train, RegionSettings(features), ONE_THREAD)

        def see(sample: Sample) -> Seen:
            regions = reader.read(sample.read(), None, remember=True)
            labelled = LabelledImage(graph_of(regions), label(sample, regions.hierarchy))
            return Seen(sample, regions, labelled)

        hidden = hold_back(train, np.random.default_rng(0))
        kept = [sample for sample in train if sample not in hidden]
        return cls(reader, *([see(sample) for sample in part] for part in (kept, hidden, test)))

    def changed(self, change) -> "Splits":
        """With `change(seen)` for each image's `labelled`."""
        parts = ([seen._replace(labelled=change(seen)) for seen in part] for part in self[1:])
        return Splits(self.reader, *parts)

    def grow(self, class_count: int, oblique: bool = True) -> "Forests":
        def on(part: list[Seen]) -> RegionForest:
            images = [seen.labelled for seen in part]
            return RegionForest.grow(
                images, class_count, variant=3, seed=0, workers=ONE_THREAD, oblique=oblique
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
