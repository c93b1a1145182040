"""What every reader shares: finding images, naming classes, mending boxes and counting problems."""

import re
from collections import Counter, defaultdict
from functools import cache, partial
from operator import attrgetter
from pathlib import Path

from houghforest.data import Dataset, Problem
from houghforest.data.marks import apply_marks
from houghforest.errors import InputError
from houghforest.io.alignment import align
from houghforest.io.copies import identical_files
from houghforest.io.dots import drop_dots_on_boxes
from houghforest.io.files import natural_order, reading
from houghforest.io.images import read_header, read_image
from houghforest.io.limits import MAX_COORDINATE
from houghforest.io.lookup import IMAGE_FOLDERS, ImageLookup, is_absolute, plain
from houghforest.io.mending import mended_samples
from houghforest.io.sheet import NO_BACKGROUND, Sheet, tidy_name
from houghforest.io.splits import Splits
from houghforest.io.suggestions import UNCHECKED

_SEPARATORS = re.compile(r"(?<=\w)[-_ ](?=[^\W\d])|[.,;]$")


class Builder:
    """Collects one `Sheet` for each image, and makes a `Dataset` of them.

    Attributes:
        files: Files that were taken into account, besides the sheets' own.
        synonyms: The class that a reader's stand-in name, such as a group's, turned out to mean.
    """

    def __init__(self, source: Path, images: Path | None = None) -> None:
        self.source = source
        self.images = images
        self.lookup = ImageLookup(images)
        self.sheets: list[Sheet] = []
        self.problems: list[Problem] = []
        self.files: set[Path] = set()
        self.synonyms: dict[str, str] = {}
        self.root = source if source.is_dir() else source.parent
        self._splits = Splits()
        self._numbers: dict[str, int | None] = {}
        self._parent = cache(attrgetter("parent"))

    def declare(self, name: str, number: int | None = None) -> None:
        """Lists a class, with the file's own number for it. The first mention of a name counts."""
        self._numbers.setdefault(tidy_name(name), number)

    def note(self, kind: str, file: str, detail: str) -> None:
        """Counts a problem that belongs to no labelled image."""
        self.problems.append(Problem(kind, file, detail))

    def leave_out(self, references: list[str], file: Path, kind: str, detail: str) -> None:
        """Counts an image that a label file lists, and that it has no labels for."""
        found = (self.lookup.find(name.replace("\\", "/"), file.parent) for name in references)
        self.files |= {file, next(filter(None, found), file)}
        self.note(kind, _relative(references[0]), detail)

    def split_of(self, file: Path) -> str:
        """The split that a label file's name or place in the export puts its images in."""
        return "" if file == self.source else self._splits.below(self.root, file)

    def _folder_in_export(self, file: Path) -> tuple[str, ...]:
        above = self.root.parts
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
        sheet.reference = names[0]
        self.sheets.append(sheet)
        for name in names:
            if path := self.lookup.find(name, near, hint):
                sheet.name, sheet.reference = _relative(name), name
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
        sheet = self.sheet(references, file, size, self.split_of(self._parent(file)), near=near)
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

    def used_files(self) -> set[Path]:
        """The label and image files that are accounted for."""
        return {file for s in self.sheets for file in (s.file, s.path) if file} | self.files

    def finish(self) -> Dataset:
        """The dataset, with every box in order and inside its image."""
        if not self.sheets and all(problem.kind != UNCHECKED for problem in self.problems):
            raise InputError(f"{self.source}: lists no labelled images")
        for sheet in self.sheets:
            if sheet.fractions or sheet.stated_size != sheet.size:
                with reading(sheet.file, "labels"):
                    align(sheet)
            if self.synonyms:
                for rows in (sheet.rows, sheet.unread):
                    rows[:] = [r._replace(name=self.synonyms.get(r.name, r.name)) for r in rows]
        faulty = next((sheet for sheet in self.sheets if sheet.unplaced), None)
        if faulty and not any(sheet.rows for sheet in self.sheets):
            raise InputError(f"{faulty.file}: {faulty.unplaced[0]}")
        files = self.used_files()
        _check_folders(self.sheets, self.images)
        self.sheets = _one_for_each_image(self.sheets)
        _make_names_unique(self.sheets)
        _check_splits(self.sheets)
        drop_dots_on_boxes(self.sheets)
        used = set(map(tidy_name, {row.name for sheet in self.sheets for row in sheet.rows}))
        classes = (*self._numbers, *sorted(used - set(self._numbers), key=natural_order))
        samples = mended_samples(self.sheets, classes)
        problems = self.problems + _lookalikes(sorted(used), self.source)
        for sheet in self.sheets:
            for cause in sheet.unplaced:
                detail = f"{sheet.file.name}: {cause}; {NO_BACKGROUND}"
                sheet.note("unreadable shape", detail)
            problems += [sheet.fault, *sheet.problems] if sheet.fault else sheet.problems
        numbers = tuple(n for name in classes if (n := self._numbers.get(name)) is not None)
        numbered = len(set(numbers)) == len(classes) > 0
        ids = numbers if numbered else None
        dataset = Dataset(samples, classes, ids, problems, str(self.source), tuple(files))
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


