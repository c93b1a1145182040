"""Naming the class of a refined box, and judging how well it fits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.runtime import Workers
from houghforest.voting.candidates import Candidates
from houghforest.voting.examples import Labels
from houghforest.voting.network import Network
from houghforest.voting.refiner import IMPRESSION, Inspection
from houghforest.voting.sampling import lattice

CENTRE, MIDDLE = np.zeros(1), np.linspace(-0.3, 0.3, 3)
FIT_RANGE = 0.3, 0.85
"""The target rises from 0 to 1 over this range of IoU, so tight boxes rank first."""

HIT, OBJECT_SHARE, RARITY_POWER = 0.4, 0.35, 0.9
"""Boxes with at least that target make this share of a batch, and rare classes are drawn more."""

SUPPORT_POWER = 0.3
CLASSES_PER_BOX, LEAST_SCORE = 3, 0.002


def row_width(width: int) -> int:
    """The length of what `describe` gives, for features of this width."""
    return 2 * width + 2 + IMPRESSION


def describe(inspection: Inspection, xyxy: Floats) -> Floats:
    """A row for each box: the features at its centre and over its middle, its size, its edges."""
    features = inspection.grid.features
    appearance = (2 * lattice(features, xyxy, offsets) for offsets in (CENTRE, MIDDLE))
    size = 2 * np.log(boxes.sides(xyxy), dtype=np.float32)
    return np.hstack([*appearance, size, inspection.impressions(xyxy)])


class Lesson(NamedTuple):
    """Rows to learn from, with their `(n, 1 + classes)` targets and their folds."""

    rows: Floats
    targets: Floats
    folds: Ints

    @classmethod
    def of(cls, xyxy: Floats, rows: Floats, labels: Labels, class_count: int) -> "Lesson":
        """From those boxes that the labels have a say on."""
        targets, fit = np.zeros((len(xyxy), 1 + class_count), np.float32), np.zeros(len(xyxy))
        if len(labels.xyxy):
            overlap = boxes.iou(xyxy, labels.xyxy)
            fit = np.interp(overlap.max(1), FIT_RANGE, (0, 1))
            targets[np.arange(len(xyxy)), 1 + labels.class_id[overlap.argmax(1)]] = fit
        targets[:, 0] = 1 - fit
        ignored = boxes.intersections(xyxy, labels.ignore).sum(1) > boxes.areas(xyxy) / 2
        judged = ~ignored | (fit > 0.35)
        return cls(rows[judged], targets[judged], labels.folds_of(xyxy[judged]))


def train_rescorer(
    lessons: Sequence[Lesson], steps: int, workers: Workers, random: np.random.Generator
) -> Network:
    rows, targets, folds = map(np.concatenate, zip(*lessons, strict=True))
    hit, classes = targets[:, 0] < 1 - HIT, targets[:, 1:].argmax(1)
    rarity = hit * np.bincount(classes, hit).clip(1)[classes] ** -RARITY_POWER
    weights = OBJECT_SHARE * rarity / max(rarity.sum(), 1e-9)
    weights += (1 - OBJECT_SHARE) * ~hit / max((~hit).sum(), 1)
    return Network.train(rows, targets, weights, folds, steps, workers, random)


def rescored(found: Candidates, chances: Floats) -> Candidates:
    """Each box under its likeliest classes, from the rescorer's chances and the votes' support."""
    scores = chances[:, 1:] * found.score[:, None] ** SUPPORT_POWER
    best = np.argsort(-scores, axis=1)[:, :CLASSES_PER_BOX]
    box, rank = np.nonzero(np.take_along_axis(scores, best, 1) > LEAST_SCORE)
    class_id = best[box, rank]
    return Candidates(found.xyxy[box], class_id, scores[box, class_id], found.ballot)
