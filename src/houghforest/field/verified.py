"""The Hough forest random field: instances whose votes were verified, outlined by the field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from houghforest.data import Crop, boxes
from houghforest.data.arrays import Floats, Ints, expect
from houghforest.errors import InputError
from houghforest.field.region_forest import Opinion, RegionForest
from houghforest.field.sampler import RESTARTS
from houghforest.field.samples import BACKGROUND, RegionSamples, samples_from_labels
from houghforest.field.solution import Solution
from houghforest.field.training import labelled_views, train_field
from houghforest.field.verifier import Hypotheses, Scene, Verifier
from houghforest.regions.features import RegionGrid, spread
from houghforest.regions.hierarchy import Hierarchy
from houghforest.runtime import Runtime
from houghforest.stages import Proposer, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.results import Candidates
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid, resized_labels
from houghforest.tiling.whole import window_size
from houghforest.training.labels import ViewLabels
from houghforest.training.training_set import OutOfFold, TrainingSet

LEAST_CHANCE = 0.01
CLAIM = np.array([-2.8, 0.25, 4.1, -1.5])
"""In the log odds that a region is part of a box's object: a constant, and the weights of its own
log odds, of how far the box encloses it and its wholes, and of its squared distance from the
middle."""
HELD_BACK = 90


@stored("forest verifier", "verified instances")
@dataclass(frozen=True, eq=False)
class VerifiedInstances(Proposer):
    """Each region votes again, for a verified box. A box whose instance keeps pixels is found."""

    forest: RegionForest
    verifier: Verifier

    @classmethod
    def train(
        cls, training: TrainingSet, runtime: Runtime, random: np.random.Generator, *, variant: int
    ) -> tuple["VerifiedInstances", OutOfFold]:
        def label(view: int, hierarchy: Hierarchy) -> RegionSamples:
            image, tile = training.tiles[view]
            return samples_from_labels(training.images.labels[image], tile, hierarchy)

        count, views = 1 + training.class_count, labelled_views(training, label, runtime)
        if not any(view.samples.classes.any() for view in views.values()):
            raise InputError(
                f"{training.images.dataset.source}: its objects are smaller than the regions that "
                "the hfrf method labels; use the default method"
            )
        forest, blind = train_field(views, count, variant, runtime, random)

        def seen(view: int) -> tuple[Scene, ViewLabels, int]:
            grid, _, fold = views[view]
            opinion = blind.get(fold, forest).opinion(grid.graph)
            return Scene(grid, opinion), training.labels[view], fold

        scenes = runtime.map(seen, views, "Voting")
        verifiers = Verifier.train(scenes, count, training.symmetry.mirror, runtime, random)

        def found(view: int) -> Candidates:
            grid, _, fold = views[view]
            return cls(blind[fold], verifiers[fold]).propose(training.tiles[view][1], grid, 1)

        hidden = spread([view for view in views if views[view].fold in blind], HELD_BACK)
        out_of_fold = dict(zip(hidden, runtime.map(found, hidden, "Checking"), strict=True))
        return cls(forest, verifiers[-1]), out_of_fold

    def propose(self, tile: Tile, grid: Grid, restarts: int = RESTARTS) -> Candidates:
        assert isinstance(grid, RegionGrid)
        opinion = self.forest.opinion(grid.graph)
        return self.outlined(self.verifier(Scene(grid, opinion)), opinion, tile, grid, restarts)

    def outlined(
        self, verified: Hypotheses, opinion: Opinion, tile: Tile, grid: RegionGrid, restarts: int
    ) -> Candidates:
        """The boxes to which the field gives pixels."""
        xyxy, classes, chances = (each[verified.chances >= LEAST_CHANCE] for each in verified)
        if not len(xyxy):
            return Candidates(xyxy, classes, chances, masks=[])
        hierarchy, regions = grid.hierarchy, np.arange(len(grid.hierarchy))
        claims = _claims(hierarchy, opinion.belief[:, classes], xyxy)
        chosen = (claims * chances * (0.2 + boxes.iou(opinion.voted, xyxy))).argmax(1)
        belief = np.full_like(opinion.belief, 1e-3)
        belief[:, BACKGROUND] += 1 - claims[regions, chosen]
        belief[regions, classes[chosen]] += claims[regions, chosen]
        again = Opinion(belief, xyxy[chosen])
        _, evidence, (labels, owners) = Solution.find(self.forest, grid, restarts, again)

        # An instance belongs to the box that most of its area chose.
        ballots = np.zeros((owners.max() + 1, len(xyxy)))
        np.add.at(ballots, (owners, chosen), hierarchy.areas * claims[regions, chosen])
        numbers = np.where(evidence.countable[labels], 1 + ballots.argmax(1)[owners], 0)
        painted = resized_labels(numbers[hierarchy.finest] * grid.valid, window_size(tile))
        corner, masks = tile.window[:2], []
        for number, box in enumerate(tile.to_image(xyxy) - corner * 2, 1):
            x0, y0, x1, y1 = boxes.clip(box, window_size(tile)).round().astype(int).tolist()
            own = painted[y0:y1, x0:x1] == number
            masks.append(Crop.around(own, corner[0] + x0, corner[1] + y0))
        odds = chances / (1 + 1e-3 - chances)
        found = Candidates(xyxy, classes - 1, odds, masks=masks)
        return found.only(np.flatnonzero([mask.area for mask in masks]))

    def check(self, widths: Widths, class_count: int) -> None:
        self.forest.check(widths, 1 + class_count)
        expect(self.forest.statistics.boxes, np.float32, None, 4)
        self.verifier.check(1 + class_count)

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        return self.forest.describe()


def _claims(hierarchy: Hierarchy, belief: Floats, xyxy: Floats) -> Floats:
    """The chance that each region is part of the object in each box."""
    parts, areas = hierarchy.parts, hierarchy.areas[:, None]
    windows = boxes.clip(xyxy, hierarchy.finest.shape[::-1]).round().astype(int)
    under: list[Ints] = [hierarchy.finest[y0:y1, x0:x1].ravel() for x0, y0, x1, y1 in windows]
    inside = parts @ np.transpose([np.bincount(x, minlength=parts.shape[1]) for x in under]) / areas
    # A region of the ground grows past the box as it merges; one of the object stays inside.
    small = (areas < boxes.areas(xyxy)) + 1e-6
    enclosed = parts @ (parts.T @ (inside * small) / (parts.T @ small)) / parts.sum(1)[:, None]
    offsets = (hierarchy.ellipses[0][:, None] - boxes.centres(xyxy)) / boxes.sides(xyxy) * 2
    odds = scipy.special.logit(belief.clip(0.02, 0.98))
    traits = np.dstack([np.ones_like(inside), odds, enclosed, (offsets**2).sum(2)])
    return scipy.special.expit(traits @ CLAIM) * np.minimum(2 * inside, 1)
