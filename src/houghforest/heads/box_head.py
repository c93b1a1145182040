"""From the peaks of the votes to detections: move the edges, judge each box, name its class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.heads.classifier import Classifier
from houghforest.heads.jitter import jitter
from houghforest.heads.refiner import EdgeMaps, Refiner
from houghforest.heads.rescorer import TrainingRows, describe, row_width, train_rescorer
from houghforest.runtime import Runtime
from houghforest.stages import Head, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.results import Candidates, TileResult
from houghforest.tiling.suppression import distinct
from houghforest.tiling.views import Picture
from houghforest.training.labels import rarity
from houghforest.training.training_set import OutOfFold, TrainingSet

REACHES = 0.5, 0.28
"""Of the two refiners, which work in turn. The rescorer reads the first one's edge features."""

PIXELS_PER_STEP = 16_000
"""A refiner gains from more steps where it has more to see, and then they cost a small share."""

MOST_PEAKS = 40_000
JITTERED, JITTER = 14, 0.15
"""Beside the peaks, the rescorer learns from this many true boxes a step, misplaced this much."""


@stored("same converged support_power classes_per_box least_score surround", surround=0.0)
@dataclass(frozen=True)
class BoxRules:
    """What the box head keeps, and how it scores.

    Attributes:
        same: Past this IoU, only the stronger of two peaks is refined.
        converged: Refined boxes that overlap this much are judged once.
        support_power: A score is the rescorer's chance times this power of the votes' support.
        classes_per_box: A box is reported under up to this many classes...
        least_score: ...that reach this score.
        surround: The rescorer also reads the cells this many sides from a box's centre, unless 0.
    """

    same: float = 0.7
    converged: float = 0.85
    support_power: float = 0.3
    classes_per_box: int = 3
    least_score: float = 0.002
    surround: float = 0.75

    def moved(self, peaks: Candidates, maps: Sequence[EdgeMaps]) -> Candidates:
        """The distinct peaks, with their edges moved by each refiner in turn."""
        found = peaks.only(distinct(peaks.xyxy, peaks.score, self.same))
        for each in maps:
            xyxy = each.moved(found.xyxy)
            found = found._replace(xyxy=xyxy).only(distinct(xyxy, found.score, self.converged))
        return found

    def scored(self, found: Candidates, chances: Floats) -> Candidates:
        """Each box under its likeliest classes."""
        scores = chances[:, 1:] * found.score[:, None] ** self.support_power
        best = np.argsort(-scores, axis=1)[:, : self.classes_per_box]
        box, rank = np.nonzero(np.take_along_axis(scores, best, 1) > self.least_score)
        class_id = best[box, rank]
        return Candidates(found.xyxy[box], class_id, scores[box, class_id], found.votes)


@stored("refiners rescorer rules", "box head")
@dataclass(frozen=True, eq=False)
class BoxHead(Head):
    """The refiners and the rescorer."""

    refiners: tuple[Refiner, Refiner]
    rescorer: Classifier
    rules: BoxRules

    @classmethod
    def train(
        cls,
        training: TrainingSet,
        peaks: OutOfFold,
        runtime: Runtime,
        random: np.random.Generator,
        *,
        steps: tuple[int, int],
    ) -> tuple["BoxHead", OutOfFold]:
        """`steps` are the least and the most for a refiner. The rescorer takes the least."""
        examples, class_count, rules = training.examples, training.class_count, BoxRules()
        classes = np.concatenate([labels.class_id for labels in training.labels])
        chances = rarity(classes, class_count)
        pixels = sum(np.prod(grid.pixels.shape[:2]) for grid in training.grids)
        edge_steps = int(np.clip(pixels // PIXELS_PER_STEP, *steps))
        coarse, fine = runtime.map(
            lambda job: Refiner.train(examples, chances, job[0], edge_steps, job[1]),
            list(zip(REACHES, random.spawn(2), strict=True)),
            "Learning edges",
        )
        share = MOST_PEAKS / max(sum(len(found.xyxy) for found in peaks.values()), 1)
        rates = JITTERED * steps[0] * chances / chances[classes].sum()
        randoms = random.spawn(len(examples))

        def study(view: int) -> tuple[Candidates, Floats | None, TrainingRows]:
            """The refined peaks; their rows, unless only some were drawn; rows to learn from."""
            (grid, labels), own = examples[view], randoms[view]
            maps = coarse.on(grid, labels.folds), fine.on(grid, labels.folds)
            found = rules.moved(peaks[view], maps)
            truth = labels.xyxy.repeat(own.poisson(rates[labels.class_id]), 0)
            drawn = found.xyxy[own.random(len(found.xyxy)) < share]
            xyxy = np.concatenate([drawn, jitter(truth, JITTER, own)])
            rows = describe(maps[0], xyxy, rules.surround)
            whole = rows[: len(drawn)] if len(drawn) == len(found.xyxy) else None
            return found, whole, TrainingRows.of(xyxy, rows, labels, class_count)

        def judge(view: int) -> Candidates:
            (grid, labels), (found, rows, _) = examples[view], studied[view]
            if rows is None:
                rows = describe(coarse.on(grid, labels.folds), found.xyxy, rules.surround)
            return rules.scored(found, rescorer(rows, labels.folds_of(found.xyxy)))

        studied = dict(zip(peaks, runtime.map(study, peaks, "Refining"), strict=True))
        rescorer = train_rescorer([x for *_, x in studied.values()], steps[0], runtime, random)
        judged = dict(zip(peaks, runtime.map(judge, peaks), strict=True))
        return cls((coarse, fine), rescorer, rules), judged

    def refine(self, result: TileResult, picture: Picture, runtime: Runtime) -> Candidates:
        maps = [refiner.on(result.grid) for refiner in self.refiners]
        found = self.rules.moved(result.candidates, maps)
        rows = describe(maps[0], found.xyxy, self.rules.surround)
        return self.rules.scored(found, self.rescorer(rows))

    def check(self, widths: Widths, class_count: int) -> None:
        for refiner in self.refiners:
            refiner.check(widths.cells)
        self.rescorer.check(row_width(widths.cells, self.rules.surround), 1 + class_count)
