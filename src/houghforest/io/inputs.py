"""The images that a command's files, folders and patterns stand for."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from houghforest.errors import InputError, InputWarning
from houghforest.io.listing import Listing
from houghforest.io.lookup import plain

Failed = Callable[[InputError], None]

NAMES_SHOWN = 5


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


def warn(problem: object) -> None:
    """The `Failed` of a Python program, which goes on with the other files."""
    warnings.warn(str(problem), InputWarning, stacklevel=3)


def find_images(
    inputs: Iterable[str | Path], failed: Failed = warn, *, videos: bool = False
) -> list[ImageFile]:
    """Each image once, in order. Folders are searched to any depth.

    Files that are left out by design give a warning. Those that cannot be searched go to `failed`.
    """
    listings = {given: Listing(Path(given), videos) for given in inputs}
    for given, listing in listings.items():
        if not (listing.files or listing.left_out or listing.failed):
            raise InputError(f"{given}: no images were found there")
    unique: dict[str, Path] = {}
    for listing in listings.values():
        for path in listing.files:
            unique.setdefault(_place(path), path)
    for listing in listings.values():
        for path, cause in listing.failed.items():
            if _place(path) not in unique:
                failed(InputError(f"{path}: {cause}"))
    left_out = (item for listing in listings.values() for item in listing.left_out.items())
    _name_left_out({path: reason for path, reason in left_out if _place(path) not in unique})
    if not unique:
        raise InputError("there are no images to search")
    names = _names(list(unique.values()))
    return list(map(ImageFile, unique.values(), names, unique_stems(names)))


def _place(path: Path) -> str:
    """The same however its folder is reached. A link to a file is an input of its own."""
    return os.path.realpath(path.parent) + os.sep + path.name


def _name_left_out(reasons: dict[Path, str]) -> None:
    by_reason = defaultdict(list)
    for path, reason in reasons.items():
        by_reason[reason].append(str(path))
    for reason, names in by_reason.items():
        more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
        warn(f"{', '.join(names[:NAMES_SHOWN])}{more}: left out as {reason}")


def _names(paths: list[Path]) -> list[str]:
    paths = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (keeps links)
    try:
        root = os.path.commonpath([path.parent for path in paths])
        return [path.relative_to(root).as_posix() for path in paths]
    except ValueError:  # Several drives on Windows.
        return [path.as_posix().replace(":", "").lstrip("/") for path in paths]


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
