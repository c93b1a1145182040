"""How far the counts and the confidences can be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections
from houghforest.data.arrays import Bools, Ints
from houghforest.metrics.matching import Matches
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

    `matches` are made with `any_class`. A last row holds false alarms, and a last column misses.
    """
    numbers = {name: i for i, name in enumerate(class_names(matches))}
    table = np.zeros((len(numbers) + 1,) * 2, int)
    for m in matches:
        # A closing -1 is what the indices of "no object" and "no detection" pick.
        true, found = (
            np.append(np.array([numbers[name] for name in side.classes], int)[side.class_id], -1)
            for side in (m.sample.objects, m.found)
        )
        passed = passes(m.found, thresholds)
        counted = np.flatnonzero(passed & m.judged)
        np.add.at(table, (true[m.partner[0, counted]], found[counted]), 1)
        missed = m.wanted & ~np.append(passed, False)[m.finder]
        np.add.at(table, (true[:-1][missed], -1), 1)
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
