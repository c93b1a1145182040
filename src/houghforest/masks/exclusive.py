"""Giving each pixel to one detection, and noticing the detections that are left with none."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from houghforest.data import Crop, Detections, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.metrics.overlap import neighbours, touching
from houghforest.runtime import Workers
from houghforest.stages import Outliner
from houghforest.tiling.results import TileResult
from houghforest.tiling.views import Picture

CHECKED = 0.1
"""Detections from this confidence are checked, and every learned threshold is above it. A duplicate
falls just under it, to the head of the guesses that are not counted."""

SUSPECT = 0.5
"""A detection is checked where earlier boxes cover this much of its own."""

COVERED, SLIVER = 0.6, 0.35
"""Earlier masks cover the first share of a duplicate's usual mask, and leave it less of its own
mask than the second share of that area."""

WITHIN, LARGER = 0.8, 4
"""An inner object lies this far within a box of another class that is that many times larger."""

NOTHING = Crop(0, 0, np.zeros((0, 0), bool))


def share_out(
    outliner: Outliner,
    picture: Picture,
    found: Detections,
    results: Sequence[TileResult],
    thresholds: Floats,
    wanted: Bools,
    masks: bool,
    workers: Workers,
    better: Callable[[Mapping[int, Crop]], Mapping[int, Crop]] | None = None,
) -> Detections:
    """The wanted detections, with duplicates demoted. No result depends on which are wanted.

    Args:
        outliner: The model's.
        picture: The image.
        found: The wanted ones, all stronger ones and all from `CHECKED`, strongest first.
        results: As the outliner condensed them.
        thresholds: The learned one of each class.
        wanted: Those to report.
        masks: Whether to give them masks, of which no two overlap.
        workers: Share out the drawing.
        better: Improves some of the outliner's masks. Duplicates are told without it.
    """
    turn = np.argsort(np.argsort(~_inner(found, thresholds), kind="stable"))
    # A mask is what the earlier ones leave, and classes have different thresholds.
    needed = turn <= turn[wanted].max(initial=-1)
    suspects = _suspects(found, turn, needed if masks else wanted)
    drawn = {*np.flatnonzero(needed & masks).tolist(), *suspects}
    drawn |= {other for earlier in suspects.values() for other in earlier}
    own: dict[int, Crop] = {}
    if drawn:
        draw, given = outliner.drawing(picture, found, results), found.crops
        own = dict(zip(drawn, workers.map(lambda i: given[i] or draw(i), drawn), strict=True))

    def usual(i: int) -> Crop:
        return outliner.usual_mask(found.xyxy[i], found.class_id[i]).crop(picture.size)

    duplicate = np.zeros(len(found), bool)
    for i, earlier in suspects.items():
        shape, taken = usual(i), [own[j] for j in earlier]
        covered = without(shape, taken).area <= (1 - COVERED) * shape.area
        duplicate[i] = covered and without(own[i], taken).area < SLIVER * shape.area
    demoted = CHECKED * (0.9 + 0.09 * found.confidence)
    found = replace(found, confidence=np.where(duplicate, demoted, found.confidence))
    if not masks:
        return found[wanted]

    order = [i for i in np.argsort(turn).tolist() if needed[i] and not duplicate[i]]
    shapes = {i: usual(i) if found.confidence[i] >= CHECKED else NOTHING for i in order}
    own |= better({i: own[i] for i in order}) if better else {}
    final = _in_turn(order, own, shapes)
    return replace(found, outlines=[final.get(i, NOTHING) for i in range(len(found))])[wanted]


def without(mask: Crop, others: Iterable[Crop]) -> Crop:
    """The pixels of a mask that are in none of the others."""
    pixels = mask.pixels.copy()
    for other in others:
        taken = Crop(other.x - mask.x, other.y - mask.y, other.pixels).crop(pixels.shape[::-1])
        pixels[taken.window] &= ~taken.pixels
    return Crop.around(pixels, mask.x, mask.y)


def _inner(found: Detections, thresholds: Floats) -> Bools:
    """A nucleus in its cell is no duplicate, so it takes its pixels before the cell does."""
    sure = np.flatnonzero(found.confidence >= thresholds[found.class_id])
    xyxy, classes, inner = found.xyxy[sure], found.class_id[sure], np.zeros(len(found), bool)
    (part, whole, shared), areas = touching(xyxy, xyxy), boxes.areas(xyxy)
    inside = (shared >= WITHIN * areas[part]) & (areas[whole] >= LARGER * areas[part])
    inner[sure[part[inside & (classes[part] != classes[whole])]]] = True
    return inner


def _suspects(found: Detections, turn: Ints, asked: Bools) -> dict[int, list[int]]:
    """Those of the asked that may be duplicates, each with the earlier ones that it touches."""
    xyxy = found.xyxy[found.confidence >= CHECKED]
    own, other, shared = touching(xyxy, xyxy)
    earlier = turn[other] < turn[own]
    covered = np.bincount(own, shared * earlier, len(xyxy)) >= SUSPECT * boxes.areas(xyxy)
    suspects: dict[int, list[int]] = {}
    for i, j in np.c_[own, other][earlier & covered[own] & asked[own]].tolist():
        suspects.setdefault(i, []).append(j)
    return suspects


def _in_turn(
    order: Sequence[int], own: Mapping[int, Crop], shapes: Mapping[int, Crop]
) -> dict[int, Crop]:
    """What the earlier masks leave of each; where that is a sliver, of its usual shape."""
    corners = np.reshape([(own[i].box, shapes[i].box) for i in order], (-1, 2, 4)).astype(float)
    corners[boxes.areas(corners) == 0] = np.inf, np.inf, -np.inf, -np.inf
    near = neighbours(np.hstack([corners[..., :2].min(1), corners[..., 2:].max(1)]))
    final: list[Crop] = []
    for place, i in enumerate(order):
        taken = [final[j] for j in near[place].tolist() if j < place]
        left = without(own[i], taken)
        if left.area < SLIVER * shapes[i].area:
            left = max(left, without(shapes[i], taken), key=lambda mask: mask.area)
        final.append(left)
    return dict(zip(order, final, strict=True))
