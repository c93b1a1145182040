"""From hypotheses to detections: move the edges, then judge each box and name its class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.features.projection import Projection
from houghforest.features.views import Grid
from houghforest.runtime import Workers
from houghforest.voting.evidence import Evidence
from houghforest.voting.examples import Example, Labels, class_weights
from houghforest.voting.maxima import distinct
from houghforest.voting.network import Network, Slope, cross_entropy, huber, softmax
from houghforest.voting.stage import Ballot
from houghforest.voting.voter import Hypotheses

EDGE_ERRORS = 0.2, 0.08
"""One refiner for each: it learns to undo errors of about this share of a box's side."""

STEPS = 400
"""Of each network's training. More do not help: the few objects are soon learned by heart."""

EDGE_SAMPLES, SCORE_SAMPLES = 20, 8
"""Jittered true boxes for each step."""

EDGE_GAIN = 5.0
LEAST_SIDE = 0.2
CONVERGED = 0.85
"""Refined boxes that overlap this much are judged once."""

SCORE_ERROR = 0.15
MOST_HYPOTHESES = 40_000
FIT_RANGE = 0.3, 0.8
"""The rescorer's target rises from 0 to 1 over this range of IoU, so tight boxes rank first."""

OBJECT_SHARE = 0.35
SUPPORT_POWER = 0.3
CLASSES_PER_BOX, LEAST_SCORE = 3, 0.005


class Candidates(NamedTuple):
    """Scored boxes in one grid, before suppression, with the votes that led to them."""

    xyxy: Floats
    class_id: Ints
    score: Floats
    ballot: Ballot


@dataclass(frozen=True, eq=False)
class Polish:
    """The refiners and the rescorer."""

    parts: Projection
    refiners: tuple[Network, ...]
    rescorer: Network

    def check(self, width: int, class_count: int) -> None:
        ballot = Ballot(np.ones((1, 1)), np.zeros((1, 4)))
        evidence = Evidence.of(Grid.blank(width), self.parts, ballot)
        for refiner in self.refiners:
            refiner.check(evidence.for_edges(boxes.as_boxes()).shape[1], 4)
        self.rescorer.check(evidence.for_score(boxes.as_boxes()).shape[1], 1 + class_count)

    @classmethod
    def train(
        cls,
        examples: Sequence[Example],
        hypotheses: Sequence[Hypotheses],
        parts: Projection,
        class_count: int,
        workers: Workers,
        random: np.random.Generator,
        steps: int = STEPS,
    ) -> tuple["Polish", list[Candidates]]:
        """From out-of-fold hypotheses; also gives each example's out-of-fold candidates."""
        pairs = zip(examples, hypotheses, strict=True)
        lessons = [_Lesson(Evidence.of(e.grid, parts, h.ballot), e.labels, h) for e, h in pairs]
        school = _School(lessons, class_weights(examples, class_count), steps, workers, random)
        networks = len(EDGE_ERRORS) + 1
        refiners: list[Network] = []
        for error in EDGE_ERRORS:
            workers.progress("Learning boxes", len(refiners), networks)
            refiners.append(school.refiner(error))
        refined = workers.map(lambda x: _refine(refiners, x.evidence, x.found, x.labels), lessons)
        workers.progress("Learning boxes", len(refiners), networks)
        polish = cls(parts, tuple(refiners), school.rescorer(refined))
        judged = [(x.evidence, found, x.labels) for x, found in zip(lessons, refined, strict=True)]
        candidates = workers.map(lambda job: polish._judge(*job), judged)
        workers.progress("Learning boxes", networks, networks)
        return polish, candidates

    def __call__(self, grid: Grid, found: Hypotheses) -> Candidates:
        evidence = Evidence.of(grid, self.parts, found.ballot)
        return self._judge(evidence, _refine(self.refiners, evidence, found))

    def _judge(
        self, evidence: Evidence, found: Hypotheses, labels: Labels | None = None
    ) -> Candidates:
        folds = labels.folds_of(found.xyxy) if labels else None
        odds = softmax(self.rescorer(evidence.for_score(found.xyxy), folds))[:, 1:]
        scores = odds * found.support[:, None] ** SUPPORT_POWER
        best = np.argsort(-scores, axis=1)[:, :CLASSES_PER_BOX]
        box, rank = np.nonzero(np.take_along_axis(scores, best, 1) > LEAST_SCORE)
        class_id = best[box, rank]
        return Candidates(found.xyxy[box], class_id, scores[box, class_id], found.ballot)


