"""What a label file says about one image, before it is checked against the image."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from houghforest.data import Crop, Outline, Polygons, Problem, Raster, Rle
from houghforest.data.arrays import Floats, Ints
from houghforest.errors import InputError
from houghforest.io.files import cause_of
from houghforest.io.limits import MAX_COORDINATE
from houghforest.io.orientation import Orientation
from houghforest.io.rings import corners, extent, mask_ring

DEFAULT_CLASS = "object"
"""The class of objects whose format or file names none."""

NO_BACKGROUND = "the image teaches no background"

LARGEST_FRACTION = 1.5
"""Boxes that all lie below this are in fractions of the image."""

Box = Sequence[float]

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
_FULL_WIDTH = re.compile(r"[\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]+")
_INVISIBLE = re.compile(r"[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


class Row(NamedTuple):
    """One object. `name` is that of its class. A dot's box has no size."""

    box: Box
    name: str
    confidence: float = 1.0
    crowd: bool = False
    outline: Outline | None = None
    is_dot: bool = False


def tidy_name(name: str) -> str:
    """A class name as it looks: in one Unicode spelling, with plain single spaces inside."""
    visible = _BLANKS.sub(" ", _INVISIBLE.sub("", name))
    visible = _FULL_WIDTH.sub(lambda text: unicodedata.normalize("NFKC", text[0]), visible)
    return unicodedata.normalize("NFC", visible).strip() or DEFAULT_CLASS


def keyword(text: object) -> str:
    """A word of the format, such as a type of shape, however it was typed."""
    return tidy_name(str(text)).lower().rstrip(".")


@dataclass(eq=False, slots=True)
class Sheet:
    """The labels of one image. A reader fills it in.

    Each shape that a reader meets becomes an object or an ignored area, or is given to
    `add_unread`. So nothing that was labelled is left to be learned as background.

    Attributes:
        name: What the sample will be called.
        file: The label file.
        stated_size: The width and height that the labels give the image, or zeros.
        size: The upright image's width and height; the stated size if the image is absent.
        reference: The image as the labels call it.
        fault: Why the image cannot be used, if it cannot.
        fractions: Coordinates run from 0 to 1 over the image.
        group: What the image shares with its copies.
        unread: The boxes around lines and other shapes that give only an object's place.
        unplaced: Why it is unknown where some objects are. The image then teaches no background.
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
    group: str = ""
    rows: list[Row] = field(default_factory=list)
    unread: list[Row] = field(default_factory=list)
    unplaced: list[str] = field(default_factory=list)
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
            self.add_unread(
                name, "polygon of under three points", np.concatenate([[], *map(np.ravel, points)])
            )

    def add_mask(self, name: str, crop: Crop, confidence: float = 1.0, crowd: bool = False) -> None:
        """Adds an object by its pixels."""
        if crop.pixels.size:
            self.add_box(name, crop.box, confidence, crowd, crop)
        else:
            self.skip(f"the mask of {name} has no pixels")

    def add_dots(
        self, name: str, points: ArrayLike, confidence: float = 1.0, crowd: bool = False
    ) -> None:
        """Adds an object for each point."""
        for x, y in np.asarray(points, float).reshape(-1, 2).tolist():
            if abs(x) + abs(y) <= MAX_COORDINATE:
                self.rows.append(Row((x, y, x, y), name, float(confidence), crowd, is_dot=True))
            else:
                self.add_unread(name, f"dot at {x:g}, {y:g}")

    def add_unread(self, name: str, shape: str, points: ArrayLike = ()) -> None:
        """Adds a shape that gives no box, such as a line, with whichever points of it are known."""
        points = np.asarray(points, float)
        if points.size and np.abs(points).max() <= MAX_COORDINATE:
            self.unread.append(Row(extent(points), name))
            detail = "the area around it is ignored; draw a box or an outline"
            self.note("shape without an area", f"{name} is of the kind {shape!r}, so {detail}")
        else:
            self.unplaced.append(f"{name} is of the kind {shape!r}, and its place is unknown")

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Around the reading of one shape, so that a malformed one does not stop the others."""
        try:
            yield
        except InputError:
            raise
        # A wrong structure in a file surfaces as almost any type of error.
        except Exception as error:
            self.unplaced.append(f"{what} cannot be read: {cause_of(error)}")

    def join_rows(self, start: int) -> None:
        """Makes one object of the rows from `start` on, which their tool has grouped."""
        dots = [row for row in self.rows[start:] if row.is_dot]
        if len(parts := [row for row in self.rows[start:] if not row.is_dot]) > 1:
            # A box that is grouped with an outline is the box around it.
            outlined = [row for row in parts if row.outline is not None] or parts
            outline = Polygons([ring for row in outlined for ring in _rings(row)])
            box = extent([row.box for row in parts])
            self.rows[start:] = [parts[0]._replace(box=box, outline=outline), *dots]

    def note_planes(self, planes: Collection[object]) -> None:
        """Reports shapes that were drawn on more than one slice or time point."""
        if len(planes) > 1:
            self.note("several slices", "shapes of different slices are read as those of one image")

    def skip(self, shape: str) -> None:
        """Counts a shape that stands for no object, such as a region of interest."""
        self.note("skipped shape", shape)

    def note(self, kind: str, detail: str) -> None:
        """Counts a problem with this image's labels."""
        self.problems.append(Problem(kind, self.name, detail))


def detect_fractions(sheets: Collection[Sheet]) -> None:
    """For the sheets of a file whose format allows both pixels and fractions of the image."""
    rows = [row for sheet in sheets for row in sheet.rows]
    if not any(max(row.box) > LARGEST_FRACTION or isinstance(row.outline, Rle) for row in rows):
        for sheet in sheets:
            sheet.fractions = True


def _rings(row: Row) -> Sequence[Sequence[float] | Floats]:
    if isinstance(row.outline, Crop):
        return [mask_ring(row.outline)]
    return row.outline.rings if isinstance(row.outline, Polygons) else [corners(row.box)]
