"""Precision against recall over many images, and the figures that sum it up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.metrics.matching import FALSE_ALARM, Matches

COCO_RECALLS = np.linspace(0, 1, 101)
VOC_RECALLS = np.arange(11) / 10


@dataclass(frozen=True, eq=False)
class Curve:
    """The detections of one class in all images, strongest first.

    Attributes:
        confidence: `(n,)`, falling.
        hits: `(levels, n)`, the objects found so far, at each level of overlap.
        false_alarms: `(levels, n)`, likewise.
        objects: How many there are to find.
        images: How many were searched.
    """

    confidence: Floats
    hits: Ints
    false_alarms: Ints
    objects: int
    images: int

    @property
    def recall(self) -> Floats:
        """`(levels, n)`."""
        return self.hits / self.objects

    @property
    def precision(self) -> Floats:
        """`(levels, n)`."""
        return self.hits / np.maximum(self.hits + self.false_alarms, 1)

    def best_precision(self, recalls: Floats, level: int = 0) -> Floats:
        """The best precision at each of these recalls or above; 0 where it is never reached."""
        envelope = np.maximum.accumulate(self.precision[level, ::-1])[::-1]
        return np.append(envelope, 0)[np.searchsorted(self.recall[level], recalls)]

    @property
    def ap50(self) -> float:
        """COCO's 101-point average precision at the first level, IoU 0.5."""
        return float(self.best_precision(COCO_RECALLS).mean())

    @property
    def ap(self) -> float:
        """The same, averaged over all levels."""
        return float(np.mean([self.best_precision(COCO_RECALLS, i) for i in range(len(self.hits))]))

    @property
    def voc_ap(self) -> float:
        """The 11-point average precision of Pascal VOC 2007, at the first level."""
        return float(self.best_precision(VOC_RECALLS).mean())

    def recall_at(self, false_alarms_per_image: float) -> float:
        """The best recall of any threshold that gives no more false alarms than this."""
        # No threshold can part detections of equal confidence.
        can_stop = np.diff(self.confidence, append=-np.inf) != 0
        allowed = self.false_alarms[0] / self.images <= false_alarms_per_image
        return float(self.recall[0, allowed & can_stop].max(initial=0))


def curves(matches: Sequence[Matches]) -> dict[str, Curve]:
    """A curve for each class that has objects to find, by name, in the order of the labels."""
    if not matches:
        return {}
    objects = Counter(name for m in matches for name in m.sample.objects[m.wanted].class_name)
    confidence = np.concatenate([m.found.confidence for m in matches])
    partner = np.concatenate([m.partner for m in matches], axis=1)
    numbers = {name: i for i, name in enumerate(class_names(matches))}
    number = np.array([numbers[name] for m in matches for name in m.found.class_name], int)
    order = np.argsort(-confidence, kind="stable")

    def curve(name: str) -> Curve:
        own = order[number[order] == numbers[name]]
        hits, false_alarms = partner[:, own] >= 0, partner[:, own] == FALSE_ALARM
        return Curve(
            confidence[own], hits.cumsum(1), false_alarms.cumsum(1), objects[name], len(matches)
        )

    return {name: curve(name) for name in numbers if objects[name]}


def class_names(matches: Iterable[Matches]) -> list[str]:
    """The classes of the labels, and then any that only the detections know."""
    lists = dict.fromkeys(side.classes for m in matches for side in (m.sample.objects, m.found))
    return list(dict.fromkeys(name for names in lists for name in names))


def average_precision(matches: Sequence[Matches]) -> tuple[float, float]:
    """COCO's AP50 and AP, from 0 to 1, with no cap on detections; zeros without any object."""
    scores = [(curve.ap50, curve.ap) for curve in curves(matches).values()]
    ap50, ap = np.mean(scores or [(0, 0)], axis=0).tolist()
    return ap50, ap
