"""The quick model: maps say where to ask SAM, and a logistic curve judges each of its regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.app.quick.maps import (
    ACROSS,
    CENTRE,
    CLASSES,
    DOWN,
    ON_OBJECT,
    Example,
    Maps,
    within,
)
from houghforest.app.quick.scene import SAMPLES, Scene, points_in
from houghforest.data import Detections, Polygons, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.metrics.overlap import best_overlap
from houghforest.training.logistic import fit_logistic, sigmoid

PRIOR = np.array([
    -6.76, 0.6, 0.82, -0.99, -0.23, -1.75, 1.98, 0.75, 0.77, 3.91, -0.31, -0.61, 1.17, 0.16,
    -0.68, 0.1, -0.45, 3.14, 1.42, 0.22, 1.59, -0.92, -0.17, 5.15, -3.34, -0.04, -1.2, -2.68,
])  # fmt: skip
"""The weights of `QuickModel.cues` before any label, from `benchmarks.labelling prior`."""
STIFFNESS = 15.0
PROMISING = 0.4
"""SAM is asked where the maps reach this, or this share of their highest value."""
FAINTEST = 0.03
MOST_EXEMPLARS, MOST_JUDGED = 600, 3000


class Regions(NamedTuple):
    """The candidates of a scene. Plain boxes at the maps' peaks have no ring, and no `facts`."""

    xyxy: Floats
    points: Floats
    facts: Floats
    rings: list[Floats | None]