def _check_folders(sheets: list[Sheet], images: Path | None) -> None:
    """An image that is not in the folder that its labels name may be another of the same name."""
    named = {sheet: plain(("/" + sheet.reference).split("/")[-2]) for sheet in sheets}
    spoken_for = set(named.values())
    for sheet, folder in named.items():
        if not sheet.path or folder in ("", ".", "..", "labels", "annotations"):
            continue
        place = sheet.path.parent
        if folder in map(plain, place.parts) or plain(place.name) in IMAGE_FOLDERS:
            continue
        if place == images or place.absolute() == sheet.file.parent.absolute():
            continue
        if plain(place.name) in spoken_for:
            detail = f"is not in {folder}, and the one in {place} is taken to be another image"
            sheet.fault, sheet.path = Problem("missing image", sheet.name, detail), None
        elif not is_absolute(sheet.reference):
            sheet.note("image assumed", f"is not in {folder}, so the one in {place} is used")


def _check_splits(sheets: list[Sheet]) -> None:
    """Reports the images that no split has, and those that two have under any names."""
    by_path = defaultdict(list)
    has_training = any(sheet.split == "train" for sheet in sheets)
    for sheet in sheets:
        if sheet.path:
            by_path[sheet.path].append(sheet)
        if has_training and not sheet.split:
            sheet.note("image in no split", "is not trained on; put it in the training split")
    copies = [
        [s for path in paths for s in by_path.pop(path)] for paths in identical_files(by_path)
    ]
    for first, *others in [*copies, *by_path.values()]:
        for sheet in others:
            sheet.group = first.group = first.name
            if sheet.split != first.split:
                where = first.split or "the labels"
                sheet.note("image in two splits", f"is in {where} too, as {first.name}")


def _one_for_each_image(sheets: list[Sheet]) -> list[Sheet]:
    """Joins the entries of an image that is listed twice.

    Where `a/1.jpg` and `b/1.jpg` both led to one file, it cannot be told whose it is.
    """
    first: dict[tuple[Path, str], Sheet] = {}
    kept = []
    for sheet in sheets:
        other = first.setdefault((sheet.path, sheet.split), sheet) if sheet.path else sheet
        if other is not sheet and (other.file, other.reference) == (sheet.file, sheet.reference):
            for part in ("rows", "unread", "unplaced", "ignore", "problems"):
                getattr(other, part).extend(getattr(sheet, part))
            other.note("image listed twice", "its objects were joined")
            continue
        if other is not sheet:
            detail = (
                f"{other.reference} in {other.file} and {sheet.reference} in {sheet.file} both "
                f"lead to {sheet.path}; keep one, or restore the folders that the labels name"
            )
            for rival in (sheet, other):
                rival.fault = Problem("ambiguous image", rival.name, detail)
        kept.append(sheet)
    return kept


def _make_names_unique(sheets: list[Sheet]) -> None:
    counts = Counter(sheet.name for sheet in sheets)
    seen: Counter[str] = Counter()
    for sheet in sheets:
        if counts[sheet.name] > 1:
            folder = sheet.split or (sheet.path or sheet.file).absolute().parent.name
            name = f"{folder}/{sheet.name}"
            seen[name] += 1
            sheet.name = name if seen[name] == 1 else f"{name} ({seen[name]})"


def _lookalikes(names: list[str], source: Path) -> list[Problem]:
    first: dict[str, str] = {}
    return [
        Problem("similar class names", source.name, f"{other!r} and {name!r} are kept apart")
        for name in names
        if (other := first.setdefault(_SEPARATORS.sub("", plain(name)), name)) != name
    ]
