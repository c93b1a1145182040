"""What a label file says about one image, before it is checked against the image."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from houghforest.data import Crop, Outline, Polygons, Problem, Raster
from houghforest.data.arrays import Ints
from houghforest.io.orientation import Orientation
from houghforest.io.rings import extent

DEFAULT_CLASS = "object"
"""The class of objects whose format or file names none."""

Box = Sequence[float]


class Row(NamedTuple):
    """One object. `name` is that of its class."""

    box: Box
    name: str
    confidence: float
    crowd: bool
    outline: Outline | None


def tidy_name(name: str) -> str:
    """A class name as it looks: in one Unicode spelling, without control codes or outer spaces."""
    visible = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]+", " ", name)
    return unicodedata.normalize("NFC", visible).strip() or DEFAULT_CLASS


@dataclass(eq=False, slots=True)
class Sheet:
    """The labels of one image. A reader fills it in.

    Attributes:
        name: What the sample will be called.
        file: The label file.
        stated_size: The width and height that the labels give the image, or zeros.
        size: The upright image's width and height; the stated size if the image is absent.
        reference: The image as the labels call it.
        fault: Why the image cannot be used, if it cannot.
        fractions: Coordinates run from 0 to 1 over the image.
    """

    name: str
    file: Path
    split: str = ""
    stated_size: tuple[int, int] = (0, 0)
    size: tuple[int, int] = (0, 0)
    reference: str = ""
    path: Path | None = None
    orientation: Orientation = field(default_factory=Orientation)
    read: Callable[[], Raster] | None = None
    read_classes: Callable[[], Ints] | None = None
    fault: Problem | None = None
    fractions: bool = False
    rows: list[Row] = field(default_factory=list)
    ignore: list[Box] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def add_box(
        self,
        name: str,
        box: Box,
        confidence: float = 1.0,
        crowd: bool = False,
        outline: Outline | None = None,
    ) -> None:
        """Adds an object by its corners `x0, y0, x1, y1`."""
        x0, y0, x1, y1 = map(float, box)
        self.rows.append(Row((x0, y0, x1, y1), name, float(confidence), crowd, outline))

    def add_polygons(
        self, name: str, rings: Sequence[ArrayLike], confidence: float = 1.0, crowd: bool = False
    ) -> None:
        """Adds an object that is the union of these rings."""
        points = [np.asarray(ring, float).reshape(-1, 2) for ring in rings]
        if closed := [ring for ring in points if len(ring) >= 3]:
            self.add_box(name, extent(np.concatenate(closed)), confidence, crowd, Polygons(closed))
        else:
            self.skip("polygon of under three points")

    def add_mask(self, name: str, crop: Crop, confidence: float = 1.0, crowd: bool = False) -> None:
        """Adds an object by its pixels."""
        self.add_box(name, crop.box, confidence, crowd, crop)

    def skip(self, shape: str) -> None:
        """Counts a shape that encloses no object, such as a point or a line."""
        self.note("skipped shape", shape)

    def note(self, kind: str, detail: str) -> None:
        """Counts a problem with this image's labels."""
        self.problems.append(Problem(kind, self.name, detail))
