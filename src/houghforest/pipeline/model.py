"""Everything that a detector has learned, which is also what its file holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from houghforest.data import Detections
from houghforest.data.arrays import Floats, Ints, expect
from houghforest.learned_regions.stage import LearnedRegions
from houghforest.settings import MethodName, Settings
from houghforest.stages import Features, Head, Learner, Outliner, Proposer, Stage
from houghforest.storage.schema import stored
from houghforest.tiling.intensity import Intensity
from houghforest.tiling.rescan import Rescan
from houghforest.tiling.results import TileResult
from houghforest.tiling.suppression import Suppression
from houghforest.tiling.tiles import Tiling
from houghforest.tiling.zooms import Zooms
from houghforest.training.calibration import Calibration
from houghforest.training.familiarity import Familiarity
from houghforest.training.record import TrainingRecord
from houghforest.training.summary import Summary


def last_calibration(first: Calibration, regions: LearnedRegions | None) -> Calibration:
    """The one that gives the reported confidences."""
    return regions.selection.calibration if regions and regions.selection else first


@stored(
    "settings method classes category_ids thresholds class_ids intensity tiling features proposer "
    "heads suppression calibration zooms outliner regions familiarity record summary",
    "detector",
    regions=None,
    familiarity=None,
)
@dataclass(frozen=True, eq=False)
class Model:
    """A trained detector: its stages, in the order in which they run.

    Attributes:
        settings: As the user gave them.
        method: The one that was trained, which the data may have changed.
        classes: All that the dataset declared, with their `category_ids`.
        thresholds: For each of them: the calibration's, unless the user has set another.
        class_ids: Those that had objects. The stages and the record count classes along this.
    """

    settings: Settings
    method: MethodName
    classes: tuple[str, ...]
    category_ids: tuple[int, ...] | None
    thresholds: tuple[float, ...]
    class_ids: Ints
    intensity: Intensity
    tiling: Tiling
    features: Features
    proposer: Proposer
    heads: tuple[Head, ...]
    suppression: Suppression
    calibration: Calibration
    zooms: Zooms | Rescan | None
    outliner: Outliner | None
    regions: LearnedRegions | None
    familiarity: Familiarity | None
    record: TrainingRecord
    summary: Summary

    def __post_init__(self) -> None:
        count = len(self.calibration.shifts)
        expect(self.class_ids, np.int32, count)
        named = np.isin(self.class_ids, range(len(self.classes))).all()
        named &= np.isin(self.record.class_id, range(count)).all()
        lengths = len(self.thresholds), len(self.category_ids or self.classes)
        if not named or {*lengths} != {len(self.classes)}:
            raise ValueError("its classes do not fit each other")
        widths = self.features.widths(len(self.intensity.low), self.tiling.cell)
        for stage in self._learners:
            stage.check(widths, count)

    @property
    def stages(self) -> list[Stage]:
        return [self.features, *self._learners]

    @property
    def learned_classes(self) -> tuple[str, ...]:
        return tuple(self.classes[i] for i in self.class_ids)

    @property
    def learned_thresholds(self) -> Floats:
        """For each of `learned_classes`, whatever the user has set since."""
        return last_calibration(self.calibration, self.regions).thresholds

    def detections(self, results: Sequence[TileResult], size: tuple[int, int]) -> Detections:
        """Every detection of `learned_classes` in an image, however weak, strongest first."""
        by_zoom: dict[float, list[TileResult]] = {1: []}
        for result in results:
            by_zoom.setdefault(result.tile.zoom, []).append(result)
        each = {
            zoom: self.calibration.applied(self.suppression.merge(own, size, self.learned_classes))
            for zoom, own in by_zoom.items()
        }
        found, tiles = each[1], [result.tile for result in results]
        if isinstance(self.zooms, Zooms) and len(each) > 1:
            found = self.zooms.fuse(each, tiles)
        return found[np.argsort(-found.confidence, kind="stable")]

    def facts(self) -> dict[str, Any]:
        """The stages' part of `Detector.describe`."""
        facts = {
            "backbone": None,
            "regions": None,
            **self.tiling.facts(),
            "uses_depth": self.features.needs_depth,
        }
        facts |= {"mirrored": self.record.mirrored, "turned": self.record.turned}
        facts |= {"dots": self.record.dots, "dots_with_regions": self.record.drawn}
        taught = {"images": len(self.record.taught_images), "objects": self.record.taught_objects}
        facts |= {"model_labelled": taught}
        for stage in self.stages:
            facts |= stage.facts(self.learned_classes)
        return facts

    @property
    def _learners(self) -> list[Learner]:
        return [self.proposer, *self.heads, *filter(None, [self.outliner, self.regions])]
