"""From the candidates of the quick and the full model to the proposals that a person sees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from houghforest.app.labels import IGNORE, LABELLED, REJECTED, Labels
from houghforest.app.quick.maps import within
from houghforest.app.quick.model import FAINTEST
from houghforest.data import Detections, boxes
from houghforest.data.dataset import renumbering
from houghforest.metrics.overlap import best_overlap, touching

SHOWN = 0.3
"""The confidence from which a proposal is shown at first."""
SAME_OVERLAP, SAME_SHARE = 0.3, 0.7
"""Two boxes are on one object from this IoU, or if this share of one is in the other."""
EVEN_IMAGES = 4
"""A full model from this many images has the same say as the quick one."""


def joined(parts: Sequence[Detections]) -> Detections:
    """Those of several parts of one image."""
    names = "xyxy", "class_id", "confidence"
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in names
    }
    outlines = [each for part in parts for each in part.outlines or [None] * len(part)]
    return replace(parts[0], **arrays, outlines=outlines)


def distinct(found: Detections) -> Detections:
    """The strongest candidate on each object, strongest first."""
    found = found[np.argsort(-found.confidence, kind="stable")]
    left, right = _rivals(found.xyxy, found.xyxy, found.class_id, found.class_id)
    kept, order = np.ones(len(found), bool), np.argsort(left, kind="stable")
    for stronger, weaker in zip(left[order].tolist(), right[order].tolist(), strict=True):
        if stronger < weaker and kept[stronger]:
            kept[weaker] = False
    return found[kept]


def blended(quick: Detections, full: Detections, images: int) -> Detections:
    """Both models' objects. The full one's say grows with its training `images`.

    The quick one keeps a say, since it alone knows the latest edits and any new class.
    """
    numbers = renumbering(full.classes, quick.classes)
    full = replace(full, class_id=numbers[full.class_id], classes=quick.classes)
    say = images / (images + EVEN_IMAGES)

    def mixed(of_full: np.ndarray, of_quick: np.ndarray) -> np.ndarray:
        logits = logit(np.clip([of_full, of_quick], FAINTEST, 1 - FAINTEST))
        return expit(say * logits[0] + (1 - say) * logits[1])

    overlap, partner = best_overlap(full.xyxy, quick.xyxy)
    partner[overlap < 0.45] = -1
    outlines = [*(quick.outlines or [None] * len(quick)), None]
    full = replace(
        full,
        confidence=mixed(full.confidence, np.append(quick.confidence, 0)[partner]),
        outlines=[outlines[i] for i in np.where(overlap > 0.7, partner, -1)],
    )
    rest = quick[~np.isin(np.arange(len(quick)), partner)]
    doubted = mixed(np.zeros(len(rest)), rest.confidence)
    confidence = np.where(np.isin(rest.class_id, numbers), doubted, rest.confidence)
    both = joined([full, replace(rest, confidence=confidence)])
    return both[np.argsort(-both.confidence, kind="stable")]


def undecided(found: Detections, labels: Labels) -> Detections:
    """Those that are on no labelled or rejected object, and in no finished or ignored area."""
    xyxy = boxes.as_boxes([each.box for each in labels.objects])
    names = [each.name for each in labels.objects]
    closed = np.vstack([labels.boxes(IGNORE), labels.boxes(LABELLED)])
    free = ~within(boxes.centres(found.xyxy), closed) & (not labels.finished)
    free[_rivals(found.xyxy, xyxy, np.array(found.class_name), np.array(names))[0]] = False
    free &= best_overlap(found.xyxy, labels.boxes(REJECTED))[0] < 0.45
    dots, middles = xyxy[boxes.areas(xyxy) == 0, :2], boxes.centres(found.xyxy)
    reach = 0.4 * boxes.sides(found.xyxy)
    free &= ~(np.abs(middles[:, None] - dots) < reach[:, None]).all(2).any(1)
    return found[free]


def _rivals(
    first: np.ndarray, second: np.ndarray, classes: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that are on one object. A small object may lie on one of another class."""
    left, right, shared = touching(first, second)
    ours, theirs = boxes.areas(first)[left], boxes.areas(second)[right]
    smaller, larger = np.sort([ours, theirs], axis=0)
    akin = (classes[left] == others[right]) | (smaller > 0.15 * larger)
    nested = akin & (shared > SAME_SHARE * smaller)
    same = nested | (shared > SAME_OVERLAP * (ours + theirs - shared))
    return left[same], right[same]
