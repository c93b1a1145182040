"""What a model keeps of learned regions, and how prediction uses it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from houghforest.data import Crop, Detections
from houghforest.learned_regions.evidence import Cells
from houghforest.learned_regions.outliner import PromptedOutliner, Sketch
from houghforest.learned_regions.prompter import Encoded, Prompter
from houghforest.learned_regions.selection import PROMPTED, Selection
from houghforest.learned_regions.windows import MOST_ZOOM, USUAL_ZOOM, assign, cover, groups
from houghforest.masks.exclusive import CHECKED
from houghforest.networks.sam2 import Sam
from houghforest.runtime import Runtime
from houghforest.stages import Learner, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.results import TileResult
from houghforest.tiling.views import Picture


@stored("network zoom selection outliner gain", "learned regions")
@dataclass(frozen=True, eq=False)
class LearnedRegions(Learner):
    """SAM's part in a detector. Each half is `None` where training found that it does not pay.

    Attributes:
        zoom: The least at which SAM sees an image whose objects are as large as in training.
        gain: What the selection added to the AP out of fold; `None` if training stopped early.
    """

    network: Sam
    zoom: float
    selection: Selection | None
    outliner: PromptedOutliner | None
    gain: float | None

    def on(self, picture: Picture, scale: float, runtime: Runtime) -> "RegionSearch":
        """For an image whose objects are `scale` times as large as in training."""
        prompter = Prompter(self.network, picture, runtime)
        return RegionSearch(self, prompter, min(self.zoom / scale, MOST_ZOOM))

    def prepare(self, runtime: Runtime) -> None:
        if self.selection:
            runtime.network(self.network)

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        uses = {"boxes": bool(self.selection), "masks": bool(self.outliner), "ap_gain": self.gain}
        taught = {"outlines": self.outliner.taught if self.outliner else 0}
        return {"regions": {"network": self.network.release.repository, **uses, **taught}}

    def check(self, widths: Widths, class_count: int) -> None:
        if not 0 < self.zoom <= USUAL_ZOOM:
            raise ValueError("the regions' zoom is out of range")
        if self.selection:
            self.selection.judge.check(widths.cells, class_count)
            if len(self.selection.calibration.shifts) != class_count:
                raise ValueError("the regions' calibration is for other classes")
        if self.outliner:
            self.outliner.check(class_count)


class RegionSearch:
    """The stage at work on one image. Its boxes and its masks share the encoded windows."""

    def __init__(self, stage: LearnedRegions, prompter: Prompter, zoom: float) -> None:
        self.stage, self.prompter, self.zoom = stage, prompter, zoom
        self._tiles: list[Cells] = []

    def note(self, result: TileResult) -> None:
        """Keep the little that is needed of a tile."""
        if self.stage.selection:
            self._tiles.append(Cells.of(result, self.stage.selection.judge.probe))

    def select(self, found: Detections) -> Detections:
        """Better detections for all of an image's."""
        if not self.stage.selection:
            return found
        self._cover(found[found.confidence >= PROMPTED])
        return self.stage.selection(self.prompter, found, self._tiles)

    def outline(self, found: Detections, rough: Mapping[int, Crop]) -> dict[int, Crop]:
        """Better masks for some detections, but not of weak ones that lie in no window."""
        if not (outliner := self.stage.outliner):
            return {}
        self._cover(found[found.confidence >= CHECKED])
        asked = sorted(rough)
        served = groups(assign(found[asked], self.prompter.windows))

        def draw(encoded: Encoded, number: int) -> dict[int, Crop]:
            own = (asked[i] for i in served[number])
            sketches = (
                (i, Sketch.of(encoded, found.xyxy[i], found.class_id[i], rough[i])) for i in own
            )
            return {i: outliner(sketch, found.size) for i, sketch in sketches}

        parts = self.prompter.each(draw, list(served))
        return {i: mask for part in parts for i, mask in part.items() if mask.area}

    def _cover(self, found: Detections) -> None:
        self.prompter.windows = cover(found, self.zoom, self.prompter.windows)