def _refine(
    refiners: Sequence[Network], evidence: Evidence, found: Hypotheses, labels: Labels | None = None
) -> Hypotheses:
    xyxy, support = found.xyxy, found.support
    for refiner in refiners:
        moves = refiner(evidence.for_edges(xyxy), labels.folds_of(xyxy) if labels else None)
        moved = xyxy + (moves / EDGE_GAIN).clip(-1, 1) * np.tile(boxes.sides(xyxy), 2)
        xyxy = _proper(boxes.clip(moved, evidence.grid.size))
        kept = distinct(xyxy, support, CONVERGED)
        xyxy, support = xyxy[kept], support[kept]
    return Hypotheses(xyxy, support, found.ballot)


def _proper(xyxy: Floats) -> Floats:
    return boxes.from_centres(boxes.centres(xyxy), np.maximum(boxes.sides(xyxy), LEAST_SIDE))


class _Lesson(NamedTuple):
    evidence: Evidence
    labels: Labels
    found: Hypotheses


class _School(NamedTuple):
    """Trains the networks. `rarity` is how often to draw an object of each class."""

    lessons: Sequence[_Lesson]
    rarity: Floats
    steps: int
    workers: Workers
    random: np.random.Generator

    def refiner(self, error: float) -> Network:
        def table(job: tuple[_Lesson, Floats, Floats]) -> tuple[Floats, Floats, Ints]:
            (evidence, labels, _), xyxy, truth = job
            moves = ((truth - xyxy) / np.tile(boxes.sides(xyxy), 2)).clip(-0.7, 0.7)
            return evidence.for_edges(xyxy), moves * EDGE_GAIN, labels.folds_of(truth)

        tables = self.workers.map(table, list(self._jittered(EDGE_SAMPLES * self.steps, error)))
        rows, moves, folds = map(np.concatenate, zip(*tables, strict=True))
        return self._train(rows, moves, np.ones(len(rows)), folds, huber)

    def rescorer(self, refined: Sequence[Hypotheses]) -> Network:
        def table(job: tuple[_Lesson, Floats]) -> tuple[Floats, Floats, Ints]:
            (evidence, labels, _), xyxy = job
            targets, judged = _verdicts(xyxy, labels, len(self.rarity))
            return evidence.for_score(xyxy[judged]), targets[judged], labels.folds_of(xyxy[judged])

        share = MOST_HYPOTHESES / max(sum(len(found.xyxy) for found in refined), 1)
        jobs = [
            (lesson, found.xyxy[self.random.random(len(found.xyxy)) < share])
            for lesson, found in zip(self.lessons, refined, strict=True)
        ]
        jobs += [job[:2] for job in self._jittered(SCORE_SAMPLES * self.steps, SCORE_ERROR)]
        rows, targets, folds = map(np.concatenate, zip(*self.workers.map(table, jobs), strict=True))
        hit = targets[:, 0] < 0.6
        weights = np.where(hit, OBJECT_SHARE / max(hit.sum(), 1), 0)
        weights += np.where(hit, 0, (1 - OBJECT_SHARE) / max((~hit).sum(), 1))
        return self._train(rows, targets, weights, folds, cross_entropy)

    def _train(
        self, rows: Floats, targets: Floats, weights: Floats, folds: Ints, slope: Slope
    ) -> Network:
        return Network.train(
            rows, targets, weights, folds, slope, self.steps, self.workers, self.random
        )

    def _jittered(self, count: int, error: float) -> Iterator[tuple[_Lesson, Floats, Floats]]:
        """About `count` true boxes in all, each with its edges moved at random, and as it was."""
        chances = [self.rarity[lesson.labels.class_id] for lesson in self.lessons]
        total = sum(chance.sum() for chance in chances)
        for lesson, chance in zip(self.lessons, chances, strict=True):
            truth = np.repeat(lesson.labels.xyxy, self.random.poisson(count * chance / total), 0)
            noise = self.random.normal(size=truth.shape).clip(-2.2, 2.2)
            noise *= error * self.random.uniform(0.3, 1.3, (len(truth), 1))
            yield lesson, _proper(truth + noise * np.tile(boxes.sides(truth), 2)), truth


def _verdicts(xyxy: Floats, labels: Labels, class_count: int) -> tuple[Floats, Ints]:
    """The rescorer's targets for some boxes, and which of them the labels have a say on."""
    targets, fit = np.zeros((len(xyxy), 1 + class_count), np.float32), np.zeros(len(xyxy))
    if len(labels.xyxy):
        overlap = boxes.iou(xyxy, labels.xyxy)
        fit = np.interp(overlap.max(1), FIT_RANGE, (0, 1))
        targets[np.arange(len(xyxy)), 1 + labels.class_id[overlap.argmax(1)]] = fit
    targets[:, 0] = 1 - fit
    ignored = boxes.intersections(xyxy, labels.ignore).sum(1) > boxes.areas(xyxy) / 2
    return targets, np.flatnonzero(~ignored | (fit > 0.4))
