"""Instances straight from the field, as published. Earlier `hfrf` models hold this stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from houghforest.data import Crop, boxes
from houghforest.data.arrays import Bools, Floats, expect
from houghforest.field.region_forest import RegionForest
from houghforest.field.solution import Solution
from houghforest.stages import Proposer, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.results import Candidates
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid, resized_labels

FIRST_SCORING = np.array([-3.0, 5.0, -0.5])
"""Weights for an instance's traits that need no training."""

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

    def propose(self, tile: Tile, grid: Grid) -> Candidates:
        return self.instances(Solution.find(self.forest, grid), tile, grid.valid)

    def instances(self, solution: Solution, tile: Tile, valid: Bools) -> Candidates:
        """The instances that own pixels of a whole image.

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
        return Candidates(xyxy, np.array(class_id, int), odds, masks=masks)

    def check(self, widths: Widths, class_count: int) -> None:
        self.forest.check(widths, 1 + class_count)
        expect(self.forest.statistics.boxes, np.float32, None, 4)
        expect(self.scoring, np.float64, len(FIRST_SCORING))

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        return self.forest.describe()
