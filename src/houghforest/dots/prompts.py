"""SAM's regions at the dots, and which of its four answers is the object."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.dots.blocks import blocks
from houghforest.learned_regions.prompter import Answer, Encoded, bounds, without_crumbs
from houghforest.learned_regions.windows import MOST_ZOOM, SIDE, USUAL_ZOOM, Window, sizes
from houghforest.training.logistic import sigmoid

SMALL, MARGIN = 14, 96
"""In SAM's pixels: a smaller guess asks for more zoom, and then gets this much around it."""

REACH = 3
"""The box that SAM is told to expect, as a multiple of the guess, which may be of a part."""

PROMPT_COST = 0.01
"""As a share of encoding a usual window."""

WEIGHTS = {
    "constant": -0.1,
    "stability": 3.5,
    "off centre": -5.25,
    "dots on it": -1.5,
    "dots in its box": -1.1,
    "octaves above the guess": 0.65,
    "sides cut off": -0.85,
}
"""The log odds that a mask's box is the object's, as fitted to boxes that people drew."""


class Job(NamedTuple):
    """A window of an image, and the objects to ask about there."""

    image: int
    window: Window
    objects: Ints

    @property
    def cost(self) -> float:
        return self.window.cost + PROMPT_COST * len(self.objects)


def windows(guesses: Floats, size: tuple[int, int]) -> Iterator[tuple[Window, Ints]]:
    """The whole image for the boxes that are large enough in it, and parts of it for the others."""
    base = min(SIDE / np.sqrt(np.prod(size, dtype=float)), USUAL_ZOOM)
    levels = np.ceil(np.log2(SMALL / base / sizes(guesses)))
    levels = levels.clip(0, np.floor(np.log2(MOST_ZOOM / base)))
    for level in np.unique(levels):
        own, margin = np.flatnonzero(levels == level), MARGIN if level else np.inf
        points, side = boxes.centres(guesses[own]), SIDE if level else np.inf
        for window, which in blocks(points, size, float(base * 2**level), side, margin):
            yield window, own[which]


def region(
    encoded: Encoded, guess: Floats, doubt: float, others: Floats, size: tuple[int, int]
) -> tuple[Floats, float]:
    """The box of the object at the centre of `guess`, and the chance that it is right.

    Args:
        doubt: By how many octaves the guess may be wrong.
        others: The points of the other objects.
    """
    point = boxes.centres(guess)
    answer = encoded.ask(boxes.from_centres(point, np.full(2, REACH * sizes(guess))), point)
    best, chance = guess, 0.0
    for box, cues in _cues(answer, guess, others, size):
        odds = np.dot([WEIGHTS[name] for name in cues], list(cues.values()))
        odds -= (np.log2(sizes(box) / sizes(guess)) / doubt) ** 2 / 2
        if (own := float(sigmoid(odds))) > chance:
            best, chance = box, own
    return best, chance


def _cues(
    answer: Answer, guess: Floats, others: Floats, size: tuple[int, int]
) -> Iterator[tuple[Floats, dict[str, float]]]:
    """For each mask that is not empty. One that fills its window on a side may go on for ever."""
    lattice, extent = answer.lattice, answer.lattice.extent
    others = others[((others > extent[:2]) & (others < extent[2:])).all(1)]
    border = np.array([0, 0, *size])
    for logits in map(without_crumbs, answer.logits):
        (box,) = boxes.clip(bounds(logits, lattice), size)
        if not (sides := boxes.sides(box)).min() >= 1:
            continue
        offsets = (np.vstack([boxes.centres(guess), others]) - boxes.centres(box)) / sides
        distances, at_border = 2 * np.hypot(*offsets.T), np.abs(box - border) < 2
        open_sides = (np.abs(box - extent) < lattice.cell.max() / 2) & ~at_border
        cues = {
            "constant": 1,
            "stability": np.count_nonzero(logits > 1) / np.count_nonzero(logits > -1),
            "off centre": min(distances[0], 2),
            "dots on it": np.log1p(np.count_nonzero(lattice.at(logits[..., None], others) > 0)),
            "dots in its box": np.log1p(np.count_nonzero(distances[1:] < 1)),
            "octaves above the guess": np.clip(np.log2(sizes(box) / sizes(guess)), -3, 1.5),
            "sides cut off": max(at_border.sum() - 1, 0) + 2 * open_sides.sum(),
        }
        yield box, cues
