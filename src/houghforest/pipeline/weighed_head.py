"""The box head on classic channels, used only as far as it pays out of fold.

One cell's channels say less about an object than all the votes for it, so the rescorer corrects
the votes' score and does not replace it, and the class stays that of the votes.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.heads.box_head import BoxHead
from houghforest.heads.rescorer import describe
from houghforest.runtime import Runtime
from houghforest.stages import Head, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.results import Candidates, TileResult
from houghforest.tiling.views import Grid, Picture
from houghforest.training.labels import ViewLabels
from houghforest.training.training_set import OutOfFold, TrainingSet
from houghforest.training.validation import Validation

POWERS = 0.0, 0.05, 0.1, 0.2, 0.4, 0.8
MOVING_COST, POWER_COST = 0.01, 0.03
"""The precision that moving the edges, and a power of 1, must gain to be chosen."""


@stored("head moves power", "weighed box head")
@dataclass(frozen=True, eq=False)
class WeighedHead(Head):
    """With no moves and a power of 0, it leaves the candidates as they are.

    Attributes:
        moves: Whether the edges are refined.
        power: A score is multiplied by this power of the rescorer's chance for its class.
    """

    head: BoxHead
    moves: bool
    power: float

    @classmethod
    def train(
        cls,
        training: TrainingSet,
        peaks: OutOfFold,
        runtime: Runtime,
        random: np.random.Generator,
        *,
        steps: tuple[int, int],
    ) -> tuple["WeighedHead", OutOfFold]:
        """The out-of-fold output is that of the tiles alone, as no head follows this one."""
        head = BoxHead.train(training, peaks, runtime, random, steps=steps)[0]
        held = Validation.of(training)

        def judged(view: int, moves: bool) -> tuple[Candidates, Floats]:
            return _judged(head, moves, peaks[view], *training.examples[view])

        both = runtime.map(lambda view: (judged(view, False), judged(view, True)), held.views)

        def merit(choice: tuple[bool, float]) -> float:
            moves, power = choice
            precisions = held.precisions(_weighed(*pair[moves], power) for pair in both)
            return held.mean(precisions) - MOVING_COST * moves - POWER_COST * power

        moves, power = max(product((False, True), POWERS), key=merit)
        known = dict(zip(held.views, (pair[moves] for pair in both), strict=True))
        found = runtime.map(
            lambda view: _weighed(*(known.get(view) or judged(view, moves)), power),
            range(len(training.tiles)),
        )
        return cls(head, moves, power), dict(enumerate(found))

    def refine(self, result: TileResult, picture: Picture, runtime: Runtime) -> Candidates:
        return _weighed(*_judged(self.head, self.moves, result.candidates, result.grid), self.power)

    def check(self, widths: Widths, class_count: int) -> None:
        self.head.check(widths, class_count)
        if not 0 <= self.power <= 10:
            raise ValueError("the rescorer's power is out of range")


def _judged(
    head: BoxHead, moves: bool, peaks: Candidates, grid: Grid, labels: ViewLabels | None = None
) -> tuple[Candidates, Floats]:
    """The boxes, and the chance of each one's class. With `labels` it works out of fold."""
    maps = [refiner.on(grid, labels.folds if labels else None) for refiner in head.refiners]
    found = head.rules.moved(peaks, maps) if moves else peaks
    folds = labels.folds_of(found.xyxy) if labels else None
    chances = head.rescorer(describe(maps[0], found.xyxy, head.rules.surround), folds)
    return found, chances[np.arange(len(chances)), 1 + found.class_id]


def _weighed(found: Candidates, chances: Floats, power: float) -> Candidates:
    return found._replace(score=found.score * chances**power)
