"""From a label file, or a folder as a labelling tool exported it, to a `Dataset`."""

import gc
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np

from houghforest.data import Dataset
from houghforest.errors import InputError
from houghforest.io.accounting import left_over, remedy
from houghforest.io.builder import Builder
from houghforest.io.files import is_image, read_lines, reading, walk
from houghforest.io.formats import module
from houghforest.io.lookup import is_mask
from houghforest.io.recognition import KNOWN_FORMATS, TITLES, Labels, recognise
from houghforest.io.sheet import Sheet
from houghforest.io.splits import split_named

_FILE_FOR_EACH_IMAGE = ("voc", "yolo", "labelme", "geojson", "imagej", "cell_counter", "instances")
_SETTINGS = (".yaml", ".yml", ".data")

Damaged = dict[Path, InputError]
"""Why each file could not be parsed."""

Found = dict[str, list[Path]]
"""The label files of each format."""


def read_dataset(
    path: str | os.PathLike[str], images: str | os.PathLike[str] | None = None
) -> Dataset:
    """The labelled images of a label file, an exported folder or a pattern, in any known format.

    No pixels are decoded, and the images may be absent. What was mended or left out is listed in
    the result's `problems`.

    Args:
        images: The folder of the images, if they are not near the labels.
    """
    source = _expanded(path)
    folder = None if images is None else _expanded(images)
    if folder and not os.path.isdir(folder):  # noqa: PTH112 (never raises)
        raise InputError(f"{folder}: is not a folder of images")
    with reading(source, "labels"), _collector_paused(), np.errstate(all="ignore"):
        source = _export_of(source)
        return _gathered(source, partial(Builder, source, folder)).finish()


