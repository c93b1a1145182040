"""Every file that comes with a dataset is used, or known to be irrelevant, or reported."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from houghforest.data import Problem
from houghforest.errors import InputError
from houghforest.io.files import is_image, is_video
from houghforest.io.formats import module
from houghforest.io.lookup import is_mask, plain
from houghforest.io.recognition import KNOWN_FORMATS

_IRRELEVANT = re.compile(
    r"(readme|licen[cs]e|label_?config|labelmap).*|notes\.json|thumbs\.db|desktop\.ini"
    r"|.*\.(md|rst|pdf|docx?|html?|bib|cff|py|ipynb|r|sh|ijm|groovy|toml|cfg|log|cache|names|journal(-wal)?"
    r"|safetensors|pt|onnx|aux\.xml|ovr|prj|qgz|qml|qmd|qpproj)"
)
_COMPANION_FOLDERS = {"depth", "segmentationclass"}
_REMEDIES = {
    ".npy": "Cellpose's .npy files are pickles, which can run code; save the masks as PNG or TIFF",
    ".csv": "a table needs headings such as filename, class, xmin, ymin, xmax, ymax",
    ".txt": "it is in no split that the YOLO settings list, or its rows are not YOLO's",
    **dict.fromkeys((".zip", ".tar", ".gz", ".7z", ".rar"), "unpack it, and name the folder"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save it as CSV"),
    **dict.fromkeys((".shp", ".gpkg", ".kml", ".qpdata"), "export it as GeoJSON"),
}


def remedy(file: Path) -> str:
    """What to do about a file that is in none of the formats."""
    if is_video(file):
        return "label its frames as image files"
    if is_mask(file):
        return "label images are read only where there are no other labels; name their folder"
    return _REMEDIES.get(file.suffix.lower(), f"the known formats are {KNOWN_FORMATS}")


def left_over(
    files: Sequence[Path], used: set[Path], damaged: Mapping[Path, InputError], root: Path
) -> Iterator[Problem]:
    """A problem for each of `files` that was not used, and may hold an image or labels."""
    known = {file.absolute() for file in used}
    unused = [file for file in dict.fromkeys(map(Path.absolute, files)) if file not in known]
    stems = {plain(file.stem) for file in unused if is_image(file)}
    causes = {f.absolute(): str(error).removeprefix(f"{f}: ") for f, error in damaged.items()}
    for file in unused:
        inside = file.is_relative_to(root := root.absolute())
        name = file.relative_to(root) if inside else Path(file.name)
        folders = set(map(plain, (*name.parts[:-1], file.parent.name)))
        if _IRRELEVANT.fullmatch(plain(file.name)) or folders & _COMPANION_FOLDERS:
            continue
        if is_image(file) and not is_mask(file):
            yield Problem("unlabelled image", name.as_posix(), "has no labels, and is left out")
        elif not _is_plain_text(file, stems):
            detail = causes.get(file) or f"is not read; {remedy(file)}"
            yield Problem("unread file", name.as_posix(), detail)


def _is_plain_text(file: Path, unlabelled: set[str]) -> bool:
    """Notes and lists, as opposed to the labels of an image."""
    if file.suffix.lower() != ".txt":
        return False
    return plain(file.stem) not in unlabelled and not module("yolo").has_rows(file)
