"""The stage that turns detections into prompts, and the judged regions into better detections."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.learned_regions.cues import Regions, describe
from houghforest.learned_regions.evidence import Cells
from houghforest.learned_regions.judge import Judge
from houghforest.learned_regions.prompter import Encoded, Prompter
from houghforest.learned_regions.proposals import propose
from houghforest.learned_regions.windows import TOO_SMALL, assign, groups, sizes
from houghforest.metrics.overlap import touching
from houghforest.storage.schema import stored
from houghforest.tiling.results import Candidates
from houghforest.tiling.suppression import Suppression
from houghforest.training.calibration import Calibration

Result = TypeVar("Result")

PROMPTED = 0.015
"""Weaker detections are no prompts and no support."""

UNJUDGED = 0.3
"""The detections compete with the regions, at this share of their confidence."""

SUPPRESSION = Suppression(same=0.8, softness=0.35, nested=0.0)


@stored("judge suppression calibration")
@dataclass(frozen=True, eq=False)
class Selection:
    """Chooses among the regions of an image, and has its own calibration."""

    judge: Judge
    suppression: Suppression
    calibration: Calibration

    def __call__(self, prompter: Prompter, found: Detections, tiles: Sequence[Cells]) -> Detections:
        """Strongest first, from all the detections of an image and the windows that cover them."""
        judged = regions_in(prompter, found, tiles, self.judge)
        chosen = self.calibration.applied(choose(found, judged, self.suppression))
        return chosen[np.argsort(-chosen.confidence, kind="stable")]


def regions_in(
    prompter: Prompter, found: Detections, tiles: Sequence[Cells], then: Callable[[Regions], Result]
) -> Iterator[Result]:
    """`then` of each window's regions, so that few are in memory at once."""
    found = found[found.confidence >= PROMPTED]
    owners, size = assign(found, prompter.windows), sizes(found.xyxy)
    extents, nearby = boxes.as_boxes([window.box for window in prompter.windows]), []
    for others in found.xyxy, boxes.as_boxes([cells.tile.window for cells in tiles]):
        window, other, _ = touching(extents, others)
        nearby.append({number: np.sort(other[own]) for number, own in groups(window).items()})

    def work(encoded: Encoded, number: int) -> list[Result]:
        near, voters = nearby[0][number], [tiles[i] for i in nearby[1][number]]
        near = near[(owners[near] == number) | (size[near] * encoded.window.zoom >= TOO_SMALL)]
        masks = propose(encoded, found[near], owners[near] == number, voters)
        return [then(describe(masks, found[near], voters))] if masks else []

    return (x for results in prompter.each(work, list(groups(owners))) for x in results)


def choose(found: Detections, judged: Iterable[Candidates], suppression: Suppression) -> Detections:
    """A consistent set, with raw scores."""
    parts = [(found.xyxy, found.class_id, UNJUDGED * found.confidence), *(x[:3] for x in judged)]
    xyxy, class_id, scores = map(np.concatenate, zip(*parts, strict=True))
    xyxy = boxes.clip(xyxy, found.size)
    every = replace(found, xyxy=xyxy, class_id=class_id, confidence=scores, outlines=None)
    every = every[boxes.sides(xyxy).min(1) > 0]
    scores = suppression.scores(every.xyxy, every.confidence, every.class_id)
    return replace(every, confidence=scores)[scores > 0]