def _expanded(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read_dataset takes the path of a file or folder, not {path!r:.80}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (a name may merely start with "~")


def _export_of(source: Path) -> Path:
    """The whole folder, if `source` is a part that means nothing, or something else, by itself."""
    is_class_list = source.name.lower() == "classes.txt" or source.suffix == ".names"
    are_class_maps = source.name == "labels" and _has_class_maps(source.parent)
    return source.parent if (is_class_list and source.is_file()) or are_class_maps else source


def _gathered(source: Path, new_builder: Callable[[], Builder]) -> Builder:
    closed: list[OSError] = []
    files = [] if source.is_file() else _files_of(source, closed.append)
    damaged: Damaged = {}
    if source.is_file():
        format, builder = _read_file(source, new_builder)
    else:
        format, builder = _read_folder(source, files, new_builder, damaged)
    for error in closed:
        name = Path(error.filename).relative_to(source).as_posix()
        builder.note("unread folder", name, f"cannot be listed: {error.strerror}")
    if format in ("voc", "instances"):
        module("voc").assign_splits(builder, "Main" if format == "voc" else "Segmentation")
    if format in ("geojson", "imagej"):
        builder.pair_with_only_image()
    # A file that lists its images speaks for those alone; the others may be another file's.
    if format in _FILE_FOR_EACH_IMAGE and (files or len(builder.sheets) > 1):
        folders = sorted({sheet.path.parent for sheet in builder.sheets if sheet.path})
        beside = [file for folder in folders for file in walk(folder, 0)]
        files += [file for file in beside if is_image(file) and not is_mask(file)]
    builder.problems += left_over(files, builder.used_files(), damaged, builder.root)
    return builder


def _files_of(source: Path, closed: Callable[[OSError], None]) -> list[Path]:
    """The files of a folder, or those that a pattern such as `folder/*.xml` picks."""
    if source.is_dir():
        return walk(source, closed=closed)
    if "*" not in source.name:
        raise InputError(f"{source}: there is no such file or folder")
    return [file for file in walk(source.parent, 0) if fnmatch(file.name, source.name)]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsing makes many objects and no cycles; searching them takes a third of the time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def _read(builder: Builder, file: Path, labels: Labels) -> None:
    builder.files.add(file)
    with reading(file, f"{TITLES[labels.format]} labels"):
        module(labels.format).read(builder, file, labels.content)


def _read_file(file: Path, new_builder: Callable[[], Builder]) -> tuple[str, Builder]:
    builder, suffix = new_builder(), file.suffix.lower()
    if suffix == ".txt":
        return _read_text_file(builder, file), builder
    if is_image(file) and not is_mask(file):
        raise InputError(
            f"{file}: is an image; name its label file or folder. A label image is known by a "
            "name such as NAME_masks.png, or by lying in a folder called masks"
        )
    if not (labels := Labels("instances") if is_image(file) else recognise(file)):
        raise InputError(f"{file}: is not a label file that can be recognised; {remedy(file)}")
    _read(builder, file, labels)
    return labels.format, builder


def _read_text_file(builder: Builder, file: Path) -> str:
    if _has_class_maps(file.parent):
        _read(builder, file, Labels("semantic"))
        return "semantic"
    if file.absolute().parent.parent.name == "ImageSets":
        module("voc").read_list(builder, file)
        return "voc list"
    if any(map(is_image, read_lines(file)[:1])):
        module("yolo").read_list(builder, file)
        return "yolo list"
    module("yolo").read_files(builder, [file])
    return "yolo"


def _has_class_maps(folder: Path) -> bool:
    """Whether `labels/` holds pictures that `classes.txt` explains."""
    files = walk(folder / "labels", 1) if (folder / "classes.txt").is_file() else []
    return any(map(is_image, files)) and not any(file.suffix == ".txt" for file in files)


def _read_folder(
    folder: Path, files: list[Path], new_builder: Callable[[], Builder], damaged: Damaged
) -> tuple[str, Builder]:
    """Reads every label file by its own format. Exactly one format must be there."""
    builders: dict[str, Builder] = defaultdict(new_builder)
    if _has_class_maps(folder):
        lists = [file for file in sorted(folder.glob("*.txt")) if split_named(file.stem)]
        for file in lists or [folder / "labels"]:
            _read(builders["semantic"], file, Labels("semantic"))
        return builders.popitem()
    edits: dict[Path, Labels] = {}
    found = _read_recognised(files, builders, damaged, edits)
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    rows = [file for file in texts if module("yolo").has_rows(file)]
    if "yolo" not in found and (rows or (not found and folder / "classes.txt" in texts)):
        found["yolo"] = rows[:1]
        with reading(folder, "YOLO labels"):
            module("yolo").read_files(builders["yolo"], texts)
    if not found:
        for file in filter(is_mask, files):
            found["instances"].append(file)
            _read(builders["instances"], file, Labels("instances"))
    _refuse_rivals(folder, found, builders)
    if edits:
        format = next(iter(found), "labelme")
        found[format] += edits
        _read_edits(builders[format], edits)
    suffixes = {file.suffix for own in found.values() for file in own}
    for file, error in damaged.items():
        if not found or file.suffix in suffixes:
            raise error
    if not found:
        others = (p for p in left_over(files, set(), {}, folder) if p.kind == "unread file")
        hints = (f"{other.file} {other.detail}" for other in others)
        hint = next(hints, f"the known formats are {KNOWN_FORMATS}")
        raise InputError(f"{folder}: holds no label files; {hint}")
    return builders.popitem()


def _read_edits(builder: Builder, edits: dict[Path, Labels]) -> None:
    """Each takes the place, and the split, of the labels that its image had."""
    earlier, builder.sheets = builder.sheets, []
    for file, labels in edits.items():
        _read(builder, file, labels)
    edited = {sheet.path.resolve(): sheet for sheet in builder.sheets if sheet.path}
    if any(sheet.split == "train" for sheet in earlier):
        for sheet in builder.sheets:
            sheet.split = sheet.split or "train"
    kept = []
    for sheet in earlier:
        if edit := sheet.path and edited.get(sheet.path.resolve()):
            edit.split = sheet.split
            builder.files.add(sheet.file)
        else:
            kept.append(sheet)
    builder.sheets[:0] = kept


def _read_recognised(
    files: list[Path], builders: dict[str, Builder], damaged: Damaged, edits: dict[Path, Labels]
) -> Found:
    """Reads files as they are met, but for those that it adds to `damaged` or to `edits`."""
    found = defaultdict(list)
    for file in files:
        try:
            labels = recognise(file)
        except InputError as error:
            damaged[file] = error
            continue
        if labels and labels.format == "labelme" and module("labelme").EDIT in labels.content:
            edits[file] = labels
        elif labels:
            found[labels.format].append(file)
            _read(builders[labels.format], file, labels)
    return found


def _refuse_rivals(folder: Path, found: Found, builders: dict[str, Builder]) -> None:
    """Labels in two formats, or two files about the same images, are the user's to choose from."""
    whole_sets = (builders[format] for format in found if format not in _FILE_FOR_EACH_IMAGE)
    if len(found) < 2 and len(found.get("yolo", ())) < 2 and not any(map(_rival_files, whole_sets)):
        return
    choices: dict[str, None] = {}
    for format, files in found.items():
        for file in files:
            one_of_many = format in _FILE_FOR_EACH_IMAGE and file.suffix not in _SETTINGS
            name = file.parent / f"*{file.suffix}" if one_of_many else file
            choices[f"'{name}' ({TITLES[format]})"] = None
    listed = ", ".join(list(choices)[:12])
    raise InputError(f"{folder}: holds more than one set of labels; name one of {listed}")


def _rival_files(builder: Builder) -> bool:
    """Whether two files label one image outside named splits, or one is a model's detections."""
    first: dict[object, Sheet] = {}
    for sheet in builder.sheets:
        other = first.setdefault(sheet.path or (sheet.file.parent, sheet.name), sheet)
        if other.file != sheet.file and len({other.split, sheet.split} - {""}) < 2:
            return True
    labelled = {sheet.file for sheet in builder.sheets if sheet.rows}
    unsure = {sheet.file for sheet in builder.sheets if any(r.confidence < 1 for r in sheet.rows)}
    return bool(unsure and labelled - unsure)
