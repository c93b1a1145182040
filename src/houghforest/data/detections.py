"""The objects of one image, whether a model found them or a label file lists them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Array, Bools, Floats, Ints
from houghforest.data.masks import Crop, Outline
from houghforest.data.measurements import measure
from houghforest.data.notebook import html_table
from houghforest.data.raster import PixelSize

SHOWN_IN_NOTEBOOK = 20


@dataclass(frozen=True, eq=False)
class Detections:
    """Boxes with classes, confidences and, where known, outlines.

    Attributes:
        xyxy: `(n, 4)` corners `x0, y0, x1, y1`, on pixel edges of the upright image.
        class_id: `(n,)` positions in `classes`.
        confidence: `(n,)` from 0 to 1; all ones for labels.
        classes: Every class name, present here or not.
        size: The image's width and height; `(0, 0)` for labels whose image is absent and unsized.
        outlines: One for each object, `None` where it has only a box.
        scale: The size at which a model sought objects, as a multiple of their size in training.
        unfamiliar: Whether a model found the image unlike those that it was trained on.
        dots: `(n, 2)` the point of each object that is labelled by one, and NaN for the others.
            Its box has no size, unless training or scoring has given it one.
    """

    xyxy: Floats
    class_id: Ints
    confidence: Floats
    classes: tuple[str, ...]
    size: tuple[int, int]
    outlines: Sequence[Outline | None] | None = None
    scale: float | None = None
    unfamiliar: bool | None = None
    dots: Floats | None = None

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, which: int | slice | Sequence[int] | Array) -> "Detections":
        """The objects that an index, a slice, a list of indices or a boolean array picks."""
        picked = np.atleast_1d(np.arange(len(self))[which])
        return replace(
            self,
            xyxy=self.xyxy[picked],
            class_id=self.class_id[picked],
            confidence=self.confidence[picked],
            outlines=None if self.outlines is None else [self.outlines[i] for i in picked],
            dots=None if self.dots is None else self.dots[picked],
        )

    @property
    def is_dot(self) -> Bools:
        """`(n,)`, which objects are labelled by a point."""
        return np.zeros(len(self), bool) if self.dots is None else np.isfinite(self.dots[:, 0])

    @property
    def points(self) -> Floats:
        """`(n, 2)`, each object's dot, or else the centre of its box."""
        centres = boxes.centres(self.xyxy)
        return centres if self.dots is None else np.where(np.isnan(self.dots), centres, self.dots)

    def as_dots(self, radius: float = 0) -> "Detections":
        """The objects as their points alone, each in a box that reaches this far."""
        xyxy = boxes.from_centres(self.points, np.full(2, 2.0 * radius))
        return replace(self, xyxy=xyxy, outlines=None, dots=self.points)

    @property
    def class_name(self) -> list[str]:
        """The name of each object's class."""
        return [self.classes[i] for i in self.class_id]

    @property
    def counts(self) -> dict[str, int]:
        """The number of objects of every class, zeros included."""
        totals = np.bincount(self.class_id, minlength=len(self.classes))
        return dict(zip(self.classes, totals.tolist(), strict=True))

    @property
    def crops(self) -> list[Crop | None]:
        """Each object's mask as a crop of the image, `None` where it has only a box."""
        outlines = self.outlines or [None] * len(self)
        return [None if outline is None else outline.crop(self.size) for outline in outlines]

    @property
    def mask(self) -> Bools | None:
        """Dense masks, `(n, height, width)`, made on each call. `crops` is the compact form."""
        if self.outlines is None:
            return None
        dense = np.zeros((len(self), self.size[1], self.size[0]), bool)
        for plane, crop in zip(dense, self.crops, strict=True):
            if crop is not None:
                plane[crop.window] = crop.pixels
        return dense

    def to_pandas(self, pixel_size: PixelSize | None = None) -> Any:
        """A `pandas.DataFrame` with a row for each object: class, position, size and shape."""
        import pandas

        return pandas.DataFrame(measure(self, pixel_size))

    def to_supervision(self) -> Any:
        """The same objects as `supervision.Detections`, for its trackers and annotators."""
        import supervision

        return supervision.Detections(
            xyxy=self.xyxy.copy(),
            mask=self.mask,
            confidence=self.confidence.copy(),
            class_id=self.class_id.copy(),
            data={"class_name": np.array(self.class_name, str)},
        )

    def _repr_html_(self) -> str:
        first = self[:SHOWN_IN_NOTEBOOK]
        caption = ", ".join(f"{name}: {count}" for name, count in self.counts.items())
        if len(first) < len(self):
            caption += f" (the first {len(first)} are shown)"
        rows = zip(first.class_name, first.confidence.round(2), *first.xyxy.round(1).T, strict=True)
        return html_table(caption, ["class", "confidence", "x0", "y0", "x1", "y1"], rows)
