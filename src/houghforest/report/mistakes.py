"""The worst misses and false alarms of an evaluation, each with a close-up and a likely reason."""

import base64
import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Floats
from houghforest.metrics.matching import Matches, fits
from houghforest.metrics.precision import class_names
from houghforest.report.viewing import CloseUp, close_ups
from houghforest.runtime import Workers

TILE_SIDE = 144
MOST_TILES = 600
"""In the whole page. At about 5 kB each, they bound its size whatever the number of images."""
MOST_PER_GALLERY = 48
"""Misses, or false alarms, of one class."""
NEAR, SAME = 0.1, 0.5
"""The fit from which two boxes are about the same place, and the same object."""
DOT_SIDE = 24
FAINT = 0.05
"""A detection below this confidence explains nothing."""


class Mistake(NamedTuple):
    """`number` is the labelled object's for a miss, and the detection's for a false alarm.

    A miss's confidence is that of the weak detection that found it after all, or 0.
    """

    rank: tuple[float, float]
    kind: str
    name: str
    confidence: float
    image: int
    number: int


def worst_mistakes(matches: Sequence[Matches], workers: Workers) -> list[dict[str, Any]]:
    """The tiles of the galleries, worst first."""
    galleries = defaultdict(list)
    for image, each in enumerate(matches):
        for mistake in _mistakes(image, each):
            galleries[mistake.kind, mistake.name].append(mistake)
    share = np.clip(MOST_TILES // (2 * len(class_names(matches))), 1, MOST_PER_GALLERY)
    chosen = sorted(m for gallery in galleries.values() for m in heapq.nsmallest(share, gallery))
    by_image = defaultdict(list)
    for mistake in chosen[:MOST_TILES]:
        by_image[mistake.image].append(mistake)

    def tiles_of(image: int) -> dict[Mistake, dict[str, Any]]:
        own, each = by_image[image], matches[image]
        xyxy = boxes.as_boxes([_box(mistake, each) for mistake in own])
        views = close_ups(each.sample.read(), xyxy, TILE_SIDE)
        return {m: _tile(m, each, view) for m, view in zip(own, views, strict=True)}

    parts = workers.map(tiles_of, by_image, "Drawing mistakes")
    tiles = {mistake: tile for part in parts for mistake, tile in part.items()}
    return [tiles[mistake] for mistake in sorted(tiles)]


def _mistakes(image: int, matches: Matches) -> Iterator[Mistake]:
    found, truth = matches.found, matches.sample.objects
    found_with = np.append(found.confidence, 0)[matches.finder].tolist()
    # Of the objects that were never found, the largest are the least excusable.
    areas = (boxes.areas(truth.xyxy) / np.prod(found.size)).tolist()
    for i in np.flatnonzero(matches.wanted).tolist():
        name = truth.classes[truth.class_id[i]]
        yield Mistake((found_with[i], -areas[i]), "miss", name, found_with[i], image, i)
    for i in np.flatnonzero(matches.judged & ~matches.hit & (found.confidence >= FAINT)).tolist():
        confidence, name = float(found.confidence[i]), found.classes[found.class_id[i]]
        yield Mistake((-confidence, 0), "false alarm", name, confidence, image, i)


def _box(mistake: Mistake, matches: Matches) -> Floats:
    side = matches.sample.objects if mistake.kind == "miss" else matches.found
    box = side.xyxy[mistake.number]
    if boxes.areas(box):
        return box
    # A dot is shown in a box like those of the strongest detections.
    like = boxes.sides(matches.found.xyxy[: len(side)])
    return boxes.from_centres(box[:2], np.median(like, 0) if len(like) else np.full(2, DOT_SIDE))


def _tile(mistake: Mistake, matches: Matches, view: CloseUp) -> dict[str, Any]:
    found, truth, box = matches.found, matches.sample.objects, _box(mistake, matches)
    if mistake.kind == "miss":
        others = found[found.confidence >= FAINT]
        which, _, fit = fits(others, truth[mistake.number], np.zeros(1, bool))
        rival, best = _closest(others[which], fit)
        reason = _why_missed(mistake, rival, best)
    else:
        _, which, fit = fits(found[mistake.number], truth, np.zeros(len(truth), bool))
        rival, best = _closest(truth[which], fit)
        reason = _why_false(mistake, rival, best)
    jpeg = BytesIO()
    Image.fromarray(view.rgb).save(jpeg, "JPEG", quality=75, optimize=True)
    return {
        "kind": mistake.kind,
        "name": mistake.name,
        "confidence": mistake.confidence,
        "file": matches.sample.name,
        "at": boxes.centres(box).round().tolist(),
        "reason": reason,
        "boxes": view.fractions(np.vstack([box, boxes.widened(rival.xyxy, 3)])).round(3).tolist(),
        "jpeg": base64.b64encode(jpeg.getvalue()).decode(),
    }


def _closest(others: Detections, fit: Floats) -> tuple[Detections, float]:
    """The one object that fits best, or none if none is near, and its fit."""
    best = float(fit.max(initial=0))
    return others[int(fit.argmax()) if best >= NEAR else slice(0)], best


def _why_missed(mistake: Mistake, rival: Detections, fit: float) -> str:
    if mistake.confidence > 0:
        return "below the threshold"
    if fit < SAME:
        return "no box fits" if len(rival) else "nothing detected here"
    if rival.class_name[0] != mistake.name:
        return f"taken for {rival.class_name[0]}"
    return "two labels, one box"


def _why_false(mistake: Mistake, rival: Detections, fit: float) -> str:
    if fit < SAME:
        return "fits no label" if len(rival) else "nothing labelled here"
    if rival.class_name[0] != mistake.name:
        return f"labelled as {rival.class_name[0]}"
    return "a second box on one object"
