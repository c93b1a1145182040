"""Instances straight from the field, as published: the Hough forest random field."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from houghforest.data import Crop, Dataset, Detections, Raster, Sample, boxes
from houghforest.data.arrays import Bools, Floats, expect
from houghforest.errors import InputError
from houghforest.features.intensity import Intensity
from houghforest.field.region_forest import RegionForest
from houghforest.field.samples import RegionSamples, samples_from_objects
from houghforest.metrics.matching import Matches, match
from houghforest.metrics.precision import average_precision, curves
from houghforest.models import region_model
from houghforest.models.region_model import (
    HeldBack,
    RegionReader,
    RegionSettings,
    Solution,
    resized_labels,
)
from houghforest.models.trained import Settings
from houghforest.regions.hierarchy import Hierarchy
from houghforest.runtime import Workers
from houghforest.training.summary import Estimate, Summary

BACKGROUNDS = (1.0, 0.0, 1.5, 2.0, 2.5, 3.0)
"""The weights of the background that are tried. The first wins where nothing is held back."""
FIRST_SCORING = np.array([-3.0, 5.0, -0.5])
"""The weights of `instances`' traits before held-back images correct them."""
THRESHOLD = 0.3
SIZE_TOLERANCE = 0.3
"""Added to the spread of a class's log sides, since a few boxes understate it."""


@dataclass(frozen=True, eq=False)
class InstanceModel:
    """A trained `hfrf` detector.

    Attributes:
        settings: What the user asked for.
        classes: With their `category_ids`. The forest has the background before them.
        reader: Finds and describes regions.
        forest: Makes the field.
        scoring: The weights of a logistic regression from an instance's traits to its confidence.
    """

    settings: Settings
    classes: tuple[str, ...]
    category_ids: tuple[int, ...] | None
    reader: RegionReader
    forest: RegionForest
    scoring: Floats
    training_images: tuple[str, ...]
    summary: Summary

    def __post_init__(self) -> None:
        self.forest.check(self.reader.describer.width, 1 + len(self.classes))
        expect(self.forest.statistics.boxes, np.float32, None, 4)
        expect(self.scoring, np.float64, len(FIRST_SCORING))
        if len(self.category_ids or self.classes) != len(self.classes):
            raise ValueError("its classes do not fit each other")

    @property
    def intensity(self) -> Intensity:
        return self.reader.intensity

    @property
    def thresholds(self) -> Floats:
        return np.full(len(self.classes), THRESHOLD)

    def facts(self) -> dict[str, Any]:
        """What `Detector.describe` says of this method alone."""
        return self.forest.describe()

    def find(self, raster: Raster, weights: Path | None) -> Detections:
        """Every instance with its mask, strongest first."""
        solution = Solution.find(self.forest, self.reader.read(raster, weights))
        found, _ = instances(
            self.forest, solution, self.classes, raster.size, self.scoring, raster.valid
        )
        return found


def train(
    dataset: Dataset,
    settings: Settings,
    channels: Sequence[int] | None,
    weights: Path | None,
    workers: Workers,
) -> InstanceModel:
    """Train on every sample of `dataset`."""
    classes = dataset.classes
    counts = Counter(name for s in dataset for name in s.objects[~s.crowd].class_name)
    if not counts:
        raise InputError(f"{dataset.source}: has no boxes to learn from")
    chosen = RegionSettings(
        settings.features, channels=channels, weights=weights, seed=settings.seed
    )
    reader, forest, held_back = region_model.train(
        dataset, label_regions, 1 + len(classes), chosen, workers
    )
    if not forest.statistics.classes.any():
        raise InputError(
            f"{dataset.source}: its objects are smaller than the regions that the hfrf method "
            "labels; use the default method"
        )
    forest, held_back = weigh_background(forest, classes, held_back, workers)
    scoring = learn_scoring(forest, classes, held_back)
    by_class = curves([_judged(forest, classes, *each, scoring)[0] for each in held_back])
    estimates = {name: Estimate(counts[name], None, None) for name in classes if counts[name]}
    estimates |= {name: Estimate(counts[name], c.ap50, c.ap) for name, c in by_class.items()}
    names, summary = tuple(sample.name for sample in dataset), Summary(estimates, (), ())
    return InstanceModel(
        settings, classes, dataset.category_ids, reader, forest, scoring, names, summary
    )


