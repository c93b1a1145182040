"""Judging the box that regions vote for by all that lies in and around it.

A region shows a part of an object, and cannot tell a whole one from a half or from two.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints, expect
from houghforest.field.context import member, train_classifier
from houghforest.field.region_forest import Opinion
from houghforest.field.samples import BACKGROUND
from houghforest.heads.classifier import Classifier
from houghforest.regions.basins import to_lab
from houghforest.regions.features import RegionGrid
from houghforest.runtime import Workers
from houghforest.storage.schema import stored
from houghforest.tiling.suppression import distinct
from houghforest.tiling.views import resize
from houghforest.training.folds import FOLDS
from houghforest.training.labels import ViewLabels

STRIDE, ORIENTATIONS, CELLS, SURROUND = 3, 8, 10, 1.3
"""A box, enlarged by the last, is cut into cells. Each has its contours' orientations."""
WIDTH = CELLS**2 * (ORIENTATIONS + 1) + 6
"""Of a box's description, without one value for each class."""

VOTES, DISTINCT_VOTES, SAME_OBJECT = 150, 0.7, 0.35
LEAST_SIDE = 6
JITTERS, MOVED_FROM, RIDGE = (0.2, 0.12), 0.3, 0.3
"""For each move, the noise on true boxes; the least IoU that it learns from; and its penalty."""
COPIES, MOST_COPIES = 12, 100
WRONG, RIGHT = 0.35, 0.75
"""Between these IoUs with an object, the chance that a box is taught rises from 0 to 1."""


class Hypotheses(NamedTuple):
    """Boxes in a view, strongest first. Classes count from 1."""

    xyxy: Floats
    classes: Ints
    chances: Floats


