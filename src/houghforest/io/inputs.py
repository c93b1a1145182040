"""The images that a command's files, folders and patterns stand for."""

import glob
import os
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from houghforest.errors import InputError
from houghforest.io.files import is_image, natural_order, walk
from houghforest.io.lookup import plain

Wanted = Callable[[Path | str], bool]


class ImageFile(NamedTuple):
    """An input image.

    Attributes:
        name: Its path below the folder that all the inputs share, with `/`. Unique.
        stem: The name without its suffix, or with it where that is needed to stay unique.
            Results for the image go to the output folder under this name and a new suffix.
        frame: For a frame of a video, its number from 0 and its time in seconds.
    """

    path: Path
    name: str
    stem: str
    frame: tuple[int, float] | None = None


def find_images(
    inputs: Iterable[str | Path], skip: Iterable[Path] = (), wanted: Wanted = is_image
) -> list[ImageFile]:
    """Each image once, in order. Folders are searched to any depth, but not those in `skip`.

    A file that is named outright is listed whether or not it exists, so that it fails in its turn.
    `wanted` tells by their names which other files count.
    """
    skipped = {folder.resolve() for folder in skip}
    paths = [path for given in inputs for path in _expand(Path(given), skipped, wanted)]
    if not paths:
        raise InputError("no images were given")
    unique = {Path(os.path.abspath(path)): path for path in paths}  # noqa: PTH100 (keeps links)
    try:
        root = os.path.commonpath([path.parent for path in unique])
        names = [path.relative_to(root).as_posix() for path in unique]
    except ValueError:  # Several drives on Windows.
        names = [path.as_posix().replace(":", "").lstrip("/") for path in unique]
    return list(map(ImageFile, unique.values(), names, unique_stems(names)))


def unique_stems(names: list[str]) -> list[str]:
    """The names without their suffixes, distinct even on a disk that ignores case."""
    short = [os.path.splitext(name)[0] for name in names]  # noqa: PTH122 (keeps the slashes)
    counts, taken, stems = Counter(map(plain, short)), set(), []
    for name, stem in zip(names, short, strict=True):
        stem = stem if counts[plain(stem)] == 1 else name
        while plain(stem) in taken:
            stem += "_"
        taken.add(plain(stem))
        stems.append(stem)
    return stems


def _expand(given: Path, skip: set[Path], wanted: Wanted) -> list[Path]:
    if os.path.isdir(given):  # noqa: PTH112 (never raises)
        found = _in_folder(given, skip, wanted)
    elif os.path.lexists(given) or not any(mark in str(given) for mark in "*?["):
        return [given]
    else:
        matches = sorted(glob.glob(str(given), recursive=True), key=natural_order)  # noqa: PTH207
        found = [Path(match) for match in matches if wanted(match)]
    if not found:
        raise InputError(f"{given}: no images were found there")
    return found


def _in_folder(folder: Path, skip: set[Path], wanted: Wanted) -> list[Path]:
    """The folder's images, without earlier results and the maps that accompany `images/`."""
    files = [path for path in walk(folder) if wanted(path)]
    parents = {path.parent for path in files}
    above = {place for parent in parents for place in (parent, *parent.parents)}
    left_out = {
        place
        for place in above - {folder, *folder.parents}
        if place.resolve() in skip
        or (place.name in ("depth", "labels", "masks") and place.with_name("images") in above)
    }
    kept = {parent for parent in parents if left_out.isdisjoint((parent, *parent.parents))}
    return [path for path in files if path.parent in kept]