def label_regions(sample: Sample, hierarchy: Hierarchy) -> RegionSamples:
    """An object covers its outline where it has one, and else its box."""
    objects, size = sample.objects[~sample.crowd], hierarchy.finest.shape[::-1]
    zoom = np.tile(np.divide(size, objects.size), 2)

    def covered(box: Floats, crop: Crop | None = None) -> Crop:
        pixels, edges = (crop.pixels, crop.box) if crop and crop.area else (np.ones((1, 1)), box)
        x0, y0, x1, y1 = np.rint(edges * zoom).astype(int).tolist()
        stretched = resized_labels(pixels, (max(x1 - x0, 1), max(y1 - y0, 1)))
        return Crop(x0, y0, stretched > 0).crop(size)

    cover = [covered(*each) for each in zip(objects.xyxy, objects.crops, strict=True)]
    ignored = [covered(box) for box in (*sample.objects.xyxy[sample.crowd], *sample.ignore)]
    return samples_from_objects(hierarchy, objects.xyxy * zoom, objects.class_id, cover, ignored)


def instances(
    forest: RegionForest,
    solution: Solution,
    classes: tuple[str, ...],
    size: tuple[int, int],
    scoring: Floats = FIRST_SCORING,
    valid: Bools | None = None,
) -> tuple[Detections, Floats]:
    """The instances that own pixels, strongest first, and the traits that score them.

    The paper's score, a product over an instance's terms, shrinks with its size. The traits are a
    one, the mean belief in the class, and how unlike the class's training boxes its box is.
    """
    hierarchy, evidence, (labels, owners) = solution
    numbers = np.where(evidence.countable[labels], owners, 0)
    painted = resized_labels(numbers[hierarchy.finest], size) * (True if valid is None else valid)
    zoom = np.divide(hierarchy.finest.shape[::-1], size)
    crops, class_id, traits = [], [], []
    for number, window in enumerate(scipy.ndimage.find_objects(painted), 1):
        if window is None:
            continue
        members = np.flatnonzero(numbers == number)
        label = labels[members[0]]
        crops.append(Crop(window[1].start, window[0].start, painted[window] == number))
        class_id.append(evidence.classes[label] - 1)
        belief = np.average(evidence.belief[0, members, label], weights=hierarchy.areas[members])
        sides = crops[-1].pixels.shape[::-1] * zoom
        mean, spread = forest.log_sides[evidence.classes[label]]
        oddness = np.linalg.norm((np.log(sides) - mean) / (spread + SIZE_TOLERANCE))
        traits.append([1, belief, oddness])
    xyxy = boxes.as_boxes([crop.box for crop in crops])
    table = np.array(traits).reshape(-1, len(scoring))
    confidence = scipy.special.expit(table @ scoring)
    order = np.argsort(-confidence, kind="stable")
    found = Detections(xyxy, np.array(class_id, int), confidence, classes, size, crops)
    return found[order], table[order]


def weigh_background(
    forest: RegionForest, classes: tuple[str, ...], held_back: HeldBack, workers: Workers
) -> tuple[RegionForest, HeldBack]:
    """The forest with the one of `BACKGROUNDS` that finds most, and its new solutions."""

    def attempt(background: float) -> tuple[float, RegionForest, HeldBack]:
        weighed = replace(forest, background=background)
        again = [
            (s, Solution.best(hierarchy, evidence, weighed.field(evidence), restarts=1))
            for s, (hierarchy, evidence, _) in held_back
        ]
        verdicts = [_judged(weighed, classes, *each)[0] for each in again]
        return sum(average_precision(verdicts)), weighed, again

    attempts = workers.map(attempt, BACKGROUNDS, "Weighting the background")
    return max(attempts, key=lambda attempt: attempt[0])[1:]


def learn_scoring(forest: RegionForest, classes: tuple[str, ...], held_back: HeldBack) -> Floats:
    """Logistic regression on whether an instance found an object, shrunk to `FIRST_SCORING`."""
    rows, hits = [np.zeros((0, len(FIRST_SCORING)))], [np.zeros(0)]
    for sample, solution in held_back:
        verdict, traits = _judged(forest, classes, sample, solution)
        rows.append(traits[verdict.judged])
        hits.append(verdict.hit[verdict.judged])
    traits, signs = np.concatenate(rows), 2 * np.concatenate(hits) - 1

    def loss(scoring: Floats) -> float:
        surprise = -scipy.special.log_expit(signs * (traits @ scoring)).sum()
        return float(surprise + 0.1 * ((scoring - FIRST_SCORING) ** 2).sum())

    return scipy.optimize.minimize(loss, FIRST_SCORING).x


def _judged(
    forest: RegionForest,
    classes: tuple[str, ...],
    sample: Sample,
    solution: Solution,
    scoring: Floats = FIRST_SCORING,
) -> tuple[Matches, Floats]:
    found, traits = instances(forest, solution, classes, sample.objects.size, scoring)
    return match(found, sample), traits