class Scene:
    """A view's contours and beliefs, summed so that any box's mean costs the same."""

    def __init__(self, grid: RegionGrid, opinion: Opinion) -> None:
        self.size, hierarchy = grid.size, grid.hierarchy
        size = max(grid.size[0] // STRIDE, 1), max(grid.size[1] // STRIDE, 1)
        self._zoom = np.tile(np.divide(size, grid.size), 2)
        pooled = hierarchy.parts.T @ opinion.belief / hierarchy.parts.sum(0)[:, None]
        under = cv2.resize(hierarchy.finest, size, interpolation=cv2.INTER_NEAREST_EXACT)
        belief = pooled.astype(np.float32)[under]
        figure = 2 * (1 - belief[..., BACKGROUND])
        self._planes = _summed(np.dstack([4 * resize(_contours(grid), size), figure]))
        self._beliefs = _summed(belief)
        on_object, voted = 1 - opinion.belief[:, BACKGROUND], self.inside(opinion.voted)
        support = boxes.iou(voted, voted) ** 2 @ on_object**2 * on_object + 1e-9
        kept = distinct(voted, support, DISTINCT_VOTES)
        self.votes = voted[kept[np.argsort(-support[kept], kind="stable")[:VOTES]]]

    def inside(self, xyxy: Floats) -> Floats:
        return boxes.widened(boxes.clip(xyxy, self.size), LEAST_SIDE)

    def describe(self, xyxy: Floats, mirrored: bool = False) -> Floats:
        """`(boxes, WIDTH + classes)`, of which the first is constant."""
        cells = 3 * np.sqrt(_means(self._planes, xyxy * self._zoom, CELLS, SURROUND)) - 1
        if mirrored:
            cells = cells[:, :, ::-1][..., [0, *range(ORIENTATIONS - 1, 0, -1), ORIENTATIONS]]
        belief = _means(self._beliefs, xyxy * self._zoom, 1, 1)[:, 0, 0]
        sides = np.log(boxes.sides(xyxy) / max(self.size))
        shape = 4 * sides, 6 * np.diff(sides), 10 * xyxy[:, 1::2] / self.size[1]
        flat = cells.reshape(len(xyxy), WIDTH - 6)
        parts = np.full((len(xyxy), 1), 30), flat, 4 * np.log(belief + 0.02), *shape
        return np.hstack(parts, dtype=np.float32)


@stored("moves classifier", "box verifier")
@dataclass(frozen=True, eq=False)
class Verifier:
    """Moves each voted box twice by a linear regression, and then classifies it.

    Attributes:
        moves: `(2, description, 4)`.
    """

    moves: Floats
    classifier: Classifier

    @classmethod
    def train(
        cls,
        views: Sequence[tuple[Scene, ViewLabels, int]],
        class_count: int,
        mirror: bool,
        workers: Workers,
        random: np.random.Generator,
    ) -> list["Verifier"]:
        """From scenes that are out of fold, with their labels and folds.

        Returns:
            One that is blind to each fold, and a last that saw all.
        """
        ways, xyxy, moves = [False, True][: 1 + mirror], [scene.votes for scene, *_ in views], []
        for jitter in JITTERS:
            sums = np.zeros((FOLDS + 1, WIDTH + class_count, WIDTH + class_count + 4), np.float32)
            for (scene, labels, fold), own in zip(views, xyxy, strict=True):
                tried = scene.inside(np.vstack([own, _jittered(labels.xyxy, jitter, random)]))
                overlap, nearest = _nearest(tried, labels)
                tried, true = (
                    tried[overlap > MOVED_FROM],
                    labels.xyxy[nearest[overlap > MOVED_FROM]],
                )
                rows = np.vstack([scene.describe(tried, way) for way in ways])
                steps = np.vstack([_step(tried, true) * [1 - 2 * way, 1, 1, 1] for way in ways])
                sums[fold] += rows.T @ np.hstack([rows, steps], dtype=np.float32)
            moves.append([_ridge(sums.sum(0) - own) for own in (*sums[:FOLDS], 0)])
            xyxy = [
                _moved(scene, own, moves[-1][fold])
                for (scene, _, fold), own in zip(views, xyxy, strict=True)
            ]
        drawn = []
        for (scene, labels, fold), own in zip(views, xyxy, strict=True):
            copies = [_jittered(labels.xyxy, jitter, random)[::2] for jitter in (0.06, 0.3)]
            for way in ways:
                tried = scene.inside(np.vstack([own[:: 1 + 3 * way], *copies]))
                targets, known = _targets(tried, labels, class_count)
                drawn.append(
                    (scene.describe(tried, way), targets, known, np.full(len(tried), fold))
                )
        table, targets, known, folds = map(np.concatenate, zip(*drawn, strict=True))
        classifier = train_classifier(table, targets, known, folds, workers, random)
        members = [*(member(classifier, fold) for fold in range(FOLDS)), classifier]
        return list(map(cls, np.swapaxes(moves, 0, 1), members))

    def __call__(self, scene: Scene) -> Hypotheses:
        xyxy = scene.votes
        for move in self.moves:
            xyxy = _moved(scene, xyxy, move)
        of_classes = self.classifier(scene.describe(xyxy))[:, 1:].astype(float)
        chances = of_classes.max(1) + 1e-9
        kept = distinct(xyxy, chances, SAME_OBJECT)
        kept = kept[np.argsort(-chances[kept], kind="stable")]
        alike = (boxes.iou(xyxy[kept], xyxy) > 0.5) * chances**2
        mean = alike @ xyxy / alike.sum(1, keepdims=True)
        return Hypotheses(mean, 1 + of_classes[kept].argmax(1), chances[kept])

    def check(self, class_count: int) -> None:
        expect(self.moves, np.float32, len(JITTERS), WIDTH + class_count, 4)
        self.classifier.check(WIDTH + class_count, class_count)


def _contours(grid: RegionGrid) -> Floats:
    """The gradient's size against its surroundings, shared between its two nearest orientations."""
    smooth = cv2.GaussianBlur(to_lab(grid.pixels)[..., 0], (0, 0), 0.7)
    slopes = cv2.Sobel(smooth, -1, 1, 0, ksize=1), cv2.Sobel(smooth, -1, 0, 1, ksize=1)
    size, angle = cv2.cartToPolar(*slopes)
    size /= cv2.blur(size, (13, 13)) + 1.5
    past, below = np.modf(angle[..., None] * np.float32(ORIENTATIONS / np.pi))
    planes = np.zeros((*size.shape, ORIENTATIONS), np.float32)
    for step, share in enumerate([1 - past, past]):
        np.put_along_axis(
            planes, (below.astype(int) + step) % ORIENTATIONS, size[..., None] * share, 2
        )
    return planes


def _summed(planes: Floats) -> Floats:
    return np.pad(planes.cumsum(0).cumsum(1), ((1, 0), (1, 0), (0, 0)))


def _means(summed: Floats, xyxy: Floats, cells: int, surround: float) -> Floats:
    """`(boxes, cells, cells, planes)`. What lies outside the view counts as 0."""
    centres, reach = boxes.centres(xyxy), boxes.sides(xyxy) * surround / 2
    lines = np.linspace(centres - reach, centres + reach, cells + 1, axis=1).round().astype(int)
    steps = np.diff(lines, axis=1).clip(1).astype(np.float32)
    x, y = np.moveaxis(lines.clip(0, np.subtract(summed.shape[1::-1], 1)), 2, 0)
    corners = summed.reshape(-1, summed.shape[2]).take(
        y[..., None] * summed.shape[1] + x[:, None], 0
    )
    sums = np.diff(np.diff(corners, axis=1), axis=2).clip(0)
    return sums / (steps[:, :, None, 1] * steps[:, None, :, 0])[..., None]


def _step(xyxy: Floats, true: Floats) -> Floats:
    sides = boxes.sides(xyxy)
    offsets = (boxes.centres(true) - boxes.centres(xyxy)) / sides
    return np.hstack([offsets, np.log(boxes.sides(true) / sides)])


def _stepped(xyxy: Floats, steps: Floats) -> Floats:
    sides, steps = boxes.sides(xyxy), steps.clip(-1, 1)
    return boxes.from_centres(
        boxes.centres(xyxy) + steps[:, :2] * sides, sides * np.exp(steps[:, 2:])
    )


def _moved(scene: Scene, xyxy: Floats, move: Floats) -> Floats:
    return scene.inside(_stepped(xyxy, scene.describe(xyxy) @ move))


def _jittered(xyxy: Floats, noise: float, random: np.random.Generator) -> Floats:
    copies = random.permutation(xyxy.repeat(COPIES, 0))[:MOST_COPIES]
    return _stepped(copies, random.normal(0, noise, copies.shape) * [1, 1, 1.3, 1.3])


def _nearest(xyxy: Floats, labels: ViewLabels) -> tuple[Floats, Ints]:
    """Each box's best IoU with an object, and that object; one past the last if there is none."""
    overlaps = np.c_[boxes.iou(xyxy, labels.xyxy), np.zeros(len(xyxy))]
    return overlaps.max(1), overlaps.argmax(1)


def _targets(xyxy: Floats, labels: ViewLabels, class_count: int) -> tuple[Floats, Floats]:
    """The chances that each box is taught, and whether it is taught at all."""
    overlap, nearest = _nearest(xyxy, labels)
    right = ((overlap - WRONG) / (RIGHT - WRONG)).clip(0, 1)[:, None]
    one_hot = np.eye(class_count)
    own = one_hot[np.append(labels.class_id + 1, BACKGROUND)[nearest]]
    known = (overlap > WRONG) | (labels.ignored(xyxy) < 0.5)
    return (right * own + (1 - right) * one_hot[BACKGROUND]).astype(np.float32), known


def _ridge(sums: Floats) -> Floats:
    """From `rows.T @ [rows, steps]`."""
    count = sums[0, 0] / 30**2
    penalty = (RIDGE * count + 100) * np.eye(len(sums), dtype=np.float32)
    return np.linalg.solve(sums[:, :-4] + penalty, sums[:, -4:]).astype(np.float32)
