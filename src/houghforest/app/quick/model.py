"""The quick model: maps say where to ask SAM, and a logistic curve judges each of its regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from houghforest.app.quick.cues import PRIOR, Exemplars, Regions, describe
from houghforest.app.quick.looks import COMPONENTS, Whitening
from houghforest.app.quick.maps import CENTRE, CLASSES, Example, Maps, within
from houghforest.app.quick.scene import SAMPLES, Scene, points_in
from houghforest.data import Detections, Polygons, boxes
from houghforest.data.arrays import Bools, Floats, Ints, normalised
from houghforest.metrics.overlap import best_overlap
from houghforest.training.logistic import fit_logistic, sigmoid

CUE_STIFFNESS, LOOK_STIFFNESS = 15.0, 1.5
PROMISING = 0.4
"""SAM is asked where the maps reach this, or this share of their highest value."""
FAINTEST = 0.03
MOST_JUDGED = 3000


@dataclass(frozen=True, eq=False)
class QuickModel:
    """What the examples teach. `weights` are those of the `terms`."""

    examples: Sequence[Example]
    maps: Maps
    known: Exemplars
    weights: Floats

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> "QuickModel":
        """From at least two objects. Earlier examples count first."""
        maps = Maps.learn(examples)
        known = Exemplars.of(examples, Whitening.of(maps.gram))
        prior = np.r_[list(PRIOR.values()), np.zeros(COMPONENTS)]
        model = cls(examples, maps, known, prior)
        terms, targets = model.verdicts()
        if not len(terms):
            return model
        stiffness = np.repeat([CUE_STIFFNESS, LOOK_STIFFNESS, 0.01], [len(PRIOR), COMPONENTS, 1])
        weights = fit_logistic(terms, targets, np.append(prior, 0), stiffness)
        return replace(model, weights=weights[:-1])

    def verdicts(self) -> tuple[Floats, Floats]:
        """The held-out terms of the candidates that the labels judge, and how well each fits.

        Those that are judged only because they touch a label are no fair sample of the candidates.
        A last column marks them, so that they teach which region is best and not how many are good.
        """
        terms, targets = [np.zeros((0, len(self.weights) + 1))], [np.zeros(0)]
        for number, (each, maps) in enumerate(zip(self.examples, self.maps.held_out, strict=True)):
            if sum(map(len, targets)) > MOST_JUDGED:
                break
            regions = self.regions(each.scene, maps)
            overlap, centres = best_overlap(regions.xyxy, each.xyxy)[0], boxes.centres(regions.xyxy)
            fair = within(centres, each.complete)
            fair |= best_overlap(regions.xyxy, each.rejected)[0] > 0.7
            judged = (fair & ~within(centres, each.ignored)) | (overlap > 0.25)
            # The labels that its maps did not see are hidden from it too.
            near = (boxes.intersections(regions.xyxy, self.known.xyxy) > 0) | self.maps.by_scene
            own = self.terms(each.scene, maps, regions, near & (self.known.example == number))[0]
            terms.append(np.c_[own, ~fair][judged])
            targets.append(fit_of(overlap[judged]))
        return np.vstack(terms), np.concatenate(targets)

    def search(self, scene: Scene, most: int, seconds: float = np.inf) -> bool:
        """Ask SAM for up to `most` more regions. Returns whether more are worth asking for."""
        maps = self.maps.of(scene)
        promise = (maps[:, CENTRE] + maps[:, CLASSES:].max(1)).reshape(scene.asked.shape) / 2
        promise -= PROMISING * np.clip(promise.max(), 0.3, 1)
        sides = boxes.sides(self.known.xyxy)
        longest = max(np.quantile(sides.max(1), 0.95), 1.5 * np.median(sides.max(1)))
        return scene.ask(promise, np.quantile(sides, 0.25, axis=0), longest, most, seconds)

    def propose(self, scene: Scene, classes: tuple[str, ...], size: tuple[int, int]) -> Detections:
        """Every candidate of the scene's core that is not hopeless. They may overlap."""
        maps = self.maps.of(scene)
        regions = self.regions(scene, maps)
        terms, class_id = self.terms(scene, maps, regions)
        outlines = [None if ring is None else Polygons([ring]) for ring in regions.rings]
        confidence, xyxy = sigmoid(terms @ self.weights), boxes.clip(regions.xyxy, size)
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
        looks = normalised(scene.tokens[scene.cells(middles)] - self.known.whitening.mean)
        alike = np.exp(10 * looks @ self.known.looks.inside.T)
        sides = np.exp(alike @ np.log(boxes.sides(self.known.xyxy)) / alike.sum(1, keepdims=True))
        plain, own = boxes.from_centres(middles, sides), list(scene.candidates)
        facts = [(1, each.region.quality, each.region.stability) for each in own]
        points = np.reshape([each.points for each in own], (-1, SAMPLES, 2))
        return Regions(
            np.vstack([boxes.as_boxes([each.region.box for each in own]), plain]),
            np.vstack([points, points_in(plain)]),
            np.vstack([np.reshape(facts, (-1, 3)), np.zeros((len(plain), 3))]),
            [*(each.region.ring for each in own), *[None] * len(plain)],
        )

    def terms(
        self, scene: Scene, maps: Floats, regions: Regions, hidden: Bools | None = None
    ) -> tuple[Floats, Ints]:
        """The cues of each region and then its whitened look; and its class."""
        cues, looks, class_id = describe(scene, maps, regions, self.known, hidden)
        return np.column_stack([*(cues[name] for name in PRIOR), looks.whitened]), class_id


def fit_of(overlap: Floats) -> Floats:
    """How good a region is that has this IoU with a label, from 0 to 1."""
    return np.interp(overlap, [0.35, 0.75], [0, 1])
