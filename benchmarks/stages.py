"""What each stage adds, beside a linear head: `python -m benchmarks.stages`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common
from houghforest.heads.box_head import BoxRules
from houghforest.heads.refiner import Refiner
from houghforest.heads.rescorer import MIDDLE
from houghforest.heads.strips import lattice
from houghforest.pipeline.fit import extract_features
from houghforest.runtime import Runtime, one_thread_each
from houghforest.settings import Settings
from houghforest.stages import Head, Proposer
from houghforest.tiling.results import Candidates, TileResult, Votes
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid
from houghforest.training.folds import NO_FOLD
from houghforest.training.training_set import TrainingSet
from houghforest.voting.cells import Cells
from houghforest.voting.peaks import PeakSearch

SAMPLES, RIDGE = 30_000, 0.01
COLUMNS = (
    "linear head",
    "forest",
    "+ first refiner",
    "+ second refiner",
    "+ rescorer",
    "+ zooms",
    "+ regions",
)


class LinearVotes(Proposer):
    """Peaks among the votes of a logistic and a ridge regression."""

    def __init__(self, training: TrainingSet) -> None:
        from sklearn.linear_model import LogisticRegression, Ridge

        cells = Cells.of(training.examples, training.class_count)
        unfolded = replace(cells, folds=np.full_like(cells.folds, NO_FOLD))
        (drawn,) = unfolded.draw(SAMPLES, [np.random.default_rng(0)])
        rows = np.concatenate([np.concatenate(grid.features) for grid in training.grids])[drawn]
        classes, vectors = cells.classes[drawn], cells.vectors[drawn]
        self.naming = LogisticRegression(C=RIDGE, max_iter=200).fit(
            rows, classes, 1 + (classes == 0)
        )
        self.placing = Ridge(1 / RIDGE).fit(rows[classes > 0], vectors[classes > 0])

    def propose(self, tile: Tile, grid: Grid) -> Candidates:
        rows = np.concatenate(grid.features)
        votes = Votes(self.naming.predict_proba(rows), self.placing.predict(rows))
        return PeakSearch()(votes, grid.size)


@dataclass
class Unscored(Head):
    """Stops after some refiners. A box takes the class that the cells in its middle vote for."""

    refiners: Sequence[Refiner] = ()

    def refine(self, result: TileResult, *_: object) -> Candidates:
        found = BoxRules().moved(result.candidates, [x.on(result.grid) for x in self.refiners])
        shares = result.votes.shares.astype(np.float32).reshape(*result.grid.valid.shape, -1)
        middle = lattice(shares, found.xyxy, MIDDLE)[:, 1:]
        return found._replace(class_id=middle.argmax(1), score=found.score * middle.max(1))


def row(name: str) -> list[str]:
    train, test = common.read_split(name, "train")[: common.FEW], common.read_split(name, "test")
    full, settings = hf.Detector().fit(train).model, Settings()
    whole = replace(full, zooms=None, regions=None)
    with one_thread_each():
        _, features, training = extract_features(
            train, settings, Runtime(), np.random.default_rng(0)
        )
    models = [
        replace(
            whole,
            features=features,
            proposer=LinearVotes(training),
            heads=(Unscored(),),
            outliner=None,
            familiarity=None,
        ),
        *(replace(whole, heads=(Unscored(whole.heads[0].refiners[:n]),)) for n in range(3)),
        whole,
        replace(full, regions=None),
        full,
    ]
    scores = (hf.evaluate(hf.Detector.of(model), test[: common.TESTED]) for model in models)
    return [name, *(f"{100 * score.ap50:.1f} / {100 * score.ap:.1f}" for score in scores)]


def main(*, sets: common.Names = common.FEW_SHOT_SETS) -> None:
    """Print AP50 / AP in percent after each stage."""
    with common.remembering():
        common.print_table(["set", *COLUMNS], map(row, sets))


if __name__ == "__main__":
    cyclopts.run(main)
