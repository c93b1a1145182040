"""From scores to probabilities, and the confidence at which a class is counted."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from houghforest.data import Detections
from houghforest.data.arrays import Bools, Floats, Ints, expect
from houghforest.metrics.matching import Matches
from houghforest.storage.schema import stored
from houghforest.training.logistic import fit_logistic, sigmoid

THRESHOLD_RANGE = 0.12, 0.7
ENSEMBLE_RELIEF = 0.9
"""Out of fold one member speaks, and raises more false alarms than the mean of all will."""

POOLED_OBJECTS = 20
"""A class with this many objects has a threshold halfway between its own and the common one."""


@stored("unit slopes shifts thresholds", "logistic calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """A logistic curve in a score's logarithm and root, shifted for each class.

    Attributes:
        unit: Scores are divided by this, the score of a typical true detection.
        slopes: `(2,)`, positive, so that the order within a class never changes.
        shifts: `(classes,)`.
        thresholds: `(classes,)`, set so that as many objects are found as there are.
    """

    unit: float
    slopes: Floats
    shifts: Floats
    thresholds: Floats

    def __post_init__(self) -> None:
        expect(self.slopes, np.float64, 2)
        expect(self.shifts, np.float64, None)
        expect(self.thresholds, np.float64, len(self.shifts))
        if not self.unit > 0:
            raise ValueError("the calibration's unit is not positive")

    @classmethod
    def learn(cls, matches: Collection[Matches], class_count: int) -> "Calibration":
        """From out-of-fold detections whose confidences are still raw scores."""
        rows = [np.c_[m.found.confidence, m.found.class_id, m.hit][m.judged] for m in matches]
        scores, classes, hits = np.concatenate([np.zeros((0, 3)), *rows]).T
        classes, hits, counts = classes.astype(int), hits > 0, np.zeros(class_count, int)
        for m in matches:
            counts += np.bincount(m.sample.objects.class_id[m.wanted], minlength=class_count)

        unit = float(np.median(scores[hits]) if hits.any() else scores.max(initial=0) or 1)
        slopes, shifts = _fit(_terms(scores / unit), classes, hits, class_count)
        confidence = cls(unit, slopes, shifts, np.zeros(class_count))(scores, classes)
        own = [_break_even(confidence[classes == i], count) for i, count in enumerate(counts)]
        trust = counts / (counts + POOLED_OBJECTS)
        thresholds = trust * own + (1 - trust) * _break_even(confidence, counts.sum())
        return cls(unit, slopes, shifts, (ENSEMBLE_RELIEF * thresholds).round(3))

    def applied(self, found: Detections) -> Detections:
        """The detections, with the chance that each is right in place of its score."""
        return replace(found, confidence=self(found.confidence, found.class_id))

    def __call__(self, scores: Floats, classes: Ints) -> Floats:
        return sigmoid(_terms(scores / self.unit) @ self.slopes + self.shifts[classes])


def _terms(scores: Floats) -> Floats:
    return np.stack([np.log(scores + 1e-12), 2 * (np.sqrt(scores) - 1)], axis=1)


def _fit(terms: Floats, classes: Ints, hits: Bools, class_count: int) -> tuple[Floats, Floats]:
    """Two slopes, and for each class the common shift plus its own departure from it."""
    from scipy import sparse

    members = sparse.eye_array(class_count, format="csr")[classes]
    table = sparse.hstack([sparse.csr_array(np.c_[terms, np.ones(len(hits))]), members], "csr")
    prior, stiffness, least = (
        np.r_[common, np.full(class_count, own)]
        for common, own in [([1, 1, 2], 0), ([0.5] * 3, 2), ([0.05, 0.05, -np.inf], -np.inf)]
    )
    weights = fit_logistic(table, hits, prior, stiffness, least)
    return weights[:2], weights[2] + weights[3:]


def _break_even(confidence: Floats, count: int) -> float:
    """The threshold that `count` detections pass."""
    ranked = np.concatenate([[1], np.sort(confidence)[::-1], np.zeros(count + 1)])
    return float(np.clip(ranked[count : count + 2].mean(), *THRESHOLD_RANGE))
