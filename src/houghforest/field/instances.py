"""Instances straight from the field, as published: the Hough forest random field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from houghforest.data import Crop, boxes
from houghforest.data.arrays import Bools, Floats, expect
from houghforest.errors import InputError
from houghforest.field.region_forest import RegionForest
from houghforest.field.samples import RegionSamples, samples_from_objects
from houghforest.field.solution import Solution
from houghforest.field.training import train_field
from houghforest.metrics.precision import average_precision
from houghforest.regions.hierarchy import Hierarchy
from houghforest.runtime import Runtime
from houghforest.stages import Proposer, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.results import Candidates
from houghforest.tiling.suppression import NO_SUPPRESSION
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid, resized_labels
from houghforest.training.labels import ImageLabels
from houghforest.training.logistic import fit_logistic
from houghforest.training.training_set import OutOfFold, TrainingSet

BACKGROUNDS = (1.0, 0.0, 1.5, 2.0, 2.5, 3.0)
"""The weights of the background that are tried. The first wins where nothing is held back."""

FIRST_SCORING, STIFFNESS = np.array([-3.0, 5.0, -0.5]), 0.2
"""The weights of an instance's traits, and how firmly they resist the held-back images."""

SIZE_TOLERANCE = 0.3
"""Added to the spread of a class's log sides, since a few boxes understate it."""


@stored("forest scoring", "field instances")
@dataclass(frozen=True, eq=False)
class FieldInstances(Proposer):
    """Proposes the instances of the best labelling, with their masks.

    Attributes:
        scoring: A logistic regression from an instance's traits to the odds that are its score.
    """

    forest: RegionForest
    scoring: Floats

    @classmethod
    def train(
        cls, training: TrainingSet, runtime: Runtime, random: np.random.Generator, *, variant: int
    ) -> tuple["FieldInstances", OutOfFold]:
        def label(image: int, hierarchy: Hierarchy) -> RegionSamples:
            return label_regions(training.images.labels[image], hierarchy)

        count = 1 + training.class_count
        forest, solved = train_field(training, label, count, variant, runtime, random)
        if not forest.statistics.classes.any():
            raise InputError(
                f"{training.images.dataset.source}: its objects are smaller than the regions that "
                "the hfrf method labels; use the default method"
            )

        def attempt(background: float) -> tuple[float, FieldInstances, dict[int, Solution]]:
            stage = cls(replace(forest, background=background), FIRST_SCORING)
            again = {
                view: Solution.best(hierarchy, evidence, stage.forest.field(evidence), restarts=1)
                for view, (hierarchy, evidence, _) in solved.items()
            }
            verdicts = training.matches(stage._in(training, again)[0], NO_SUPPRESSION)
            return sum(average_precision(list(verdicts.values()))), stage, again

        attempts = runtime.map(attempt, BACKGROUNDS, "Weighting the background")
        _, stage, solved = max(attempts, key=lambda attempt: attempt[0])
        found, traits = stage._in(training, solved)
        verdicts = training.matches(found, NO_SUPPRESSION).values()
        rows = [np.c_[x, m.hit][m.judged] for x, m in zip(traits, verdicts, strict=True)]
        table = np.concatenate([np.zeros((0, len(FIRST_SCORING) + 1)), *rows])
        stage = cls(
            stage.forest, fit_logistic(table[:, :-1], table[:, -1], FIRST_SCORING, STIFFNESS)
        )
        return stage, stage._in(training, solved)[0]

    def propose(self, tile: Tile, grid: Grid) -> Candidates:
        return self.instances(Solution.find(self.forest, grid), tile, grid.valid)[0]

    def instances(self, solution: Solution, tile: Tile, valid: Bools) -> tuple[Candidates, Floats]:
        """The instances that own pixels of a whole image, and the traits that score them.

        The paper's score, a product over an instance's terms, shrinks with its size. The traits are
        a one, the mean belief in the class, and how unlike the class's training boxes its box is.
        """
        hierarchy, evidence, (labels, owners) = solution
        numbers = np.where(evidence.countable[labels], owners, 0)
        painted = resized_labels(numbers[hierarchy.finest] * valid, tile.window[2:])
        masks, class_id, traits = [], [], []
        for number, window in enumerate(scipy.ndimage.find_objects(painted), 1):
            if window is None:
                continue
            members = np.flatnonzero(numbers == number)
            label, areas = labels[members[0]], hierarchy.areas[members]
            masks.append(Crop(window[1].start, window[0].start, painted[window] == number))
            class_id.append(evidence.classes[label] - 1)
            sides = np.log(masks[-1].pixels.shape[::-1] / tile.step)
            mean, spread = self.forest.log_sides[evidence.classes[label]]
            oddness = np.linalg.norm((sides - mean) / (spread + SIZE_TOLERANCE))
            traits.append([1, np.average(evidence.belief[0, members, label], 0, areas), oddness])
        xyxy = tile.to_cells(boxes.as_boxes([mask.box for mask in masks]))
        table = np.array(traits).reshape(-1, len(self.scoring))
        odds = np.exp((table @ self.scoring).clip(-25, 25))
        return Candidates(xyxy, np.array(class_id, int), odds, masks=masks), table

    def check(self, widths: Widths, class_count: int) -> None:
        self.forest.check(widths.regions, 1 + class_count)
        expect(self.forest.statistics.boxes, np.float32, None, 4)
        expect(self.scoring, np.float64, len(FIRST_SCORING))

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        return self.forest.describe()

    def _in(
        self, training: TrainingSet, solved: dict[int, Solution]
    ) -> tuple[OutOfFold, list[Floats]]:
        both = {
            view: self.instances(solution, training.tiles[view][1], training.grids[view].valid)
            for view, solution in solved.items()
        }
        return {view: found for view, (found, _) in both.items()}, [x for _, x in both.values()]


def label_regions(labels: ImageLabels, hierarchy: Hierarchy) -> RegionSamples:
    """An object covers its outline where it has one, and else its box."""
    objects, size = labels.objects, hierarchy.finest.shape[::-1]
    zoom = np.tile(np.divide(size, objects.size), 2)

    def covered(box: Floats, crop: Crop | None = None) -> Crop:
        pixels, edges = (crop.pixels, crop.box) if crop and crop.area else (np.ones((1, 1)), box)
        x0, y0, x1, y1 = np.rint(edges * zoom).astype(int).tolist()
        stretched = resized_labels(pixels, (max(x1 - x0, 1), max(y1 - y0, 1)))
        return Crop(x0, y0, stretched > 0).crop(size)

    cover = [covered(*each) for each in zip(objects.xyxy, objects.crops, strict=True)]
    ignored = [covered(box) for box in labels.ignore]
    return samples_from_objects(hierarchy, objects.xyxy * zoom, objects.class_id, cover, ignored)
