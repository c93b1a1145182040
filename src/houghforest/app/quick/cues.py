"""What speaks for and against a region, in terms that name no class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.app.quick.looks import LAYOUT, RING, Looks, Whitening, layout_cells, ring_cells
from houghforest.app.quick.maps import ACROSS, CENTRE, CLASSES, DOWN, ON_OBJECT, Example
from houghforest.app.quick.scene import Scene, points_in
from houghforest.data import boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.learned_regions.windows import groups
from houghforest.metrics.overlap import best_overlap

PRIOR = {
    "constant": -2.54,
    "ground is known": -0.43,
    "likeness": 2.85,
    "like a rejected one": -0.85,
    "like in layout": 3.33,
    "like in surroundings": -0.64,
    "surrounded by the like": -0.6,
    "unlike in evenness": -1.61,
    "larger": 0.83,
    "smaller": 0.02,
    "smaller at the border": 0.44,
    "odd size": -0.5,
    "other aspect": -0.65,
    "odd aspect": -0.09,
    "strength": 0.49,
    "enough strength": 1.01,
    "greatest strength": -3.68,
    "strength around": -0.63,
    "centre": 1.18,
    "votes agree": 1.04,
    "votes on both axes": 0.53,
    "votes from around": -0.72,
    "outlined": 1.78,
    "outlines fit the labels": 3.15,
    "quality": 1.14,
    "stability": 0.28,
    "seconded": 2.82,
    "seconded outline": -1.4,
    "log agreeing": 0.34,
    "in an object": -1.82,
}
"""The weight of each cue before any label, from `benchmarks.labelling prior`."""

MOST_EXEMPLARS = 400
USUAL_FIT = 0.75
"""The IoU of a label with the best of SAM's regions."""


class Regions(NamedTuple):
    """The candidates of a scene. Plain boxes at the maps' peaks have no ring, and no `facts`."""

    xyxy: Floats
    points: Floats
    facts: Floats
    rings: list[Floats | None]


class Exemplars(NamedTuple):
    """The labelled objects, or some of very many.

    Attributes:
        example: The number of the example that holds each.
        wrong: `Looks.inside` of the rejected proposals.
        outlined: How well SAM's regions fit the labels, as a mean IoU.
        know_ground: Whether any area is finished.
    """

    xyxy: Floats
    class_id: Ints
    example: Ints
    looks: Looks
    wrong: Floats
    whitening: Whitening
    outlined: float
    know_ground: bool

    @classmethod
    def of(cls, examples: Sequence[Example], whitening: Whitening) -> "Exemplars":
        def looks(scene: Scene, xyxy: Floats) -> Looks:
            return Looks.of(scene, xyxy, points_in(xyxy), whitening)

        xyxy = np.vstack([each.xyxy for each in examples])
        class_id = np.concatenate([each.class_id for each in examples])
        example = np.repeat(np.arange(len(examples)), [len(each.xyxy) for each in examples])
        # Each class gives its latest objects in turn, so that a rare one loses none.
        turn = np.zeros(len(class_id), int)
        for members in groups(class_id).values():
            turn[members] = np.arange(len(members))
        kept = np.sort(np.argsort(turn, kind="stable")[:MOST_EXEMPLARS])
        xyxy, class_id, example = xyxy[kept], class_id[kept], example[kept]
        own = [(each.scene, xyxy[example == number]) for number, each in enumerate(examples)]
        fits = [best_overlap(ours, scene.boxes)[0] for scene, ours in own if scene.candidates]
        return cls(
            xyxy,
            class_id,
            example,
            Looks.join([looks(*each) for each in own]),
            np.vstack([looks(each.scene, each.rejected).inside for each in examples]),
            whitening,
            float(np.concatenate([*fits, [USUAL_FIT]]).mean()),
            any(len(each.complete) for each in examples),
        )


