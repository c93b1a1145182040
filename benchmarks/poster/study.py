"""One training run whose first forest and leaf maps serve every variant of the second."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from benchmarks import common
from houghforest.data import Dataset, Detections
from houghforest.features.learned import Engine
from houghforest.features.pyramid import Pyramid
from houghforest.metrics.matching import match
from houghforest.metrics.precision import Curve, curves
from houghforest.models.fitting import look_at
from houghforest.models.recipe import Recipe
from houghforest.models.trained import Settings, merge
from houghforest.runtime import Workers
from houghforest.voting.candidates import Candidates
from houghforest.voting.fusion import fuse
from houghforest.voting.grouped import Grouped, Grouping
from houghforest.voting.independent import Course, Independent, Poll
from houghforest.voting.polish import Polish
from houghforest.voting.published import Published

ONE_THREAD, ENGINE = Workers(1), Engine(remember=True)


class Study:
    """The steps of `Detector.fit` up to the first forest. Calibration changes no class's order."""

    def __init__(
        self,
        name: str,
        seed: int,
        features: str = "classic",
        use_depth: bool = True,
    ) -> None:
        recipe = Recipe(Settings("combined", features, "balanced", seed), use_depth=use_depth)
        self.random, self.plan = np.random.default_rng(seed), recipe.plan()
        self.recipe, dataset = recipe, common.read_split(name, "train")
        material, self.features, grids = look_at(dataset, recipe, ENGINE, ONE_THREAD, self.random)
        self.material, self.classes = material, material.truths[0].objects.classes
        self.course = Course.of(material.examples(grids), len(self.classes), ONE_THREAD)
        self.first, self.polls = Independent.train(
            self.course, self.plan.questions, self.plan.trees, self.random
        )
        self.independent = Published(
            self.course.shapes, self.first, None, np.zeros(len(self.classes))
        )

    def grouped(self, grouping: Grouping | None = None) -> Published:
        grouping = grouping or self.plan.grouping
        second = Grouped.train(self.course, self.first, self.polls, grouping, self.random)
        return replace(self.independent, second=second, weights=np.ones(len(self.classes)))

    def combined(self) -> Published:
        return self.grouped().fitted(self.course, self.polls)

    def polish(self, combined: Published) -> Polish:
        maxima, examples = list(map(combined.candidates, self.polls)), self.course.examples
        count, steps = len(self.classes), self.recipe.steps(examples)
        return Polish.train(examples, maxima, count, steps, ONE_THREAD, self.random)[0]

    def detect(
        self,
        dataset: Dataset,
        variants: Callable[[Poll], Mapping[object, Candidates]],
        size: float | None = None,
    ) -> dict[object, list[Detections]]:
        """Each variant's detections in each image. `size` searches for that object size alone."""
        scale, cell, found = self.material.scale, self.features.cell, defaultdict(list)
        if size and isinstance(scale, Pyramid):
            scale = scale.searching((size, size), cell)
        for sample in dataset:
            raster, seen = sample.read(), defaultdict(list)
            for frame in scale.frames(raster.size, scale.step_in(raster.size)):
                grid = self.features.grid(frame.view(raster, self.material.intensity, cell), ENGINE)
                for name, candidates in variants(self.first.poll(grid)).items():
                    seen[name].append((frame, candidates))
            for name, frames in seen.items():
                found[name].append(merge(frames, raster.size, self.classes))
        return found


def fusions(
    combined: Published, poll: Poll, weights: Sequence[float] = ()
) -> dict[object, Candidates]:
    """The three methods and any other fusion weights, from one casting of each forest's votes."""
    one, two = list(combined.independent_layers(poll)), list(combined.grouped_layers(poll))
    spaces = {"independent": one, "grouped": two}
    chosen = combined.weights[combined.shapes.class_id, None, None]
    for name, weight in [("combined", chosen), *zip(weights, weights, strict=True)]:
        spaces[name] = [fuse(*pair, weight) for pair in zip(one, two, strict=True)]
    return {name: combined.maxima(layers, poll.ballot) for name, layers in spaces.items()}


def scored(found: Sequence[Detections], dataset: Dataset) -> dict[str, Curve]:
    """Each class's curve at an IoU of a half."""
    return curves([match(*pair, overlaps=[0.5]) for pair in zip(found, dataset, strict=True)])
