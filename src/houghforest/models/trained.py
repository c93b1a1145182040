"""Everything that a voting detector has learned, which is also what its file holds."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from houghforest.data import Detections, Raster, boxes
from houghforest.data.arrays import Floats, Ints, expect
from houghforest.errors import InputError
from houghforest.features.classic import ClassicFeatures
from houghforest.features.intensity import Intensity
from houghforest.features.learned import Engine, LearnedFeatures
from houghforest.features.pyramid import Pyramid
from houghforest.features.scale import Scale
from houghforest.features.views import Frame, Grid
from houghforest.outlines.figure import FigurePrior
from houghforest.training.calibration import Calibration
from houghforest.training.summary import Summary
from houghforest.training.symmetry import Symmetry
from houghforest.voting.candidates import Candidates
from houghforest.voting.finder import Finder
from houghforest.voting.maxima import suppress
from houghforest.voting.published import Published


class Settings(NamedTuple):
    """What the user asked for."""

    method: str
    features: str
    effort: str
    seed: int


@dataclass(frozen=True, eq=False)
class TrainingObjects:
    """The names of the training images, and the image, box and class of each object in them."""

    images: tuple[str, ...]
    image: Ints
    xyxy: Floats
    class_id: Ints

    def __post_init__(self) -> None:
        expect(self.image, np.int32, None)
        expect(self.xyxy, np.float32, len(self.image), 4)
        expect(self.class_id, np.int32, len(self.image))
        if not np.isin(self.image, np.arange(len(self.images))).all():
            raise ValueError("a training object lies in no image")


class Sighting(NamedTuple):
    """One frame of an image, its features, and what was found in it."""

    frame: Frame
    grid: Grid
    candidates: Candidates


@dataclass(frozen=True, eq=False)
class Trained:
    """A trained voting detector.

    Attributes:
        classes: All that the dataset declared, with their `category_ids`.
        class_ids: Those that had objects. The finder and the calibration count classes along this.
    """

    settings: Settings
    classes: tuple[str, ...]
    category_ids: tuple[int, ...] | None
    class_ids: Ints
    intensity: Intensity
    scale: Scale | Pyramid
    symmetry: Symmetry
    features: LearnedFeatures | ClassicFeatures
    finder: Finder
    calibration: Calibration
    figure: FigurePrior
    objects: TrainingObjects
    summary: Summary

    def __post_init__(self) -> None:
        expect(self.class_ids, np.int32, len(self.calibration.shifts))
        named = np.isin([*self.class_ids, *self.objects.class_id], np.arange(len(self.classes)))
        if not named.all() or len(self.category_ids or self.classes) != len(self.classes):
            raise ValueError("its classes do not fit each other")
        width = self.features.width(len(self.intensity.low))
        self.finder.check(width, len(self.class_ids))
        self.figure.check(width, len(self.classes))

    @property
    def thresholds(self) -> Floats:
        """For each of `classes`. One without training objects is never found."""
        thresholds = np.ones(len(self.classes))
        thresholds[self.class_ids] = self.calibration.thresholds
        return thresholds

    @property
    def training_images(self) -> tuple[str, ...]:
        return self.objects.images

    def facts(self) -> dict[str, Any]:
        """What `Detector.describe` says of voting methods alone."""
        learned = self.features if isinstance(self.features, LearnedFeatures) else None
        return {
            "backbone": learned and learned.backbone.release.repository,
            "cell_pixels": round(self.scale.step, 2),
            "scale_follows_image": self.scale.follows_image,
            "mirrored": self.symmetry.mirror,
            "turned": self.symmetry.turn,
            "uses_depth": self.features.depth is not None,
            **self._voting_facts(),
        }

    def _voting_facts(self) -> dict[str, Any]:
        voter = self.finder.voter
        if not isinstance(voter, Published) or voter.second is None:
            return {}
        names = (self.classes[i] for i in self.class_ids)
        weights = dict(zip(names, voter.weights.tolist(), strict=True))
        return {"grouping": asdict(voter.second.reader.grouping), "fusion_weights": weights}

    def look(self, raster: Raster, frame: Frame, engine: Engine) -> Sighting | None:
        """`None` for a frame that holds no data."""
        if self.features.depth and raster.depth is None:
            raise InputError(
                f"{raster.name}: has no depth map, but the model was trained with depth; put one "
                "of the same name in a depth/ folder beside images/, or train with --no-depth"
            )
        view = frame.view(raster, self.intensity, self.features.cell)
        if not view.valid.any():
            return None
        grid = self.features.grid(view, engine)
        return Sighting(frame, grid, self.finder(grid))

    def detections(self, sightings: Iterable[Sighting], size: tuple[int, int]) -> Detections:
        """Every detection in an image, however weak, strongest first."""
        found = merge(((s.frame, s.candidates) for s in sightings), size, self.classes)
        confidence = self.calibration(found.confidence, found.class_id)
        found = replace(found, class_id=self.class_ids[found.class_id], confidence=confidence)
        return found[np.argsort(-confidence, kind="stable")]


def merge(
    seen: Iterable[tuple[Frame, Candidates]], size: tuple[int, int], classes: tuple[str, ...]
) -> Detections:
    """The frames' candidates in the image's pixels, suppressed, with raw scores as confidence."""
    parts = [(boxes.as_boxes(), np.zeros(0, int), np.zeros(0))]
    for frame, candidates in seen:
        xyxy = boxes.clip(frame.to_image(candidates.xyxy), size)
        # Cores overlap a little, or an object on a seam could fall outside both.
        own = frame.owns(boxes.centres(xyxy), slack=1) & (boxes.sides(xyxy).min(1) > 0)
        own &= boxes.sides(candidates.xyxy).max(1) > frame.least
        parts.append((xyxy[own], candidates.class_id[own], candidates.score[own]))
    xyxy, class_id, scores = map(np.concatenate, zip(*parts, strict=True))
    scores = suppress(xyxy, scores, class_id)
    return Detections(xyxy, class_id, scores, classes, size)[scores > 0]