def describe(
    scene: Scene, maps: Floats, regions: Regions, known: Exemplars, hidden: Bools | None = None
) -> tuple[dict[str, Floats], Looks, Ints]:
    """The cues of each region, its looks and its class.

    `hidden` is `(regions, exemplars)`, the pairs that may not be compared.
    """
    xyxy, held_out = regions.xyxy, hidden is not None
    looks = Looks.of(scene, xyxy, regions.points, known.whitening)
    penalty = np.float32(2) * (False if hidden is None else hidden)
    alike, unlike = looks.inside @ known.looks.inside.T - penalty, looks.inside @ known.wrong.T
    # A rejected proposal would find itself.
    unlike[held_out & (unlike > 0.97)] = 0
    by_class = maps[scene.cells(regions.points), CLASSES:].mean(1)
    votes = [alike[:, known.class_id == c].max(1, initial=-1) for c in range(by_class.shape[1])]
    class_id = (by_class + 2 * np.transpose(votes)).argmax(1)

    def nearest(cosines: Floats) -> Floats:
        return (cosines - penalty).max(1).clip(0)

    likeness = alike.max(1).clip(0)
    cues = {
        "constant": np.ones(len(xyxy)),
        "ground is known": np.full(len(xyxy), known.know_ground),
        "likeness": likeness,
        "like a rejected one": (unlike.max(1, initial=0) - likeness + 0.1).clip(0),
        "like in layout": nearest(looks.like_layout(known.looks)),
        "like in surroundings": nearest(looks.around @ known.looks.around.T),
        "surrounded by the like": nearest(looks.around @ known.looks.whitened.T),
        "unlike in evenness": np.abs(looks.evenness - known.looks.evenness.mean()),
    }
    kin = np.exp(5 * alike) * np.where(class_id[:, None] == known.class_id, 1, 0.05)
    cues |= _from_shape(scene, xyxy, known.xyxy, kin / kin.sum(1, keepdims=True))
    cues |= _from_maps(scene, maps, regions)
    cues |= _from_outlines(regions, known.outlined, cues["centre"] * likeness)
    return cues, looks, class_id


def _from_shape(scene: Scene, xyxy: Floats, known: Floats, kin: Floats) -> dict[str, Floats]:
    """Against the labelled boxes, weighted by `kin`."""
    ways = np.array([[0.5, 1], [0.5, -1]])
    ours, theirs = (np.log(boxes.sides(each)) @ ways for each in (xyxy, known))
    mean = kin @ theirs
    spreads = np.sqrt((kin @ theirs**2 - mean**2).clip(0) + 0.02 + 0.15 / len(known))
    size, aspect = (ours - mean).clip(-2, 2).T
    odd_size, odd_aspect = np.log1p(((ours - mean) / spreads) ** 2).T
    at_border = (np.abs(xyxy - scene.tile.window) < np.tile(scene.tile.step, 2) / 2).any(1)
    return {
        "larger": size.clip(0),
        "smaller": (-size).clip(0),
        "smaller at the border": (-size).clip(0) * at_border,
        "odd size": odd_size,
        "other aspect": np.abs(aspect),
        "odd aspect": odd_aspect,
    }


def _from_maps(scene: Scene, maps: Floats, regions: Regions) -> dict[str, Floats]:
    xyxy, points = regions.xyxy, regions.points
    centres, inside = boxes.centres(xyxy), maps[scene.cells(points)]
    around, parts = maps[ring_cells(scene, xyxy)], maps[layout_cells(scene, xyxy)]
    strength = np.maximum(inside[..., ON_OBJECT], inside[..., CLASSES:].max(2)).clip(-0.3, 1.5)
    strength, place = strength.mean(1), slice(ACROSS, DOWN + 1)
    offsets, votes = (points - centres[:, None]) / boxes.sides(xyxy)[:, None], inside[..., place]
    spreads = (votes**2).sum((1, 2)) * (offsets**2).sum((1, 2))
    return {
        "strength": strength,
        "enough strength": np.minimum(strength, 0.7),
        "greatest strength": np.full(len(xyxy), min(strength.max(initial=0), 1)),
        "strength around": around[..., ON_OBJECT].clip(-0.3, 1.5).mean(1),
        "centre": maps[scene.cells(centres), CENTRE].clip(-0.3, 2),
        "votes agree": (votes * offsets).sum((1, 2)) / np.sqrt(spreads + 1e-9),
        "votes on both axes": (parts[..., place] * LAYOUT).mean(1).min(1).clip(-0.5, 0.5),
        "votes from around": (around[..., place] * RING).sum(2).mean(1).clip(-1, 1),
    }


def _from_outlines(regions: Regions, fit: float, promise: Floats) -> dict[str, Floats]:
    """What SAM says of a region, and which other regions agree with it or hold it."""
    xyxy, (outlined, quality, stability) = regions.xyxy, regions.facts.T
    overlap, sizes = boxes.iou(xyxy, xyxy), boxes.areas(xyxy)
    seconded = (overlap * (outlined[:, None] != outlined)).max(1, initial=0)
    holds = (boxes.intersections(xyxy, xyxy) > 0.8 * sizes) & (sizes < 0.55 * sizes[:, None])
    return {
        "outlined": outlined,
        "outlines fit the labels": (outlined - 0.5) * (fit - USUAL_FIT),
        "quality": outlined * (quality - 0.7),
        "stability": outlined * (stability - 0.7),
        "seconded": seconded,
        "seconded outline": seconded * outlined,
        "log agreeing": np.log((overlap > 0.6).sum(1).clip(1)),
        "in an object": (holds.T * (promise * quality).clip(0, 1)).max(1, initial=0),
    }
