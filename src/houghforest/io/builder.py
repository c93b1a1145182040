"""What every reader shares: finding images, naming classes, mending boxes and counting problems."""

import math
import pickle
import re
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NoReturn

import numpy as np

from houghforest.data import Dataset, Detections, Problem, Sample
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.data.boxes import as_boxes, sides
from houghforest.data.marks import apply_marks
from houghforest.errors import InputError
from houghforest.io.files import is_image, natural_order, reading, walk
from houghforest.io.frames import align
from houghforest.io.images import read_header, read_image
from houghforest.io.limits import MAX_COORDINATE
from houghforest.io.lookup import ImageLookup, split_named
from houghforest.io.sheet import Sheet
from houghforest.io.suggestions import UNCHECKED

_ROBOFLOW_COPY = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]{20,}")
# Fractions are written to a few digits, so a box on the border may cross it by this many pixels.
_ROUNDING = 0.05


class Builder:
    """Collects one `Sheet` for each image, and makes a `Dataset` of them."""

    def __init__(self, source: Path, images: Path | None = None) -> None:
        self.source = source
        self.images = images
        self.lookup = ImageLookup(images)
        self.sheets: list[Sheet] = []
        self.problems: list[Problem] = []
        self.files: set[Path] = set()
        self._numbers: dict[str, int | None] = {}
        self._parent = cache(attrgetter("parent"))
        self._root = source if source.is_dir() else source.parent

    def declare(self, name: str, number: int | None = None) -> None:
        """Lists a class, with the file's own number for it. The first mention of a name counts."""
        self._numbers.setdefault(name, number)

    def note(self, kind: str, file: str, detail: str) -> None:
        """Counts a problem that belongs to no labelled image."""
        self.problems.append(Problem(kind, file, detail))

    def split_of(self, file: Path) -> str:
        """The split that a label file's name or place in the export puts its images in."""
        return "" if file == self.source else split_named(*self._folder_in_export(file), file.name)

    def _folder_in_export(self, file: Path) -> tuple[str, ...]:
        above = self._root.parts
        return file.parts[len(above) : -1] if file.parts[: len(above)] == above else ()

    def sheet(
        self,
        references: str | list[str],
        file: Path,
        size: tuple[object, object] = (0, 0),
        split: str = "",
        hint: str = "",
        near: Path | None = None,
    ) -> Sheet:
        """Starts the labels of the first image of `references` that can be found.

        Args:
            file: The label file.
            size: The width and height that the labels state, if they do.
            hint: A name that the images' folder may have.
            near: Where to look from, if not from the label file's folder.
        """
        references = [references] if isinstance(references, str) else references
        names = [name.strip().replace("\\", "/") for name in references if name] or ["unnamed"]
        near, stated = near or self._parent(file), (_side(size[0]), _side(size[1]))
        sheet = Sheet(_relative(names[0]), file, split, stated, stated if all(stated) else (0, 0))
        self.sheets.append(sheet)
        for name in names:
            if path := self.lookup.find(name, near, hint):
                sheet.name = _relative(name)
                self.attach(sheet, path)
                return sheet
        places = self.lookup.places(near)
        sheet.fault = Problem("missing image", sheet.name, f"not found in {places}")
        return sheet

    def own_sheet(
        self,
        references: list[str],
        file: Path,
        size: tuple[object, object] = (0, 0),
        near: Path | None = None,
    ) -> Sheet:
        """`sheet` for a label file that is about one image, and named after it."""
        folder = self._folder_in_export(file)
        if self.images:
            # The images' folders may mirror the labels', and then tell same names apart.
            references = [r if "/" in r else "/".join([*folder, r]) for r in references if r]
        sheet = self.sheet(references, file, size, split_named(*folder), near=near)
        sheet.name = sheet.name.rpartition("/")[2]
        return sheet

    def attach(self, sheet: Sheet, path: Path) -> None:
        """Gives a sheet its image file."""
        sheet.name = sheet.name[: sheet.name.rfind("/") + 1] + path.name
        sheet.path, sheet.read, sheet.fault = path, partial(read_image, path), None
        try:
            stored, sheet.orientation = read_header(path)
            sheet.size = sheet.orientation.size(stored)
        except InputError as error:
            detail = str(error).removeprefix(f"{path}: ")
            sheet.fault = Problem("unreadable image", sheet.name, detail)

    def pair_with_only_image(self) -> None:
        """Gives a label file that names no image the one beside it, if each is alone there."""
        neighbours = Counter(self.images or sheet.file.parent for sheet in self.sheets)
        for sheet in self.sheets:
            alone = not sheet.path and neighbours[self.images or sheet.file.parent] == 1
            if alone and (path := self.lookup.only_image(sheet.file.parent)):
                self.attach(sheet, path)
                sheet.note("image assumed", f"is the only image near {sheet.file.name}")

    def count_unlabelled(self) -> None:
        """Counts the images that lie among the labelled ones and have no label file."""
        known = {file.absolute() for s in self.sheets for file in (s.path, s.file) if file}
        counted = {problem.file.rpartition("/")[2] for problem in self.problems}
        for folder in sorted({s.path.absolute().parent for s in self.sheets if s.path}):
            for path in walk(folder, 0):
                if is_image(path) and path not in known and path.name not in counted:
                    self.note("unlabelled image", path.name, "has no label file, and is left out")

    def finish(self) -> Dataset:
        """The dataset, with every box in order and inside its image."""
        if not self.sheets and all(problem.kind != UNCHECKED for problem in self.problems):
            raise InputError(f"{self.source}: lists no images")
        _refuse_shared_images(self.sheets)
        _make_names_unique(self.sheets)
        for sheet in self.sheets:
            with reading(sheet.file, "labels"):
                align(sheet)
        used = {row[1] for sheet in self.sheets for row in sheet.rows}
        classes = (*self._numbers, *sorted(used - set(self._numbers), key=natural_order))
        samples = _samples(self.sheets, classes)
        problems = self.problems + _lookalikes(sorted(used), self.source)
        for sheet in self.sheets:
            problems += [sheet.fault, *sheet.problems] if sheet.fault else sheet.problems
        numbers = tuple(n for name in classes if (n := self._numbers.get(name)) is not None)
        numbered = len(set(numbers)) == len(classes) > 0
        files = {file for sheet in self.sheets for file in (sheet.file, sheet.path) if file}
        ids = numbers if numbered else None
        dataset = Dataset(samples, classes, ids, problems, str(self.source), (*files, *self.files))
        return apply_marks(dataset)


