"""From regions to scored boxes: where the edges lie, how well the box fits, and its class."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Bools, Floats, Ints, expect
from houghforest.forest import Coordinates, Forest, Growth, Targets, grow
from houghforest.learned_regions.cues import CUES, Regions
from houghforest.learned_regions.edges import EdgeBlend
from houghforest.storage.schema import stored
from houghforest.tiling.results import Candidates
from houghforest.training.logistic import fit_logistic, sigmoid

FIT_RANGE = 0.4, 0.95
"""The target rises from 0 to 1 over this range of IoU, so tight boxes rank first."""

TREES, GROWTH, BAG, MOST_ROWS = 24, Growth(14, 30, 10, 256, 256), 4000, 12_000
STIFFNESS = 80.0
GUESSED = 0.35
"""The guess keeps this say in the fit, since what is learned suits the commonest objects alone."""

PROBE_GAIN, PROBE_RIDGE, PROBE_BALANCE = 5.0, 0.5, 0.8
CLASSES_A_BOX, LEAST_SHARE, LEAST_SCORE = 3, 0.03, 0.002


class LabelledRegions(NamedTuple):
    """Regions, and for each the label that it is most like.

    Attributes:
        worth: How much it teaches about edges. The regions of one object share about 1.
    """

    regions: Regions
    xyxy: Floats
    class_id: Ints
    worth: Floats

    def only(self, rows: Bools) -> "LabelledRegions":
        return LabelledRegions(self.regions.only(rows), *(field[rows] for field in self[1:]))

    def edges(self) -> EdgeBlend:
        some = self.only(self.worth > 0)
        return EdgeBlend.train(some.regions, some.xyxy, some.worth)


@stored("edges linear forest leaves probe")
@dataclass(frozen=True, eq=False)
class Judge:
    """A region's fit comes from a logistic regression, a forest that also sees that, and the guess.

    Attributes:
        linear: `(CUES + 3,)`. The last is a bias.
        leaves: The mean fit in each leaf of the forest.
        probe: `(features + 1, classes)`, from a mask's mean token to logits of its class.
    """

    edges: EdgeBlend
    linear: Floats
    forest: Forest
    leaves: Floats
    probe: Floats

    @classmethod
    def train(cls, labelled: LabelledRegions, seen: float, random: np.random.Generator) -> "Judge":
        """`seen` is the regions' share of all training objects, by which the probe is trusted."""
        edges = labelled.edges()
        labelled = labelled.only(random.permutation(len(labelled.worth)) < MOST_ROWS)
        xyxy = edges(labelled.regions)
        rows = _rows(labelled.regions, xyxy)
        fit = np.interp(boxes.paired_iou(xyxy, labelled.xyxy), FIT_RANGE, (0, 1))
        linear = _regress(rows, fit)
        table, targets = _with_chance(rows, linear), Targets.of(np.ones(len(fit)), fit[:, None])
        bags = random.integers(len(fit), size=(TREES, min(len(fit), BAG)))
        forest = Forest.join([grow(table, targets, bag, GROWTH, random) for bag in bags])
        reached = forest.leaves(table, np.arange(len(fit))).ravel()
        sums = np.bincount(reached, fit.repeat(TREES), forest.leaf_count)
        counts = np.bincount(reached, minlength=forest.leaf_count)
        probe = (seen * PROBE_GAIN * _probe(labelled, fit)).astype(np.float32)
        return cls(edges, linear, forest, sums / counts.clip(1), probe)

    def __call__(self, regions: Regions) -> Candidates:
        """Each box under its likeliest classes. The regions' tokens have been through the probe."""
        xyxy = self.edges(regions)
        table = _with_chance(_rows(regions, xyxy), self.linear)
        voted = self.leaves[self.forest.leaves(table, np.arange(len(xyxy)))].mean(1)
        learned, guessed = (voted + table.rows[:, -1]) / 2, sigmoid(regions.cues[:, 0])
        fit = learned ** (1 - GUESSED) * guessed**GUESSED
        odds = (regions.support + 1e-9) * np.exp(regions.tokens.clip(-30, 30), dtype=float)
        shares = odds / odds.sum(1, keepdims=True)
        scores = shares * (shares > LEAST_SHARE) * fit[:, None]
        best = np.argsort(-scores, axis=1)[:, :CLASSES_A_BOX]
        box, rank = np.nonzero(np.take_along_axis(scores, best, 1) > LEAST_SCORE)
        return Candidates(xyxy[box], best[box, rank], scores[box, best[box, rank]])

    def check(self, width: int, class_count: int) -> None:
        self.edges.check(class_count)
        self.forest.check((1, 0), range(CUES + 3))
        expect(self.linear, np.float64, CUES + 3)
        expect(self.leaves, np.float64, self.forest.leaf_count)
        expect(self.probe, np.float32, width + 1, class_count)


def _rows(regions: Regions, xyxy: Floats) -> Floats:
    both = (boxes.paired_iou(xyxy, other) for other in (regions.detected, regions.xyxy))
    return np.column_stack([regions.cues, *both])


def _with_chance(rows: Floats, linear: Floats) -> Coordinates:
    chance = sigmoid(rows @ linear[:-1] + linear[-1])
    return Coordinates(np.ascontiguousarray(np.c_[rows, chance], np.float32))


def _regress(rows: Floats, fit: Floats) -> Floats:
    """Drawn towards the guess in the first column."""
    mean, spread = rows.mean(0), rows.std(0) + 0.02
    terms = np.c_[(rows - mean) / spread, np.ones(len(rows))]
    prior = np.r_[spread[0], np.zeros(len(mean) - 1), mean[0]]
    weights = fit_logistic(terms, fit, prior, np.r_[np.full(len(mean), STIFFNESS), 1])
    return np.r_[weights[:-1] / spread, weights[-1] - weights[:-1] / spread @ mean]


def _probe(labelled: LabelledRegions, fit: Floats) -> Floats:
    """Ridge regression on the good regions, with the classes weighted almost equally."""
    tokens, classes = labelled.regions.tokens[fit > 0], labelled.class_id[fit > 0]
    weights, count = fit[fit > 0], labelled.regions.support.shape[1]
    if len(np.unique(classes)) < 2:
        return np.zeros((tokens.shape[1], count))
    weights = weights / np.bincount(classes, weights)[classes].clip(1) ** PROBE_BALANCE
    weighted = tokens.T * (weights / weights.sum())
    ridge = np.r_[np.full(len(weighted) - 1, PROBE_RIDGE * tokens[:, :-1].var(0).mean()), 0]
    return np.linalg.solve(
        weighted @ tokens + np.diag(ridge + 1e-6), weighted @ np.eye(count)[classes]
    )
