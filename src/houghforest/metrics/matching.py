"""Pairs the detections of one image with its labels, by COCO's rule; with dots, by distance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from houghforest.data import Crop, Detections, Sample, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.metrics.overlap import best_pairs, share_within, touching, touching_crops

COCO_OVERLAPS = tuple(np.linspace(0.5, 0.95, 10))
"""The least IoU of a match, at each of the levels that COCO's AP averages."""

IGNORED_SHARE = 0.5
"""An unmatched detection with this much of its box in ignore regions is not judged."""

LEAST_REACH = 2.0
"""In pixels: a dot is not placed more exactly."""

FALSE_ALARM = -1
IGNORED = -2


@dataclass(frozen=True, eq=False)
class Matches:
    """The verdict on each detection of one image.

    Stronger detections choose first, so a verdict holds at every threshold that its detection
    passes.

    Attributes:
        found: The detections, in the order given.
        sample: The labels.
        wanted: `(m,)`, true for the labelled objects that ought to be found.
        partner: `(levels, n)`, at each level of overlap the index of the object that a detection
            found, or `FALSE_ALARM`, or `IGNORED` for one on a crowd or in an ignore region.
    """

    found: Detections
    sample: Sample
    wanted: Bools
    partner: Ints

    @property
    def hit(self) -> Bools:
        """`(n,)`, the detections that found an object, at the first level."""
        return self.partner[0] >= 0

    @property
    def judged(self) -> Bools:
        """`(n,)`, the hits and the false alarms, at the first level."""
        return self.partner[0] != IGNORED

    @property
    def finder(self) -> Ints:
        """`(m,)`, the detection that found each object at the first level, or -1."""
        finder = np.full(len(self.wanted), -1)
        finder[self.partner[0, self.hit]] = np.flatnonzero(self.hit)
        return finder


def match(
    found: Detections,
    sample: Sample,
    *,
    masks: bool = False,
    overlaps: Sequence[float] = COCO_OVERLAPS,
    any_class: bool = False,
) -> Matches:
    """Give each detection, strongest first, the free object of its class that it fits best.

    A dot is matched by distance; see `fits`.

    Args:
        found: Its classes are matched with the sample's by name.
        sample: The labels. Its pixels are not read.
        masks: Compare outlines. A label that has only a box then counts as a crowd.
        overlaps: The least IoU of a match, at each level.
        any_class: Let a detection take an object of another class, to study confusion.
    """
    truth, crowd = sample.objects, np.asarray(sample.crowd, bool)
    if masks:
        crowd = crowd | np.array([o is None for o in truth.outlines or [None] * len(truth)], bool)
    left, right, fit = fits(found, truth, crowd, masks)
    usable = fit >= min(overlaps)
    if not any_class:
        usable &= _same_class(found, truth)[found.class_id[left], truth.class_id[right]]
    left, right, fit = left[usable], right[usable], fit[usable]
    # As in pycocotools, a crowd is the last resort and the later of two equal fits wins.
    order = np.lexsort((-right, -fit, crowd[right], left, -found.confidence[left]))
    left, right, fit = left[order], right[order], fit[order]
    partner = np.array(
        [_take_in_turn(len(found), left[fit >= o], right[fit >= o], crowd) for o in overlaps], int
    )
    unlabelled = share_within(found.xyxy, sample.ignore) >= IGNORED_SHARE
    partner[(partner == FALSE_ALARM) & unlabelled] = IGNORED
    return Matches(found, sample, ~crowd, partner)


def _same_class(found: Detections, truth: Detections) -> Bools:
    return np.array(found.classes, str)[:, None] == np.array(truth.classes, str)


def fits(
    found: Detections, truth: Detections, crowd: Bools, masks: bool = False
) -> tuple[Ints, Ints, Floats]:
    """Touching pairs, and how well each fits.

    That is the IoU; against a crowd, the share of the detection inside it. Against a dot it falls
    from 1 with the distance to the detection's centre, and is 0.5 at the object's radius: on the
    ellipse in the dot's box or, where that has no size, in the detection's.
    """
    left, right, fit = _overlaps(found, truth, crowd, masks)
    if not (is_dot := truth.is_dot).any():
        return left, right, fit
    dots, xyxy = truth[is_dot], boxes.as_boxes(found.xyxy)
    near, dot, _ = touching(xyxy, boxes.widened(dots.xyxy, 2 * LEAST_REACH))
    own = boxes.sides(dots.xyxy)[dot]
    reach = np.where(own > 0, own / 2, np.maximum(boxes.sides(xyxy)[near] / 2, LEAST_REACH))
    distance = np.hypot(*((boxes.centres(xyxy)[near] - dots.points[dot]) / reach).T)
    boxed, dot = ~is_dot[right], np.flatnonzero(is_dot)[dot]
    return np.r_[left[boxed], near], np.r_[right[boxed], dot], np.r_[fit[boxed], 1 - distance / 2]


def best_fit(found: Detections, truth: Detections) -> tuple[Floats, Ints]:
    """For each detection, the best of its `fits` with a label of any class, and which that is."""
    return best_pairs(len(found), *fits(found, truth, np.zeros(len(truth), bool)))


def _overlaps(
    found: Detections, truth: Detections, crowd: Bools, masks: bool
) -> tuple[Ints, Ints, Floats]:
    if masks:
        ours, theirs = _crops(found, found.size), _crops(truth, found.size)
        left, right, shared = touching_crops(ours, theirs)
        our_area, their_area = (np.array([c.area for c in side]) for side in (ours, theirs))
    else:
        xyxy = boxes.as_boxes(found.xyxy)
        left, right, shared = touching(xyxy, truth.xyxy)
        our_area, their_area = boxes.areas(xyxy), boxes.areas(truth.xyxy)
    union = np.where(crowd[right], our_area[left], our_area[left] + their_area[right] - shared)
    return left, right, shared / np.maximum(union, 1e-12)


def _crops(objects: Detections, size: tuple[int, int]) -> list[Crop]:
    """Each object's mask, or else its whole box."""
    outlines = objects.outlines or [None] * len(objects)
    corners = boxes.clip(objects.xyxy, size).round().astype(int).tolist()
    return [
        Crop(x0, y0, np.ones((y1 - y0, x1 - x0), bool)) if outline is None else outline.crop(size)
        for outline, (x0, y0, x1, y1) in zip(outlines, corners, strict=True)
    ]


def _take_in_turn(count: int, detections: Ints, objects: Ints, crowd: Bools) -> list[int]:
    partner, taken = [FALSE_ALARM] * count, set()
    for detection, candidate in zip(detections.tolist(), objects.tolist(), strict=True):
        if partner[detection] != FALSE_ALARM or candidate in taken:
            continue
        if crowd[candidate]:
            partner[detection] = IGNORED
        else:
            partner[detection] = candidate
            taken.add(candidate)
    return partner