def _side(value: object) -> int:
    side = float(value or 0)  # type: ignore[arg-type]
    if not 0 <= side <= MAX_COORDINATE:
        raise ValueError(f"an image's width or height is given as {value}")
    return round(side)


def _relative(reference: str) -> str:
    """A name that gives away nothing of the labeller's disk."""
    rooted = reference.startswith(("/", "~", ".")) or ":" in reference or "/../" in reference
    return reference.rpartition("/")[2] if rooted else reference


def _refuse_shared_images(sheets: list[Sheet]) -> None:
    """Where `a/1.jpg` and `b/1.jpg` both led to one file, it cannot be told whose it is."""
    first: dict[tuple[Path, str], Sheet] = {}
    for sheet in sheets:
        if (
            sheet.path
            and (other := first.setdefault((sheet.path, sheet.split), sheet)) is not sheet
        ):
            if sheet.name == other.name and sheet.file == other.file:
                sheet.note("image listed twice", f"in {sheet.file.name}")
                continue
            detail = (
                f"{other.name} in {other.file} and {sheet.name} in {sheet.file} both lead to "
                f"{sheet.path}; keep one, or restore the folders that the labels name"
            )
            for rival in (sheet, other):
                rival.fault = Problem("ambiguous image", rival.name, detail)


def _make_names_unique(sheets: list[Sheet]) -> None:
    counts = Counter(sheet.name for sheet in sheets)
    seen: Counter[str] = Counter()
    for sheet in sheets:
        if counts[sheet.name] > 1:
            name = (
                f"{sheet.split or (sheet.path or sheet.file).absolute().parent.name}/{sheet.name}"
            )
            seen[name] += 1
            sheet.name = name if seen[name] == 1 else f"{name} ({seen[name]})"


def _lookalikes(names: list[str], source: Path) -> list[Problem]:
    first: dict[str, str] = {}
    return [
        Problem("similar class names", source.name, f"{other!r} and {name!r} are kept apart")
        for name in names
        if (other := first.setdefault(name.strip().casefold(), name)) != name
    ]


