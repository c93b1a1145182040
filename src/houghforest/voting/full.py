"""The default method: vote, refine, rescore."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from houghforest.features.views import Grid
from houghforest.runtime import Workers
from houghforest.voting.examples import Example
from houghforest.voting.parts import learn_parts
from houghforest.voting.polish import Candidates, Polish
from houghforest.voting.voter import Voter


@dataclass(frozen=True, eq=False)
class Full:
    """Finds candidates in a grid of learned features."""

    voter: Voter
    polish: Polish

    def check(self, width: int, class_count: int) -> None:
        """Raise `ValueError` unless it was made for these features and classes."""
        self.voter.check(width, class_count)
        self.polish.check(width, class_count)

    @classmethod
    def train(
        cls,
        examples: Sequence[Example],
        class_count: int,
        trees: int,
        steps: int,
        workers: Workers,
        random: np.random.Generator,
    ) -> tuple["Full", list[Candidates]]:
        """The finder, and its out-of-fold candidates for each example."""
        parts = learn_parts(examples)
        voter, found = Voter.train(examples, parts, class_count, trees, workers, random)
        polish, candidates = Polish.train(
            examples, found, parts, class_count, workers, random, steps
        )
        return cls(voter, polish), candidates

    def __call__(self, grid: Grid) -> Candidates:
        return self.polish(grid, self.voter(grid))
