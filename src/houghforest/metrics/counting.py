"""How far the counts and the confidences can be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections
from houghforest.data.arrays import Bools, Ints
from houghforest.metrics.matching import COCO_OVERLAPS, Matches, match
from houghforest.metrics.precision import class_names

CONFIDENCE_BINS = np.arange(1, 11) / 10
"""Bin edges. The many detections below the first are right to be doubted, and would flatter."""


@dataclass(frozen=True, eq=False)
class Counts:
    """Objects labelled, detections made and detections that are right, each `(images, classes)`."""

    classes: tuple[str, ...]
    labelled: Ints
    found: Ints
    hits: Ints

    def of(self, name: str) -> "Counts":
        """One class alone."""
        column = [self.classes.index(name)]
        return Counts(
            (name,), self.labelled[:, column], self.found[:, column], self.hits[:, column]
        )

    @property
    def miscounts(self) -> Ints:
        """For each image. Too many of one class do not make up for too few of another."""
        return np.abs(self.found - self.labelled).sum(1)

    @property
    def error(self) -> float:
        """The summed miscount over the summed true count."""
        return float(self.miscounts.sum() / max(self.labelled.sum(), 1))

    @property
    def median_error(self) -> float:
        """The median over images of the miscount over the true count (at least 1)."""
        return float(np.median(self.miscounts / np.maximum(self.labelled.sum(1), 1)))

    @property
    def bias(self) -> float:
        """The signed error of the grand total, as a share of the true total."""
        return float((self.found.sum() - self.labelled.sum()) / max(self.labelled.sum(), 1))

    @property
    def precision(self) -> float:
        return float(self.hits.sum() / max(self.found.sum(), 1))

    @property
    def recall(self) -> float:
        return float(self.hits.sum() / max(self.labelled.sum(), 1))

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return float(2 * self.hits.sum() / max(self.found.sum() + self.labelled.sum(), 1))


def count(matches: Sequence[Matches], thresholds: Mapping[str, float] | None = None) -> Counts:
    """Count the detections that reach their class's threshold, or all of them.

    Crowds and ignore regions are left out on both sides.
    """
    classes = tuple(class_names(matches))
    table = np.zeros((3, len(matches), len(classes)), int)
    for image, m in enumerate(matches):
        passed = passes(m.found, thresholds)
        sides = m.sample.objects[m.wanted], m.found[passed & m.judged], m.found[passed & m.hit]
        for plane, side in zip(table, sides, strict=True):
            counts = side.counts
            plane[image] = [counts.get(name, 0) for name in classes]
    return Counts(classes, *table)


def passes(found: Detections, thresholds: Mapping[str, float] | None) -> Bools:
    """Which detections reach the threshold of their class."""
    least = np.array([thresholds[name] if thresholds else 0 for name in found.classes])
    return found.confidence >= least[found.class_id]


def confusion(matches: Sequence[Matches], thresholds: Mapping[str, float] | None = None) -> Ints:
    """How often each labelled class (row) was found as each class (column).

    The diagonal holds the hits of `count`. A miss and a false alarm on one object are a mix-up of
    classes. The other misses are in a last column, and the other false alarms in a last row.
    """
    numbers = {name: i for i, name in enumerate(class_names(matches))}
    table = np.zeros((len(numbers) + 1,) * 2, int)

    def numbered(objects: Detections) -> Ints:
        # A closing -1 is what the index of "no object" picks.
        return np.array([*(numbers[name] for name in objects.class_name), -1])

    for m in matches:
        passed = passes(m.found, thresholds)
        hits, false = numbered(m.found[passed & m.hit])[:-1], m.found[passed & m.judged & ~m.hit]
        missed = m.sample.objects[m.wanted & ~np.append(passed, False)[m.finder]]
        rest = replace(m.sample, objects=missed, crowd=np.zeros(len(missed), bool))
        mixed, true = (
            match(false, rest, overlaps=COCO_OVERLAPS[:1], any_class=True),
            numbered(missed),
        )
        np.add.at(table, (hits, hits), 1)
        np.add.at(table, (true[mixed.partner[0]], numbered(false)[:-1]), 1)
        np.add.at(table[:, -1], true[:-1][mixed.finder < 0], 1)
    return table


class Bin(NamedTuple):
    """Detections of similar confidence: its mean, the share that is right, and their number."""

    confidence: float
    correct: float
    detections: int


def reliability(matches: Sequence[Matches]) -> list[Bin]:
    """What was promised beside what came true, for each tenth of confidence that occurs."""
    confidence = np.concatenate([m.found.confidence[m.judged] for m in matches])
    hit = np.concatenate([m.hit[m.judged] for m in matches])
    place = np.digitize(confidence, CONFIDENCE_BINS[:-1])
    members = (place == number for number in np.unique(place[place > 0]))
    return [Bin(float(confidence[i].mean()), float(hit[i].mean()), int(i.sum())) for i in members]


def calibration_error(bins: Sequence[Bin]) -> float:
    """The mean gap between confidence and the share that is right, weighted by detections."""
    gaps = sum(abs(b.confidence - b.correct) * b.detections for b in bins)
    return gaps / max(sum(b.detections for b in bins), 1)