@dataclass(frozen=True, eq=False)
class QuickModel:
    """What the examples teach.

    Attributes:
        xyxy: The labelled objects, with their `class_id`, `looks` and the example that `owns` each.
        wrong: The looks of the rejected proposals, and `wrong_xyxy` their boxes.
        weights: Of the `cues`.
    """

    examples: Sequence[Example]
    maps: Maps
    mean: Floats
    xyxy: Floats
    class_id: Ints
    looks: Floats
    owner: Ints
    wrong: Floats
    weights: Floats

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> "QuickModel":
        """From at least two objects. Earlier examples count first."""
        total = np.sum([each.moments.gram[-1] for each in examples], axis=0)
        mean = total[:-1] / total[-1]
        looks = np.vstack([_looks(each.scene, points_in(each.xyxy), mean) for each in examples])
        wrong = np.vstack([_looks(e.scene, points_in(e.rejected), mean) for e in examples])
        xyxy = np.vstack([each.xyxy for each in examples])
        class_id = np.concatenate([each.class_id for each in examples])
        owner = np.repeat(np.arange(len(examples)), [len(each.xyxy) for each in examples])
        kept = np.linspace(0, len(xyxy) - 1, min(len(xyxy), MOST_EXEMPLARS)).astype(int)
        known = xyxy[kept], class_id[kept], looks[kept], owner[kept]
        model = cls(examples, Maps.learn(examples), mean, *known, wrong, PRIOR)
        cues, targets = model.verdicts()
        if not len(cues):
            return model
        prior = np.append(PRIOR, 0)
        stiffness = np.append(np.full(len(PRIOR), STIFFNESS), 0.01)
        return replace(model, weights=fit_logistic(cues, targets, prior, stiffness)[:-1])

    def verdicts(self) -> tuple[Floats, Floats]:
        """The held-out cues of the candidates that the labels judge, and how well each fits.

        Those that are judged only because they touch a label are no fair sample of the candidates.
        A last column marks them, so that they teach which region is best and not how many are good.
        """
        cues, targets = [np.zeros((0, len(PRIOR) + 1))], [np.zeros(0)]
        for number, (each, maps) in enumerate(zip(self.examples, self.maps.held_out, strict=True)):
            if sum(map(len, targets)) > MOST_JUDGED:
                break
            regions = self.regions(each.scene, maps)
            overlap, centres = best_overlap(regions.xyxy, each.xyxy)[0], boxes.centres(regions.xyxy)
            fair = within(centres, each.complete)
            fair |= best_overlap(regions.xyxy, each.rejected)[0] > 0.7
            judged = (fair & ~within(centres, each.ignored)) | (overlap > 0.25)
            cues.append(np.c_[self.cues(each.scene, maps, regions, number)[0], ~fair][judged])
            targets.append(fit_of(overlap[judged]))
        return np.vstack(cues), np.concatenate(targets)

    def search(self, scene: Scene, most: int) -> bool:
        """Ask SAM for up to `most` more regions. Returns whether more are worth asking for."""
        maps = self.maps.of(scene)
        promise = (maps[:, CENTRE] + maps[:, CLASSES:].max(1)).reshape(scene.asked.shape) / 2
        promise -= PROMISING * np.clip(promise.max(), 0.3, 1)
        sides = boxes.sides(self.xyxy)
        longest = max(np.quantile(sides.max(1), 0.95), 1.5 * np.median(sides.max(1)))
        return scene.ask(promise, np.quantile(sides, 0.25, axis=0), longest, most)

    def propose(self, scene: Scene, classes: tuple[str, ...], size: tuple[int, int]) -> Detections:
        """Every candidate of the scene's core that is not hopeless. They may overlap."""
        maps = self.maps.of(scene)
        regions = self.regions(scene, maps)
        cues, class_id = self.cues(scene, maps, regions)
        outlines = [None if ring is None else Polygons([ring]) for ring in regions.rings]
        confidence, xyxy = sigmoid(cues @ self.weights), boxes.clip(regions.xyxy, size)
        found = Detections(xyxy, class_id, confidence, classes, size, outlines)
        return found[(confidence > FAINTEST) & scene.tile.owns(boxes.centres(xyxy))]

    def regions(self, scene: Scene, maps: Floats) -> Regions:
        """SAM's, and at each peak the box of the objects that look most alike."""
        centre = maps[:, CENTRE].reshape(scene.asked.shape)
        peak = (centre >= cv2.dilate(centre, np.ones((3, 3)))) & (
            centre > PROMISING * min(centre.max(), 1)
        )
        rows, columns = np.nonzero(peak)
        mass, (y, x) = centre.clip(1e-6) ** 2, np.indices(centre.shape, np.float32) + 0.5
        total, x, y = (cv2.blur(mass * each, (3, 3))[rows, columns] for each in (1, x, y))
        middles = scene.tile.to_image(np.c_[x, y] / total[:, None])
        alike = np.exp(10 * _looks(scene, middles[:, None], self.mean) @ self.looks.T)
        sides = np.exp(alike @ np.log(boxes.sides(self.xyxy)) / alike.sum(1, keepdims=True))
        plain, own = boxes.from_centres(middles, sides), list(scene.candidates)
        facts = [(1, each.region.quality, each.region.stability, each.fill) for each in own]
        points = np.reshape([each.points for each in own], (-1, SAMPLES, 2))
        return Regions(
            np.vstack([boxes.as_boxes([each.region.box for each in own]), plain]),
            np.vstack([points, points_in(plain)]),
            np.vstack([np.reshape(facts, (-1, 4)), np.zeros((len(plain), 4))]),
            [*(each.region.ring for each in own), *[None] * len(plain)],
        )

    def cues(
        self, scene: Scene, maps: Floats, regions: Regions, example: int = -1
    ) -> tuple[Floats, Ints]:
        """What speaks for each region, and its class. An `example` is blind to its own labels."""
        xyxy, points = regions.xyxy, regions.points
        centres, sides = boxes.centres(xyxy), boxes.sides(xyxy)
        inside = maps[scene.cells(points)]
        looks = _looks(scene, points, self.mean)
        alike, unlike = looks @ self.looks.T, looks @ self.wrong.T
        own = np.flatnonzero(self.owner == example)
        alike[:, own] -= 2 * (boxes.intersections(xyxy, self.xyxy[own]) > 0)
        # A rejected proposal would find itself.
        unlike[unlike > (0.97 if example >= 0 else 2)] = 0
        nearest = alike.max(1).clip(0)
        by_class = inside[..., CLASSES:].mean(1)
        votes = [alike[:, self.class_id == c].max(1, initial=-1) for c in range(by_class.shape[1])]
        class_id = (by_class + 2 * np.transpose(votes)).argmax(1)

        on = np.maximum(inside[..., ON_OBJECT], inside[..., CLASSES:].max(2)).clip(-0.3, 1.5)
        strength, offsets = on.mean(1), (points - centres[:, None]) / (sides[:, None] / 2)
        around = centres[:, None] + _RING * (sides[:, None] / 2 + scene.tile.step / 2)
        votes_at = inside[..., ACROSS : DOWN + 1]
        agreement = (votes_at * offsets).sum((1, 2))
        spreads = (votes_at**2).sum((1, 2)) * (offsets**2).sum((1, 2))
        kin = np.exp(5 * alike) * np.where(class_id[:, None] == self.class_id, 1, 0.05)
        kin /= kin.sum(1, keepdims=True)
        (size, size_in_spreads), (aspect, aspect_in_spreads) = (
            _deviation(np.log(sides) @ way, np.log(boxes.sides(self.xyxy)) @ way, kin)
            for way in ([0.5, 0.5], [1, -1])
        )
        outlined, quality, stability, fill = regions.facts.T
        overlap, sizes = boxes.iou(xyxy, xyxy), boxes.areas(xyxy)
        seconded = (overlap * (outlined[:, None] != outlined)).max(1, initial=0)
        holds = (boxes.intersections(xyxy, xyxy) > 0.8 * sizes) & (sizes < 0.55 * sizes[:, None])
        # Whether a likely object lies in a region, or around it.
        likely = (maps[scene.cells(centres), CENTRE] * nearest * quality).clip(0, 1)
        columns = [
            np.ones(len(xyxy)),
            strength,
            np.minimum(strength, 0.7),
            np.full(len(xyxy), min(strength.max(initial=0), 1)),
            np.quantile(on, 0.2, axis=1),
            maps[scene.cells(around), ON_OBJECT].clip(-0.3, 1.5).mean(1),
            maps[scene.cells(centres), CENTRE].clip(-0.3, 2),
            agreement / np.sqrt(spreads + 1e-9),
            (agreement / SAMPLES).clip(-1, 1),
            nearest,
            nearest - nearest.max(initial=0),
            (unlike.max(1, initial=0) - nearest + 0.1).clip(0),
            size.clip(0),
            (-size).clip(0),
            size_in_spreads,
            np.abs(aspect),
            aspect_in_spreads,
            outlined,
            outlined * (quality - 0.7),
            outlined * (stability - 0.7),
            outlined * (fill - 0.7),
            outlined * (quality - 0.7) * (strength - 0.7),
            (1 - outlined) * (strength - 0.7),
            seconded,
            seconded * outlined,
            np.log((overlap > 0.6).sum(1).clip(1)),
            (holds * likely).max(1, initial=0),
            (holds.T * likely).max(1, initial=0),
        ]
        return np.stack(columns, 1), class_id


_RING = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y], float)
_RING *= 1.15 / np.hypot(*_RING.T)[:, None] ** 0.5


def fit_of(overlap: Floats) -> Floats:
    """How good a region is that has this IoU with a label, from 0 to 1."""
    return np.interp(overlap, [0.4, 0.7], [0, 1])


def _looks(scene: Scene, points: Floats, mean: Floats) -> Floats:
    """The direction from `mean` to the mean token at each set of points."""
    looks = scene.tokens[scene.cells(points[:, ::3])].mean(1) - mean
    return looks / np.maximum(np.linalg.norm(looks, axis=1, keepdims=True), 1e-6)


def _deviation(values: Floats, known: Floats, kin: Floats) -> tuple[Floats, Floats]:
    """From the weighted mean of the known values: signed, and as a damped number of spreads."""
    mean = kin @ known
    spread = np.sqrt((kin @ known**2 - mean**2).clip(0) + 0.02 + 0.15 / len(known))
    return (values - mean).clip(-2, 2), np.log1p(((values - mean) / spread) ** 2)
