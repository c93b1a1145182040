"""What the writers of the formats are given."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from houghforest.data import Detections
from houghforest.io.inputs import ImageFile

UNLIKE = (
    "unlike the training images in content, exposure or focus, so the counts there may be far off"
)


class Run(NamedTuple):
    """What all the results of one output share.

    With `points`, each object is a dot. If it is `tracked`, those of videos have tracks.
    """

    classes: tuple[str, ...]
    category_ids: tuple[int, ...] | None = None
    points: bool = False
    tracked: bool = False

    def result(
        self, image: ImageFile, found: Detections, tracks: Sequence[int] | None = None
    ) -> "Result":
        return Result(image, found.as_dots() if self.points else found, tracks)


class Result(NamedTuple):
    """What was found in one image, and the track of each object that was followed."""

    image: ImageFile
    found: Detections
    tracks: Sequence[int] | None = None

    def rows(self) -> list[tuple[str, list[float], float]]:
        """Each object's class, corners and confidence, with no more digits than mean anything."""
        boxes = self.found.xyxy.astype(float).round(2).tolist()
        confidences = self.found.confidence.astype(float).round(5).tolist()
        return list(zip(self.found.class_name, boxes, confidences, strict=True))

    def circumstances(self) -> dict[str, Any]:
        """The scale at which the image was searched, whether it is unfamiliar, and its frame."""
        facts = {} if self.found.scale is None else {"scale": round(self.found.scale, 4)}
        if self.found.unfamiliar is not None:
            facts["unfamiliar"] = self.found.unfamiliar
        if frame := self.image.frame:
            facts |= {"frame": frame[0], "seconds": round(frame[1], 3)}
        return facts

    def image_from(self, file: Path) -> str:
        """The way to the image from a label file."""
        image = self.image.path.parent.resolve() / self.image.path.name
        if image.drive != file.resolve().drive:
            return image.as_posix()
        return Path(os.path.relpath(image, file.resolve().parent)).as_posix()
