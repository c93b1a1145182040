"""What each stage adds, beside a linear head: `python -m benchmarks.stages`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common
from houghforest.features.learned import Engine
from houghforest.features.views import Grid
from houghforest.models.fitting import look_at
from houghforest.models.recipe import Recipe
from houghforest.models.trained import Settings
from houghforest.runtime import Workers, one_thread_each
from houghforest.voting.candidates import Ballot, Candidates
from houghforest.voting.examples import NO_FOLD, Cells
from houghforest.voting.polish import refined
from houghforest.voting.rescorer import MIDDLE
from houghforest.voting.sampling import lattice
from houghforest.voting.voter import maxima_of

SAMPLES, RIDGE = 30_000, 0.01
COLUMNS = "linear head", "forest", "+ first refiner", "+ second refiner", "+ rescorer"


def linear_head(dataset: hf.Dataset) -> tuple[object, Callable[[Grid], Candidates]]:
    """The features, and maxima among the votes of a logistic and a ridge regression on them."""
    from sklearn.linear_model import LogisticRegression, Ridge

    recipe = Recipe(Settings("full", "dinov2", "balanced", 0)).suiting(dataset)
    random = np.random.default_rng(0)
    material, features, grids = look_at(dataset, recipe, Engine(), Workers(), random)
    cells = Cells.of(material.examples(grids), len(material.class_ids))
    (drawn,) = replace(cells, folds=np.full_like(cells.folds, NO_FOLD)).draw(SAMPLES, [random])
    rows = np.concatenate([grid.features.reshape(grid.valid.size, -1) for grid in grids])[drawn]
    classes, vectors = cells.classes[drawn], cells.vectors[drawn]
    naming = LogisticRegression(C=RIDGE, max_iter=200).fit(rows, classes, 1 + (classes == 0))
    placing = Ridge(1 / RIDGE).fit(rows[classes > 0], vectors[classes > 0])

    def vote(grid: Grid) -> Candidates:
        own = grid.features.reshape(grid.valid.size, -1)
        return maxima_of(grid, Ballot(naming.predict_proba(own), placing.predict(own)))

    return features, vote


def named_by_votes(grid: Grid, found: Candidates) -> Candidates:
    """Without the rescorer, a box takes the class that the cells in its middle vote for."""
    shares = found.ballot.shares.astype(np.float32).reshape(*grid.valid.shape, -1)
    middle = lattice(shares, found.xyxy, MIDDLE)[:, 1:]
    return found._replace(class_id=middle.argmax(1), score=found.score * middle.max(1))


class Unscored:
    """A finder that stops after some refiners."""

    def __init__(self, voter: Callable[[Grid], Candidates], refiners: Sequence = ()) -> None:
        self.voter, self.refiners = voter, refiners

    def check(self, width: int, class_count: int) -> None:
        """Nothing of it comes from a file."""

    def __call__(self, grid: Grid) -> Candidates:
        inspections = [refiner.on(grid) for refiner in self.refiners]
        return named_by_votes(grid, refined(self.voter(grid), inspections))


def row(name: str) -> list[str]:
    train, test = (common.read_split(name, split) for split in ("train", "test"))
    whole = hf.Detector().fit(train[: common.FEW]).trained
    with one_thread_each():
        features, vote = linear_head(train[: common.FEW])
    stop = partial(Unscored, whole.finder.voter)
    models = [
        replace(whole, features=features, finder=Unscored(vote)),
        *(replace(whole, finder=stop(whole.finder.polish.refiners[:n])) for n in range(3)),
        whole,
    ]
    scores = (hf.evaluate(hf.Detector.of(model), test[: common.TESTED]) for model in models)
    return [name, *(f"{100 * score.ap50:.1f} / {100 * score.ap:.1f}" for score in scores)]


def main(*, sets: common.Names = common.FEW_SHOT_SETS) -> None:
    """Print AP50 / AP in percent after each stage."""
    with common.remembering():
        common.print_table(["set", *COLUMNS], map(row, sets))


if __name__ == "__main__":
    cyclopts.run(main)
