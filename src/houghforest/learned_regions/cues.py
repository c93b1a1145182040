"""Describing a window's masks by cues that name no class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Bools, Floats
from houghforest.jit import kernel
from houghforest.learned_regions import evidence
from houghforest.learned_regions.evidence import POINTS, RIM, Cells
from houghforest.learned_regions.proposals import Masks
from houghforest.learned_regions.windows import OUTWARDS, groups

CONSENSUS = 8
"""A region's box is the mean of the masks' boxes, weighted by this power of their IoU with it."""

CUES, EDGE_CUES = 44, 14
FIT_GUESS = (
    -5.6,
    {
        "log support": 0.3,
        "confidence": 2.0,
        "agreement": 2.0,
        "log agreeing": 0.2,
        "overlap": 0.5,
        "stability": 2.0,
        "quality": 1.5,
        "presence": 1.0,
    },
)
EDGE_GUESS = (
    -8.0,
    {
        "log move": -0.3,
        "log spread": -1.2,
        "presence": 1.2,
        "thickness": -2.0,
        "confidence": -3.0,
        "overlap": 3.5,
        "log cells": 0.35,
    },
)
"""Logits that suit most kinds of objects: of a region's fit, and of how far to trust its edge.
Training starts from them, and with few objects stays near them."""


class Regions(NamedTuple):
    """Candidates for objects, a row for each.

    Attributes:
        xyxy: The region's box.
        detected: The box of the detection that supports it most.
        cues: `(n, CUES)`. The guess comes first, and the others in the order of their names.
        edge_cues: `(n, 4, EDGE_CUES)`, likewise.
        support: `(n, classes)` from the detections of each class.
        tokens: The mean over the mask of `Cells.classes`.
        trust: For the first mask of a detection's own box, its confidence; 0 for the others.
    """

    xyxy: Floats
    detected: Floats
    cues: Floats
    edge_cues: Floats
    support: Floats
    tokens: Floats
    trust: Floats

    @classmethod
    def join(cls, parts: Sequence["Regions"]) -> "Regions":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, rows: Bools) -> "Regions":
        return Regions(*(field[rows] for field in self))

    @property
    def sides(self) -> Floats:
        """The length by which each of the four edges is measured."""
        return np.tile(boxes.sides(self.xyxy + self.detected) / 2, 2)


def describe(masks: Masks, near: Detections, tiles: Sequence[Cells]) -> Regions:
    """`near` are the detections, and `tiles` those of the voters, that touch the masks' window."""
    xyxy, sides, overlap = masks.xyxy, boxes.sides(masks.xyxy), boxes.iou(masks.xyxy, near.xyxy)
    from_tokens, edge_presence, tokens = evidence.read(tiles, xyxy, masks.points)
    best = (near.confidence * overlap**3).argmax(1)
    cues = masks.cues | from_tokens | _from_detections(masks, near, overlap, best)
    cues |= {
        "fill": masks.points.mean((1, 2)),
        "log aspect": np.log(sides[:, 0] / sides[:, 1]),
        "borders": ((xyxy < 2) | (xyxy > np.tile(near.size, 2) - 2)).sum(1),
    }
    cues |= _from_other_masks(masks, cues)

    mutual, firmness = boxes.iou(xyxy, xyxy), (cues["quality"] * cues["stability"]) ** 2 + 1e-6
    close, wide = (_shares(mutual**power * firmness) for power in (CONSENSUS, 3))
    lengths = np.tile(boxes.sides(xyxy + near.xyxy[best]) / 2, 2)
    move = (xyxy - near.xyxy[best]) * OUTWARDS / lengths
    spread = np.stack([(wide * np.abs(edge - edge[:, None])).sum(1) for edge in xyxy.T], 1)
    edges = {
        "outwards": move.clip(0, 0.4),
        "inwards": (-move).clip(0, 0.4),
        "log move": np.log(np.abs(move) + 0.03),
        "log blur": np.log(np.nan_to_num(masks.blur / lengths, nan=0.3).clip(0) + 0.01),
        "log spread": np.log(spread / lengths + 0.01),
        "presence": edge_presence,
        "thickness": np.stack([masks.points[x].mean((1, 2)) for x in evidence.strips(2)], 1),
        "bottom": np.tile([0, 0, 0, 1], (len(xyxy), 1)),
    }
    shared = "quality", "stability", "confidence", "overlap", "log cells"
    edges |= {name: cues[name][:, None].repeat(4, 1) for name in shared}

    support = np.zeros((len(xyxy), len(near.classes)), np.float32)
    for class_id, own in groups(near.class_id).items():
        support[:, class_id] = (overlap[:, own] ** 2 * near.confidence[own]).max(1)
    tables = _table(cues, FIT_GUESS), _table(edges, EDGE_GUESS)
    trust = cues["first"] * cues["prompt's confidence"]
    return Regions(close @ xyxy, near.xyxy[best], *tables, support, tokens, trust)


