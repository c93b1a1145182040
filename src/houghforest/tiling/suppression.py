"""Joining the tiles' candidates, and suppressing those that repeat stronger ones."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from houghforest.data import Crop, Detections, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.data.compiled_boxes import area, iou
from houghforest.jit import inlined, kernel
from houghforest.storage.schema import stored
from houghforest.tiling.results import TileResult


@stored("same softness nested other_class", "soft suppression")
class Suppression(NamedTuple):
    """Lowers each score for the stronger boxes that overlap its own, and for no weaker one.

    Attributes:
        same: Past this IoU, two boxes are one object.
        softness: A lesser overlap leaves `exp(-iou ** 2 / softness)` of a score; 0 leaves it all.
        nested: It loses up to this share more where one box lies inside the other, as a part does.
        other_class: What is left when a stronger detection gives the same object another class.
    """

    same: float = 0.7
    softness: float = 0.2
    nested: float = 0.5
    other_class: float = 0.7

    def merge(
        self, results: Iterable[TileResult], size: tuple[int, int], classes: tuple[str, ...]
    ) -> Detections:
        """The tiles' candidates in the image's pixels, with raw scores as their confidence."""
        parts = [(boxes.as_boxes(), np.zeros(0, int), np.zeros(0))]
        masks: list[Crop | None] = []
        for tile, _, found in results:
            xyxy = boxes.clip(tile.to_image(found.xyxy), size)
            # Cores overlap a little, or an object on a seam could fall outside both.
            own = tile.owns(boxes.centres(xyxy), slack=1) & (boxes.sides(xyxy).min(1) > 0)
            own &= boxes.sides(found.xyxy).max(1) > tile.least
            parts.append((xyxy[own], found.class_id[own], found.score[own]))
            masks += found.only(np.flatnonzero(own)).masks or [None] * own.sum()
        xyxy, class_id, scores = map(np.concatenate, zip(*parts, strict=True))
        scores, outlines = self.scores(xyxy, scores, class_id), masks if any(masks) else None
        return Detections(xyxy, class_id, scores, classes, size, outlines)[scores > 0]

    def scores(self, xyxy: Floats, scores: Floats, classes: Ints) -> Floats:
        """The scores after suppression; 0 for a duplicate."""
        by_left = np.argsort(xyxy[:, 0], kind="stable")
        xyxy = np.ascontiguousarray(xyxy[by_left], np.float32)
        result = scores[by_left].astype(float)
        # The boxes that can touch box i are those from first[i] up to last[i].
        first = np.searchsorted(np.maximum.accumulate(xyxy[:, 2]), xyxy[:, 0])
        last = np.searchsorted(xyxy[:, 0], xyxy[:, 2])
        order = np.argsort(-result, kind="stable")
        _decay(xyxy, result, classes[by_left].astype(np.int64), order, first, last, self)
        return result[np.argsort(by_left)]


NO_SUPPRESSION = Suppression(same=1.0, softness=0.0)


def distinct(xyxy: Floats, scores: Floats, overlap: float) -> Ints:
    """The boxes that no stronger one overlaps by more than `overlap`."""
    hard = Suppression(overlap, softness=0.0)
    return np.flatnonzero(hard.scores(xyxy, scores, np.zeros(len(xyxy), int)))


@inlined
def _softly(rule: Suppression, overlap: float, own: float, other: float) -> float:
    inside = overlap * (own + other) / (1 + overlap) / min(own, other)
    return np.exp(-(overlap**2) / rule.softness) * (1 - rule.nested * inside**4)


@kernel
def _decay(
    xyxy: Floats,
    scores: Floats,
    classes: Ints,
    order: Ints,
    first: Ints,
    last: Ints,
    rule: Suppression,
) -> None:
    settled = np.zeros(len(scores), np.bool_)
    for i in order:
        factor = 1.0
        for j in range(first[i], last[i]):
            overlap = iou(xyxy[i], xyxy[j])
            if overlap > 0 and settled[j]:
                if classes[i] != classes[j]:
                    lowered = rule.other_class if overlap > rule.same else 1.0
                elif overlap > rule.same:
                    lowered = 0.0
                elif rule.softness > 0:
                    lowered = _softly(rule, overlap, area(xyxy[i]), area(xyxy[j]))
                else:
                    lowered = 1.0
                # A neighbour that was itself lowered cannot push this box below itself.
                if scores[j] > scores[i] * lowered:
                    factor = min(factor, lowered)
        scores[i] *= factor
        settled[i] = scores[i] > 0
