"""The methods of Srikantha and Gall: independent votes, grouped votes, and their fusion."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data.arrays import Floats, expect
from houghforest.features.views import Grid
from houghforest.runtime import Workers
from houghforest.voting.candidates import Ballot, Candidates
from houghforest.voting.examples import Example
from houghforest.voting.fusion import Peaks, choose_weights, fuse
from houghforest.voting.grouped import Grouped, Grouping
from houghforest.voting.independent import Course, Independent, Patches, Poll, Tokens
from houghforest.voting.space import Shapes

SCORE_POWER = 0.5
"""A score is this power of a height. Suppression scales scores, so this makes it stricter."""


class Plan(NamedTuple):
    """Which forests to grow.

    Attributes:
        trees: In each forest; a multiple of twelve.
        grouping: `None` for no second forest.
        weight: Of the second forest in the fusion. `None` chooses one for each class.
    """

    questions: Patches | Tokens
    trees: int
    grouping: Grouping | None
    weight: float | None


@dataclass(frozen=True, eq=False)
class Published:
    """Finds candidates at the maxima of a Hough space.

    Attributes:
        weights: `(classes,)` the exponent of the second forest's space; the first has the rest.
    """

    shapes: Shapes
    first: Independent
    second: Grouped | None
    weights: Floats

    def check(self, width: int, class_count: int) -> None:
        """Raise `ValueError` unless it was made for these features and classes."""
        self.shapes.check(class_count)
        self.first.check(width, self.shapes, class_count)
        if self.second:
            self.second.check(self.first.forest, self.shapes, class_count)
        expect(self.weights, np.float64, class_count)
        if not 0 <= self.weights.min() <= self.weights.max() <= bool(self.second):
            raise ValueError("a fusion weight is out of range")

    @classmethod
    def train(
        cls,
        examples: Sequence[Example],
        class_count: int,
        plan: Plan,
        workers: Workers,
        random: np.random.Generator,
    ) -> tuple["Published", list[Candidates]]:
        """The finder, and its out-of-fold candidates for each example."""
        course = Course.of(examples, class_count, workers)
        first, polls = Independent.train(course, plan.questions, plan.trees, random)
        second = None
        if plan.grouping:
            second = Grouped.train(course, first, polls, plan.grouping, random)
        finder = cls(course.shapes, first, second, np.full(class_count, float(plan.weight or 0)))
        if plan.weight is None:
            finder = finder.fitted(course, polls)
        return finder, workers.map(finder.candidates, polls, "Voting")

    def fitted(self, course: Course, polls: Sequence[Poll]) -> "Published":
        """With the weights that do best on out-of-fold polls."""
        found = course.workers.map(self.peaks, polls, "Weighing the forests")
        labels = [example.labels for example in course.examples]
        return replace(self, weights=choose_weights(found, labels, len(self.weights)))

    def __call__(self, grid: Grid) -> Candidates:
        return self.candidates(self.first.poll(grid))

    def candidates(self, poll: Poll) -> Candidates:
        return self.maxima(self._layers(poll), poll.ballot)

    def maxima(self, layers: Iterable[Floats], ballot: Ballot) -> Candidates:
        found = []
        for layer, heights in enumerate(layers):
            xyxy, class_id, places = self.shapes.peaks(layer, heights)
            found.append((xyxy, class_id, heights[places].astype(float) ** SCORE_POWER))
        xyxy, class_id, score = map(np.concatenate, zip(*found, strict=True))
        return Candidates(xyxy, class_id, score, ballot)

    def independent_layers(self, poll: Poll) -> Iterator[Floats]:
        return self.first.codebook.cast(poll.voters(), self.shapes, poll.grid.size)

    def grouped_layers(self, poll: Poll) -> Iterator[Floats]:
        assert self.second
        return self.second.codebook.cast(self.second.voters(poll), self.shapes, poll.grid.size)

    def peaks(self, poll: Poll) -> Peaks:
        """The maxima of an even fusion, which are near those of any other."""
        found, both = [], zip(self.independent_layers(poll), self.grouped_layers(poll), strict=True)
        for layer, (one, two) in enumerate(both):
            xyxy, class_id, places = self.shapes.peaks(layer, np.sqrt(one * two))
            found.append((xyxy, class_id, one[places], two[places]))
        return Peaks(*map(np.concatenate, zip(*found, strict=True)))

    def space(self, grid: Grid) -> Floats:
        """`(classes, rows, columns)` at some bins a cell: the greatest height over all shapes."""
        layers = [self.shapes.by_class(x) for x in self._layers(self.first.poll(grid))]
        size = layers[0].shape[:0:-1]
        return np.max([[cv2.resize(plane, size) for plane in layer] for layer in layers], axis=0)

    def _layers(self, poll: Poll) -> Iterator[Floats]:
        if self.weights.max() == 0:
            return self.independent_layers(poll)
        if self.weights.min() == 1:
            return self.grouped_layers(poll)
        weights = self.weights[self.shapes.class_id, None, None]
        both = zip(self.independent_layers(poll), self.grouped_layers(poll), strict=True)
        return (fuse(one, two, weights) for one, two in both)