def _from_detections(
    masks: Masks, near: Detections, overlap: Floats, best: Floats
) -> dict[str, Floats]:
    confidence, rows, boxed = near.confidence, np.arange(len(overlap)), masks.source >= 0
    shared, areas = boxes.intersections(masks.xyxy, near.xyxy), boxes.areas(masks.xyxy)
    cues = {f"support {power}": (confidence * overlap**power).max(1) for power in (1, 3, 8)}
    return cues | {
        "log support": np.log(cues["support 3"] + 0.01),
        "all support": (confidence * overlap**2).sum(1),
        "in a detection": (confidence * shared).max(1) / areas,
        "detections inside": (shared / boxes.areas(near.xyxy)) ** 2 @ confidence,
        "confidence": confidence[best],
        "log confidence": np.log(confidence[best] + 0.01),
        "overlap": overlap[rows, best],
        "log growth": np.log(areas / boxes.areas(near.xyxy)[best]),
        "from a box": boxed,
        "prompt's confidence": confidence[masks.source] * boxed,
        "prompt's overlap": overlap[rows, masks.source] * boxed,
    }


def _from_other_masks(masks: Masks, cues: dict[str, Floats]) -> dict[str, Floats]:
    """The terms of pairs: which masks agree with one, hold it, or are parts of it."""
    within = _shares_within(masks.xyxy, masks.points)
    areas = (cues["fill"] * boxes.areas(masks.xyxy) + 1e-6).astype(np.float32)
    shared = np.where(areas[:, None] < areas, within * areas[:, None], within.T * areas)
    overlap = shared / (areas[:, None] + areas - shared)
    other = masks.prompt[:, None] != masks.prompt
    good, close = cues["quality"] * cues["presence"], np.square(np.square(overlap))
    agreeing, parts = (((x > 0.8) & other).sum(1) for x in (overlap, within.T))
    result = {
        "log agreeing": np.log1p(agreeing),
        "share agreeing": (agreeing + 0.5) / (parts + 1),
        "agreement": ((close * other) @ good + 0.1) / ((within.T * other) @ good + 0.5),
        "agreeing confidence": close @ cues["prompt's confidence"],
    }
    held = (within > 0.8) & (overlap < 0.7)
    for name, merit in ("merit", good * cues["stability"]), ("support", cues["support 3"]):
        for kind, related in ("wholes", held), ("parts", held.T), ("rivals", overlap > 0.5):
            result[f"{name} of {kind}"] = (related * merit.astype(np.float32)).max(1) - merit
    return result


def _table(cues: dict[str, Floats], guess: tuple[float, dict[str, float]]) -> Floats:
    constant, weights = guess
    first = constant + sum(weight * cues[name] for name, weight in weights.items())
    return np.stack([first, *(cues[name] for name in sorted(cues))], -1, dtype=np.float32)


def _shares(weights: Floats) -> Floats:
    return weights / weights.sum(1, keepdims=True)


@kernel
def _shares_within(xyxy: Floats, points: Bools) -> Floats:
    """`[i, j]` is the share of the points of mask `i` that lie in mask `j`."""
    shares, side = np.zeros((len(xyxy), len(xyxy)), np.float32), POINTS - 2 * RIM
    for i in range(len(xyxy)):
        a, total = xyxy[i], max(points[i].sum(), 1)
        for j in range(len(xyxy)):
            b = xyxy[j]
            if a[0] >= b[2] or b[0] >= a[2] or a[1] >= b[3] or b[1] >= a[3]:
                continue
            across, down, count = side / (b[2] - b[0]), side / (b[3] - b[1]), 0
            for y in range(side):
                v = (a[1] + (y + 0.5) * (a[3] - a[1]) / side - b[1]) * down
                for x in range(side if 0 <= v < side else 0):
                    u = (a[0] + (x + 0.5) * (a[2] - a[0]) / side - b[0]) * across
                    if points[i, RIM + y, RIM + x] and 0 <= u < side:
                        count += points[j, RIM + int(v), RIM + int(u)]
            shares[i, j] = count / total
    return shares
