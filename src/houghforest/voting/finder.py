"""The whole method: vote, refine, rescore."""

from dataclasses import dataclass

from houghforest.features.views import Grid
from houghforest.voting.candidates import Candidates
from houghforest.voting.polish import Polish
from houghforest.voting.published import Published
from houghforest.voting.voter import Voter


@dataclass(frozen=True, eq=False)
class Finder:
    """Finds candidates in a grid. The published methods stop at their voter's maxima."""

    voter: Voter | Published
    polish: Polish | None

    def check(self, width: int, class_count: int) -> None:
        """Raise `ValueError` unless it was made for these features and classes."""
        self.voter.check(width, class_count)
        if self.polish:
            self.polish.check(width, class_count)

    def __call__(self, grid: Grid) -> Candidates:
        maxima = self.voter(grid)
        return self.polish(grid, maxima) if self.polish else maxima