def _samples(sheets: list[Sheet], classes: tuple[str, ...]) -> list[Sample]:
    """Mends all the boxes of the dataset at once, and gives each sample its slice of them."""
    rows = [row for sheet in sheets for row in sheet.rows]
    position = {name: index for index, name in enumerate(classes)}
    owner = np.repeat(np.arange(len(sheets)), [len(sheet.rows) for sheet in sheets])
    class_id = np.array([position[row[1]] for row in rows], np.int64)
    drawn = np.fromiter(chain.from_iterable(row[0] for row in rows), float).reshape(-1, 4)
    sizes = np.array([sheet.size for sheet in sheets], float).reshape(-1, 2)[owner]

    def note(kind: str, which: Bools) -> None:
        for i in np.flatnonzero(which).tolist():
            corners = ", ".join(f"{value:g}" for value in rows[i][0])
            sheets[owner[i]].note(kind, f"{rows[i][1]} at {corners}")

    boxes, keep = _mended(drawn, sizes, note)
    twins = keep & _repeats(np.column_stack([owner, class_id, boxes]), rows)
    note("duplicate box", twins)
    kept = np.flatnonzero(keep & ~twins)
    boxes, class_id = boxes[kept], class_id[kept]
    confidence = np.nan_to_num([row[2] for row in rows], nan=1.0)[kept]
    crowd = np.array([row[3] for row in rows], bool)[kept]
    outlines = [rows[i][4] for i in kept.tolist()]
    ends: Ints = np.searchsorted(owner[kept], np.arange(len(sheets) + 1))
    samples = []
    for sheet, own in zip(sheets, map(slice, ends.tolist(), ends[1:].tolist()), strict=False):
        shapes = outlines[own] if any(outlines[own]) else None
        objects = Detections(
            boxes[own], class_id[own], confidence[own], classes, sheet.size, shapes
        )
        samples.append(_sample(sheet, objects, crowd[own]))
    return samples


def _mended(
    drawn: Floats, sizes: Floats, note: Callable[[str, Bools], None]
) -> tuple[Floats, Bools]:
    """The boxes in order and clipped, and which of them still enclose anything."""
    finite = np.abs(drawn).max(1) <= MAX_COORDINATE
    drawn = np.where(finite[:, None], drawn, 0)
    first, second = drawn[:, :2], drawn[:, 2:]
    ordered = np.hstack([np.minimum(first, second), np.maximum(first, second)])
    boxes = ordered.clip(0, np.tile(np.where(sizes > 0, sizes, np.inf), 2))
    solid, keep = sides(ordered).min(1) > 0, sides(boxes).min(1) > 0
    note("invalid box", ~finite)
    note("empty box", finite & ~solid)
    note("box outside the image", solid & ~keep)
    note("swapped corners", keep & (first > second).any(1))
    note("clipped box", keep & (np.abs(boxes - ordered) > _ROUNDING).any(1))
    return boxes, keep


def _repeats(keys: Floats, rows: list) -> Bools:
    """Which objects repeat an earlier one. Two that cross may share a box, but not an outline."""
    digest = keys @ np.sqrt([2, 3, 5, 7, 11, 13])
    _, group, members = np.unique(digest, return_inverse=True, return_counts=True)
    repeats, seen = np.zeros(len(keys), bool), set()
    for i in np.flatnonzero(members[group] > 1).tolist():
        key = keys[i].tobytes(), rows[i][3], pickle.dumps(rows[i][4])
        repeats[i] = key in seen
        seen.add(key)
    return repeats


def _sample(sheet: Sheet, objects: Detections, crowd: Bools) -> Sample:
    read = sheet.read
    if sheet.fault or read is None:
        read = partial(_refuse, f"{sheet.name}: {sheet.fault and sheet.fault.detail}")
    source = _ROBOFLOW_COPY.search(sheet.name) if ".rf." in sheet.name else None
    return Sample(
        name=sheet.name,
        read=read,
        objects=objects,
        crowd=crowd,
        ignore=as_boxes([box for box in sheet.ignore if math.isfinite(sum(box))]),
        split=sheet.split,
        group=source[1] if source else "",
        path=sheet.path,
        read_classes=sheet.read_classes,
        usable=not sheet.fault,
    )


def _refuse(message: str) -> NoReturn:
    raise InputError(message)
