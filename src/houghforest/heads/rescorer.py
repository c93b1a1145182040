"""Naming the class of a refined box, and judging how well it fits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.heads.classifier import Classifier
from houghforest.heads.refiner import EDGE_FEATURES, EdgeMaps
from houghforest.heads.strips import lattice
from houghforest.metrics.overlap import best_overlap
from houghforest.runtime import Workers
from houghforest.training.labels import ViewLabels, rarity

CENTRE, MIDDLE = np.zeros(1), np.linspace(-0.3, 0.3, 3)
FIT_RANGE = 0.3, 0.85
"""The target rises from 0 to 1 over this range of IoU, so tight boxes rank first."""

HIT, OBJECT_SHARE = 0.4, 0.35
"""Boxes with at least that target make this share of a batch."""


def row_width(width: int, surround: float) -> int:
    """The length of what `describe` gives, for features of this width."""
    return (3 if surround else 2) * width + 2 + EDGE_FEATURES


def describe(maps: EdgeMaps, xyxy: Floats, surround: float) -> Floats:
    """A row for each box: the features at its centre, over it and around; its size; its edges."""
    features = maps.grid.features
    appearance = [2 * lattice(features, xyxy, offsets) for offsets in (CENTRE, MIDDLE)]
    if surround:
        with_centre = lattice(features, xyxy, np.linspace(-surround, surround, 3))
        appearance.append(3 * with_centre - appearance[0] / 6)
    size = 2 * np.log(boxes.sides(xyxy), dtype=np.float32)
    return np.hstack([*appearance, size, maps.edge_features(xyxy)])


class TrainingRows(NamedTuple):
    """Rows to learn from, with their `(n, 1 + classes)` targets and their folds."""

    rows: Floats
    targets: Floats
    folds: Ints

    @classmethod
    def of(cls, xyxy: Floats, rows: Floats, labels: ViewLabels, class_count: int) -> "TrainingRows":
        """From those boxes that the labels have a say on."""
        overlap, nearest = best_overlap(xyxy, labels.xyxy)
        fit, on_object = np.interp(overlap, FIT_RANGE, (0, 1)), np.flatnonzero(nearest >= 0)
        targets = np.zeros((len(xyxy), 1 + class_count), np.float32)
        targets[on_object, 1 + labels.class_id[nearest[on_object]]] = fit[on_object]
        targets[:, 0] = 1 - fit
        judged = (labels.ignored(xyxy) <= 0.5) | (fit > 0.35)
        return cls(rows[judged], targets[judged], labels.folds_of(xyxy[judged]))


def train_rescorer(
    parts: Sequence[TrainingRows], steps: int, workers: Workers, random: np.random.Generator
) -> Classifier:
    rows, targets, folds = map(np.concatenate, zip(*parts, strict=True))
    hit, classes = targets[:, 0] < 1 - HIT, targets[:, 1:].argmax(1)
    by_class = hit * rarity(classes[hit], targets.shape[1])[classes]
    weights = OBJECT_SHARE * by_class / max(by_class.sum(), 1e-9)
    weights += (1 - OBJECT_SHARE) * ~hit / max((~hit).sum(), 1)
    return Classifier.train(rows, targets, weights, folds, steps, workers, random)
