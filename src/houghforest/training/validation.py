"""Comparing a stage's choices by the precision of their out-of-fold detections."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.metrics.precision import curves
from houghforest.tiling.results import Candidates
from houghforest.tiling.suppression import Suppression
from houghforest.training.training_set import TrainingSet

MOST_IMAGES = 200
"""More would take long, and seldom change a choice."""


class Validation(NamedTuple):
    """The tiles of the images that the user labelled, or of some at even steps.

    Attributes:
        views: Their numbers in `training`.
        levels: The level of each.
        counts: `(classes,)` the objects in those images.
    """

    training: TrainingSet
    views: list[int]
    levels: list[int]
    counts: Ints

    @classmethod
    def of(cls, training: TrainingSet) -> "Validation":
        training = training.of_user
        images = sorted({image for image, _ in training.tiles})
        images = images[:: -(-len(images) // MOST_IMAGES)]
        views = [view for view, (image, _) in enumerate(training.tiles) if image in images]
        classes = np.concatenate([training.images.objects[image].class_id for image in images])
        levels = [training.tiles[view][1].level for view in views]
        return cls(training, views, levels, np.bincount(classes, minlength=training.class_count))

    def precisions(self, found: Iterable[Candidates]) -> Floats:
        """For each class, from the candidates in each of `views`.

        It is the mean of AP50 and AP, since with few objects AP50 alone moves in large steps.
        """
        matches = self.training.matches(dict(zip(self.views, found, strict=True)), Suppression())
        merits = {name: (x.ap50 + x.ap) / 2 for name, x in curves(list(matches.values())).items()}
        return np.array([merits.get(name, 0.0) for name in self.training.images.classes])

    def mean(self, precisions: Floats) -> float:
        """Over the classes that have objects here."""
        return float(precisions.sum() / max(np.count_nonzero(self.counts), 1))
