"""Which objects compete for the same pixels, and masks that do not overlap."""

from collections.abc import Sequence

import numpy as np

from houghforest.data import Crop, Detections, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.metrics.overlap import touching
from houghforest.outlines.figure import FigurePrior
from houghforest.outlines.lattice import TokenView
from houghforest.outlines.neighbourhood import Neighbourhood, Picture
from houghforest.runtime import Workers

RIVAL_CONFIDENCE = 0.15
"""From this confidence a detection competes with stronger ones, whatever the user's threshold."""

MOST_RIVALS = 5
WEAK_DETAIL = 0.25
"""Weaker detections are many and mostly wrong, so they get this share of the work."""


def outline(
    prior: FigurePrior,
    picture: Picture,
    found: Detections,
    parts: Sequence[TokenView],
    wanted: Bools,
    workers: Workers,
) -> list[Crop]:
    """A mask for each wanted detection. No two overlap, and none depends on which are wanted.

    Args:
        prior: The model's.
        picture: The image.
        found: The wanted detections, all stronger ones and all rivals, strongest first.
        parts: For each, what the prior read in tokens that cover it.
        wanted: Those to outline.
        workers: Share out the detections.
    """
    xyxy, confidence = not_empty(found.xyxy), found.confidence
    cells = [view.lattice.cell for view in parts]
    windows = boxes.as_boxes([picture.reach(*pair) for pair in zip(xyxy, cells, strict=True)])
    near = _neighbours(windows)
    # A mask is what the stronger ones leave, and classes have different thresholds.
    needed = wanted.copy()
    for i in reversed(range(len(found))):
        needed[near[i][near[i] < i]] |= needed[i]

    def draw(i: int) -> Crop:
        is_rival = confidence[near[i]] >= min(RIVAL_CONFIDENCE, confidence[i])
        group = with_rivals(i, near[i][is_rival], xyxy, windows[i])
        detail = 1 if confidence[i] >= RIVAL_CONFIDENCE else WEAK_DETAIL
        around = Neighbourhood(picture, cells[i], xyxy[group], found.class_id[group], detail)
        return around.outline(prior, parts[i].around(windows[i]))

    masks: dict[int, Crop] = {}
    order: list[int] = np.flatnonzero(needed).tolist()
    for i, mask in zip(order, workers.stream(draw, order), strict=True):
        masks[i] = _without(mask, [masks[j] for j in near[i].tolist() if j < i])
    return [masks[i] for i in order if wanted[i]]


def not_empty(xyxy: Floats) -> Floats:
    """The boxes, widened where they are under a pixel."""
    return boxes.widened(xyxy, 1)


def with_rivals(own: int, candidates: Ints, xyxy: Floats, window: Floats) -> Ints:
    """An object, and then the candidates that cover most of its box and its window."""
    others = candidates[candidates != own]
    shared = boxes.intersections(np.stack([xyxy[own], window]), xyxy[others]).sum(0)
    best = np.argsort(-shared, kind="stable")[:MOST_RIVALS]
    return np.append(own, others[best[shared[best] > 0]])


def _neighbours(windows: Floats) -> list[Ints]:
    left, right, _ = touching(windows, windows)
    order = np.lexsort((right, left))
    return np.split(right[order], np.searchsorted(left[order], np.arange(1, len(windows))))


def _without(mask: Crop, others: Sequence[Crop]) -> Crop:
    for other in others:
        shifted = Crop(other.x - mask.x, other.y - mask.y, other.pixels)
        taken = shifted.crop((mask.pixels.shape[1], mask.pixels.shape[0]))
        mask.pixels[taken.window] &= ~taken.pixels
    return Crop.around(mask.pixels, mask.x, mask.y)
