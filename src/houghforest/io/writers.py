"""Writing results, one image at a time, in the format that the user's tool opens."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from houghforest.data import Detections
from houghforest.errors import InputError
from houghforest.io import formats
from houghforest.io.files import is_video, read_lines
from houghforest.io.inputs import ImageFile
from houghforest.io.output import Guard, is_remembered, names_a_file
from houghforest.io.results import UNLIKE, Run

Write = Callable[..., None]

UNFAMILIAR = ".unfamiliar.log"
"""The end of a note's name. Readers of YOLO would take a `.txt` file for labels."""


class _Layout(NamedTuple):
    module: str
    suffix: str
    one_file: bool = False
    has_points: bool = True


LAYOUTS = {
    "coco": _Layout("coco", ".json", one_file=True),
    "csv": _Layout("table", ".csv", one_file=True),
    "yolo": _Layout("yolo", ".txt", has_points=False),
    "voc": _Layout("voc", ".xml", has_points=False),
    "labelme": _Layout("labelme", ".json"),
    "geojson": _Layout("geojson", ".geojson"),
    "imagej": _Layout("imagej", ".zip"),
    "labels": _Layout("instances", "_masks.png", has_points=False),
}
_FORMAT_OF_SUFFIX = {
    ".json": "coco",
    ".csv": "csv",
    ".xml": "voc",
    ".geojson": "geojson",
    ".zip": "imagej",
}


@contextmanager
def open_writer(
    output: Path,
    images: Sequence[ImageFile],
    classes: Sequence[str],
    category_ids: Sequence[int] | None = None,
    *,
    format: str | None = None,
    guard: Guard | None = None,
    points: bool = False,
    tracked: bool = False,
) -> Iterator[Write]:
    """Checks every file that the results of `images` will go to, and gives `write(image, found)`.

    COCO and CSV are one file, which appears when the block ends. The other formats are a folder
    with a file for each image, written at once. Images may be left out, and come in any order.
    A format without points leaves dots out. An unfamiliar image's file gets a note beside it.

    Args:
        output: A file or a folder. A folder gets `detections.json` or `detections.csv`.
        format: By default the one that the suffix of `output` implies; COCO for a folder.
        points: Write the centre of each object in place of its box.
        tracked: COCO and CSV also get the tracks that `write` is given as a third argument.
    """
    layout = _layout(output, format)
    if not layout.one_file and (videos := [i.path for i in images if is_video(i.path)]):
        raise InputError(
            f"{videos[0]}: is a video, and this format needs an image file for each result; "
            "choose coco or csv, or pick the images with a pattern such as '*.jpg'"
        )
    if points and not layout.has_points:
        others = ", ".join(name for name, each in LAYOUTS.items() if each.has_points)
        raise InputError(f"{output}: this format has no points; choose one of {others}")
    guard = guard or Guard(image.path for image in images)
    module = formats.module(layout.module)
    ids = None if category_ids is None else tuple(category_ids)
    run = Run(tuple(classes), ids, points, tracked)
    if layout.one_file:
        with _one_file(module, run, output, layout.suffix, guard) as write:
            yield write
    else:
        each = _file_for_each(module, run, output, layout.suffix, guard, images)
        yield lambda image, found, *_: each(image, found[~found.is_dot | layout.has_points])


def _layout(output: Path, format: str | None) -> _Layout:
    suffix = output.suffix.lower() if names_a_file(output) else ""
    name = format or _FORMAT_OF_SUFFIX.get(suffix, "coco")
    if name not in LAYOUTS:
        raise InputError(f"the format is {name!r}, but it must be one of {', '.join(LAYOUTS)}")
    layout = LAYOUTS[name]
    if not layout.suffix.endswith(suffix):
        raise InputError(
            f"{output}: the {name} format is not written to {suffix} files; name a folder or a "
            f"{Path('_' + layout.suffix).suffix} file, or choose another --format"
        )
    return layout


@contextmanager
def _one_file(
    module: ModuleType, run: Run, output: Path, suffix: str, guard: Guard
) -> Iterator[Write]:
    path = output if names_a_file(output) else output / f"detections{suffix}"
    with (
        guard.writing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
        module.writing(file, run) as write,
    ):
        yield lambda *result: write(run.result(*result))


def _file_for_each(
    module: ModuleType,
    run: Run,
    output: Path,
    suffix: str,
    guard: Guard,
    images: Sequence[ImageFile],
) -> Write:
    if not names_a_file(output):
        folder, paths = output, {i: output / (i.stem + suffix) for i in images}
    elif len(images) == 1:
        folder, paths = output.parent, {images[0]: output}
    else:
        raise InputError(
            f"{output}: this format has a file for each of the {len(images)} images; name a folder"
        )
    pending = _class_list(module, run, folder, set(paths.values()), guard.overwrite)
    guard.check(*pending, *paths.values())

    def write(image: ImageFile, found: Detections) -> None:
        while pending:
            guard.write(*pending.popitem())
        path = paths[image]
        guard.write(path, module.encode(run.result(image, found), path, run))
        note = path.with_name(path.name + UNFAMILIAR)
        if found.unfamiliar:
            guard.write(note, f"{image.name} is {UNLIKE}.\n".encode(errors="replace"))
        elif note.is_file() and is_remembered(note, note):
            note.unlink()

    return write


def _class_list(
    module: ModuleType, run: Run, folder: Path, targets: set[Path], overwrite: bool
) -> dict[Path, bytes]:
    """The file of class names that a format's numbers refer to, unless it is there already."""
    if not hasattr(module, "class_list"):
        return {}
    name, content = module.class_list(run)
    if (path := folder / name) in targets:
        raise InputError(f"{path}: is needed for the class names; rename the image of that name")
    if path.is_file():
        if read_lines(path) == content.decode().splitlines():
            return {}
        if not overwrite and set(folder.rglob(f"*{path.suffix}")) - targets - {path}:
            raise InputError(
                f"{path}: lists other classes, which the labels already there refer to; "
                "choose another folder, or replace it with --overwrite"
            )
    return {path: content}
