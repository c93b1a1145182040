"""Families of tests. A test is a weighted sum of a sample's features against a threshold.

A family is a named tuple that holds the samples' features and has the members of `Proposals`.
Its two methods are compiled into the grower and the predictor, so a new family needs no change
to either. A test is row `test` of two tables, integer `terms` and float `weights`, which mean
what the family says they mean.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import types
from numba.extending import overload_method

from houghforest.data.arrays import Floats, Ints
from houghforest.forest.directions import fit_direction
from houghforest.forest.targets import Trial
from houghforest.jit import INLINED, OPTIONS, random_below


class Proposals(Protocol):
    """A family of tests, with the samples that they read."""

    @property
    def widths(self) -> tuple[int, int]:
        """The number of terms and of weights in one test."""

    def propose(self, trial: Trial, random: Ints, terms: Ints, weights: Floats) -> None:
        """Fill every row of `terms` and `weights` with a candidate test."""

    def respond(self, sample: int, terms: Ints, weights: Floats, test: Any) -> float:
        """The value of a test on a sample."""


def _compile_method(name: str, options: dict[str, Any]) -> None:
    how: dict[str, Any] = {"strict": False, "jit_options": options}

    @overload_method(types.BaseNamedTuple, name, **how)
    def _(self: Any, first: Any, second: Any, third: Any, fourth: Any) -> Callable[..., Any] | None:
        return getattr(self.instance_class, name, None)


_compile_method("propose", OPTIONS)
# `respond` is the innermost loop: it is inlined, and may not allocate.
_compile_method("respond", INLINED)


class Coordinates(NamedTuple):
    """Tests on one column of `rows`, `(n, features)`. The one term is the column."""

    rows: Floats

    @property
    def widths(self) -> tuple[int, int]:
        return 1, 0

    def propose(self, trial: Trial, random: Ints, terms: Ints, weights: Floats) -> None:
        for test in range(len(terms)):
            terms[test, 0] = random_below(random, self.rows.shape[1])

    def respond(self, sample: int, terms: Ints, weights: Floats, test: int) -> float:
        return self.rows[np.uint64(sample), np.uint64(terms[test, 0])]


class Directions(NamedTuple):
    """Tests along a direction fitted to the node's targets.

    The weights are kept for every column, zeros included: one dense product is several times
    faster than gathering the columns in use.

    Attributes:
        rows: `(n, features)` float32, with variances near 1.
        share: The chance that a direction may use a column.
        ridge: The penalty on the squared weights.
        steps: Of the iterative solver; stopping early regularises too.
    """

    rows: Floats
    share: float = 0.8
    ridge: float = 1000.0
    steps: int = 5

    @property
    def widths(self) -> tuple[int, int]:
        return 0, self.rows.shape[1]

    def propose(self, trial: Trial, random: Ints, terms: Ints, weights: Floats) -> None:
        for test in range(len(weights)):
            rows, share, ridge, steps = self
            fit_direction(rows, trial, share, ridge, steps, random, weights[test])

    def respond(self, sample: int, terms: Ints, weights: Floats, test: int) -> float:
        total = np.float32(0)
        for column in range(weights.shape[1]):
            total += self.rows[sample, column] * weights[test, column]
        return total  # type: ignore[return-value]
