"""Prompting SAM in one window: with the detections' boxes, and with points that vote."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.learned_regions.evidence import POINTS, REACH, RIM, Cells
from houghforest.learned_regions.prompter import Answer, Encoded, bounds, without_crumbs
from houghforest.learned_regions.windows import OUTWARDS, sizes
from houghforest.masks.lattice import Lattice
from houghforest.metrics.overlap import best_overlap
from houghforest.tiling.suppression import distinct

BOXES, BOXES_AN_OBJECT, POINTS_ANYWAY, MOST_PROMPTS = 20, 3, 6, 400
"""The prompts of a window. It gets one more point for each object that it is expected to hold."""

SAME_PROMPT = 0.9
LEAST_PRESENCE, LEAST_PROMISE, SPACING = 0.25, 0.15, 0.6
"""A point's promise is its presence, less within `SPACING` object sizes of earlier ones."""

FIRM = 1.5
"""An edge is sharp if it moves little between the logits `FIRM` and `-FIRM`."""


class Masks(NamedTuple):
    """SAM's masks in a window.

    Attributes:
        points: `(n, POINTS, POINTS)`, each mask in its box and a rim around that.
        blur: `(n, 4)`, how far each edge is in doubt, in pixels.
        prompt: The number of the prompt that gave it. Those of boxes come first.
        source: The detection whose box that was, or -1 for a point.
    """

    xyxy: Floats
    points: Bools
    blur: Floats
    prompt: Ints
    source: Ints
    cues: dict[str, Floats]


def propose(encoded: Encoded, near: Detections, own: Bools, tiles: Sequence[Cells]) -> Masks | None:
    """For the `own` among the detections `near` a window, which come strongest first."""
    expected = near.confidence[own].sum()
    chosen = distinct(near.xyxy, near.confidence * own, SAME_PROMPT)
    chosen = chosen[: min(int(BOXES + BOXES_AN_OBJECT * expected), MOST_PROMPTS)]
    prompts: list[tuple[Floats, Floats | None]] = [(near.xyxy[i], None) for i in chosen]
    voters = _voters(encoded, near, own, tiles)
    prompts += _spread(voters, min(int(POINTS_ANYWAY + expected), MOST_PROMPTS))
    rows = [
        (number, *mask)
        for number, prompt in enumerate(prompts)
        for mask in _masks(encoded.ask(*prompt), near.size)
    ]
    if not rows:
        return None
    prompt, xyxy, points, blur, cues = map(np.array, zip(*rows, strict=True))
    source = np.append(chosen, -1)[np.minimum(prompt, len(chosen))]
    named = {name: np.array([each[name] for each in cues], float) for name in cues[0]}
    return Masks(xyxy, points, blur, prompt, source, named)


def _voters(encoded: Encoded, near: Detections, own: Bools, tiles: Sequence[Cells]) -> Floats:
    """Those in the window whose votes are most like one of its own detections."""
    voters, box = np.concatenate([x.voters(LEAST_PRESENCE) for x in tiles]), encoded.window.box
    voters = voters[((voters[:, :2] > box[:2]) & (voters[:, :2] < box[2:])).all(1)]
    overlap, detection = best_overlap(voters[:, 3:], near.xyxy)
    return voters[own[detection] & (overlap > 0)]


def _spread(voters: Floats, most: int) -> list[tuple[Floats, Floats]]:
    """The votes and the places of some that are sure and far apart."""
    apart = np.ones(len(voters))
    chosen: list[tuple[Floats, Floats]] = []
    while len(chosen) < most and (promise := apart * voters[:, 2]).max(initial=0) > LEAST_PROMISE:
        point, _, vote = np.split(voters[promise.argmax()], [2, 3])
        apart = np.minimum(apart, np.hypot(*(voters[:, :2] - point).T) / (SPACING * sizes(vote)))
        chosen.append((vote, point))
    return chosen


def _masks(answer: Answer, size: tuple[int, int]) -> Iterator[tuple]:
    """Those that are not empty, each with the fields of `Masks` that it alone decides."""
    lattice, flat = answer.lattice, (answer.logits > 0).reshape(len(answer.logits), -1)
    shared = flat.astype(np.float32) @ flat.T
    areas = shared.diagonal()
    likeness = (shared / (areas[:, None] + areas - shared).clip(1)).mean(1)
    open_sides = (lattice.extent > 1) & (lattice.extent < np.tile(size, 2) - 1)
    for kind in np.flatnonzero(areas >= 2):
        logits = without_crumbs(answer.logits[kind])
        box, firm, loose = boxes.clip(bounds(logits, lattice, (0, FIRM, -FIRM)), size)
        if (sides := boxes.sides(box)).min() < 0.5:
            continue
        around = boxes.from_centres(boxes.centres(box), REACH * sides)
        points = np.zeros((POINTS, POINTS), bool)
        sampled = Lattice(around, (POINTS, POINTS)).resample(logits, lattice)
        points[RIM:-RIM, RIM:-RIM] = sampled[RIM:-RIM, RIM:-RIM] > 0
        inside = logits[logits > 0]
        cues = {
            "first": kind == 0,
            "quality": answer.quality[kind],
            "relative quality": answer.quality[kind] - answer.quality.max(),
            "stability": np.count_nonzero(inside > 1) / np.count_nonzero(logits > -1),
            "logit": inside.mean(),
            "whole": len(inside) / areas[kind],
            "like its siblings": likeness[kind],
            "cut off": np.count_nonzero(open_sides & (np.abs(box - lattice.extent) < 1e-3)),
            "log cells": np.log(len(inside)),
        }
        yield box, points, (loose - firm) * OUTWARDS, cues
