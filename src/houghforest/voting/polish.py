"""From a voter's maxima to detections: move the edges, then judge each box and name its class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.features.views import Grid
from houghforest.runtime import Workers
from houghforest.voting.candidates import Candidates
from houghforest.voting.examples import Example, class_weights, jitter
from houghforest.voting.maxima import SAME, distinct
from houghforest.voting.network import Network
from houghforest.voting.refiner import Inspection, Refiner
from houghforest.voting.rescorer import Lesson, describe, rescored, row_width, train_rescorer

REACHES = 0.5, 0.28
"""Of the two refiners, which work in turn. The rescorer uses the first one's impressions."""

CONVERGED = 0.85
"""Refined boxes that overlap this much are judged once."""

MOST_MAXIMA = 40_000
JITTERED, JITTER = 14, 0.15
"""Beside the maxima, the rescorer learns from this many true boxes a step, misplaced this much."""


class Steps(NamedTuple):
    """How long to train each refiner, and the rescorer."""

    refiner: int
    rescorer: int


@dataclass(frozen=True, eq=False)
class Polish:
    """The refiners and the rescorer."""

    refiners: tuple[Refiner, Refiner]
    rescorer: Network

    def check(self, width: int, class_count: int) -> None:
        for refiner in self.refiners:
            refiner.check(width)
        self.rescorer.check(row_width(width), 1 + class_count)

    @classmethod
    def train(
        cls,
        examples: Sequence[Example],
        maxima: Sequence[Candidates],
        class_count: int,
        steps: Steps,
        workers: Workers,
        random: np.random.Generator,
    ) -> tuple["Polish", list[Candidates]]:
        """From each example's out-of-fold maxima; also gives its out-of-fold candidates."""
        rarity = class_weights(examples, class_count)
        coarse, fine = workers.map(
            lambda job: Refiner.train(examples, rarity, job[0], steps.refiner, job[1]),
            list(zip(REACHES, random.spawn(2), strict=True)),
            "Learning edges",
        )
        share = MOST_MAXIMA / max(sum(len(found.xyxy) for found in maxima), 1)
        rate = JITTERED * steps.rescorer / sum(rarity[x.labels.class_id].sum() for x in examples)
        randoms = random.spawn(len(examples))

        def study(index: int) -> tuple[Candidates, Floats | None, Lesson]:
            """The refined maxima; their rows, unless only some were drawn; and the lesson."""
            (grid, labels), own = examples[index], randoms[index]
            inspections = coarse.on(grid, labels.folds), fine.on(grid, labels.folds)
            found = refined(maxima[index], inspections)
            truth = labels.xyxy.repeat(own.poisson(rate * rarity[labels.class_id]), 0)
            drawn = found.xyxy[own.random(len(found.xyxy)) < share]
            xyxy = np.concatenate([drawn, jitter(truth, JITTER, own)])
            rows = describe(inspections[0], xyxy)
            whole = rows[: len(drawn)] if len(drawn) == len(found.xyxy) else None
            return found, whole, Lesson.of(xyxy, rows, labels, class_count)

        def judge(index: int) -> Candidates:
            (grid, labels), (found, rows, _) = examples[index], studied[index]
            rows = describe(coarse.on(grid, labels.folds), found.xyxy) if rows is None else rows
            return rescored(found, rescorer(rows, labels.folds_of(found.xyxy)))

        studied = workers.map(study, range(len(examples)), "Refining")
        lessons = [lesson for *_, lesson in studied]
        rescorer = train_rescorer(lessons, steps.rescorer, workers, random)
        return cls((coarse, fine), rescorer), workers.map(judge, range(len(examples)))

    def __call__(self, grid: Grid, maxima: Candidates) -> Candidates:
        inspections = [refiner.on(grid) for refiner in self.refiners]
        found = refined(maxima, inspections)
        return rescored(found, self.rescorer(describe(inspections[0], found.xyxy)))


def refined(maxima: Candidates, inspections: Sequence[Inspection]) -> Candidates:
    """The distinct maxima, with their edges moved by each refiner in turn."""
    found = maxima.only(distinct(maxima.xyxy, maxima.score, SAME))
    for inspection in inspections:
        xyxy = inspection.moved(found.xyxy)
        found = found._replace(xyxy=xyxy).only(distinct(xyxy, found.score, CONVERGED))
    return found
