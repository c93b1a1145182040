"""From scores to probabilities, and the confidence at which a class is counted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from houghforest.data.arrays import Floats, Ints, expect
from houghforest.metrics.matching import Matches

THRESHOLD_RANGE = 0.12, 0.7
ENSEMBLE_RELIEF = 0.9
"""Out of fold one member speaks, and raises more false alarms than the mean of all will."""

POOLED_OBJECTS = 20
"""A class with this many objects has a threshold halfway between its own and the common one."""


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
    def learn(cls, matches: Sequence[Matches], class_count: int) -> "Calibration":
        """From out-of-fold detections whose confidences are still raw scores."""
        scores = np.concatenate([m.found.confidence[m.judged] for m in matches])
        classes = np.concatenate([m.found.class_id[m.judged] for m in matches])
        hits = np.concatenate([m.hit[m.judged] for m in matches])
        labelled = np.concatenate([m.sample.objects.class_id[m.wanted] for m in matches])
        counts = np.bincount(labelled, minlength=class_count)

        unit = float(np.median(scores[hits]) if hits.any() else scores.max(initial=1e-3))
        slopes, shifts = _fit(_terms(scores / unit), classes, hits, class_count)
        confidence = cls(unit, slopes, shifts, np.zeros(class_count))(scores, classes)
        own = [_break_even(confidence[classes == i], count) for i, count in enumerate(counts)]
        trust = counts / (counts + POOLED_OBJECTS)
        thresholds = trust * own + (1 - trust) * _break_even(confidence, counts.sum())
        return cls(unit, slopes, shifts, (ENSEMBLE_RELIEF * thresholds).round(3))

    def __call__(self, scores: Floats, classes: Ints) -> Floats:
        """The chance that each detection is right."""
        return _sigmoid(_terms(scores / self.unit) @ self.slopes + self.shifts[classes])


def _terms(scores: Floats) -> Floats:
    return np.stack([np.log(scores + 1e-12), 2 * (np.sqrt(scores) - 1)], axis=1)


def _sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def _fit(terms: Floats, classes: Ints, hits: Floats, class_count: int) -> tuple[Floats, Floats]:
    """Penalised logistic regression. With few detections it stays near a sensible prior."""
    from scipy.optimize import minimize

    # Two slopes, the common shift, and each class's departure from it.
    prior = np.concatenate([[1, 1, 2], np.zeros(class_count)])
    stiffness = np.concatenate([[0.5, 0.5, 0.5], np.full(class_count, 2.0)])

    def loss(values: Floats) -> tuple[float, Floats]:
        logits = terms @ values[:2] + values[2] + values[3:][classes]
        error, pull = _sigmoid(logits) - hits, stiffness * (values - prior)
        total = (np.logaddexp(0, logits) - hits * logits).sum() + pull @ (values - prior) / 2
        slope = [error @ terms, [error.sum()], np.bincount(classes, error, class_count)]
        return total, np.concatenate(slope) + pull

    bounds = [(0.05, None)] * 2 + [(None, None)] * (1 + class_count)
    values = minimize(loss, prior, jac=True, bounds=bounds).x
    return values[:2], values[2] + values[3:]


def _break_even(confidence: Floats, count: int) -> float:
    """The threshold that `count` detections pass."""
    ranked = np.concatenate([[1], np.sort(confidence)[::-1], np.zeros(count + 1)])
    return float(np.clip(ranked[count : count + 2].mean(), *THRESHOLD_RANGE))
