"""YOLO text files, one for each image: boxes or polygons, in fractions of the image.

They are found from an Ultralytics YAML file, a Darknet `.data` file, a list of images or a folder.
"""

import re
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import yaml

from houghforest.errors import InputError
from houghforest.io.builder import Builder
from houghforest.io.files import is_image, read_lines, read_text, reading, walk
from houghforest.io.limits import MAX_YAML_BYTES
from houghforest.io.results import Result, Run
from houghforest.io.rings import mask_ring
from houghforest.io.sheet import Sheet
from houghforest.io.splits import split_named

_NAME_FILES = ("classes.txt", "*.names", "_darknet.labels", "classes.labels", "labels.txt")
_NOTHING = ("", "null", "~")
_ROW = re.compile(rb"\W*\d+(\.0*)?([ \t,]+[-+\d.,eE]+){4}")
# No fraction of a box that overlaps its image is this large, and nearly every pixel count is.
_LARGEST_FRACTION = 1.9


class _Key(NamedTuple):
    """What it takes to read rows: the classes' names, and whether keypoints follow the box."""

    names: dict[int, str]
    is_pose: bool


def settings(file: Path) -> dict[str, Any] | None:
    """What a YAML or `.data` file says, if it describes a YOLO dataset."""
    text = read_text(file, MAX_YAML_BYTES)
    if file.suffix.lower() == ".data":
        found: Any = dict(re.findall(r"^\s*(\w+)\s*=\s*(.*?)\s*$", text, re.M))
    else:
        # Every value stays text: the usual loader would make the class "no" false.
        with reading(file, "YAML"):
            found = yaml.load(text, yaml.BaseLoader)
    wanted = isinstance(found, dict) and ("names" in found or {"nc", "train"} <= set(found))
    return found if wanted else None


def has_rows(file: Path) -> bool:
    """Whether a text file begins with a row of YOLO's. Cellpose's outlines would pass for one."""
    if file.stem.endswith("_cp_outlines"):
        return False
    with reading(file, "text"), file.open("rb") as text:
        return any(map(_ROW.match, text.read(1000).replace(b"\0", b"").splitlines()[:4]))


def read(builder: Builder, file: Path, config: dict[str, Any]) -> None:
    """Adds the splits that a YAML or `.data` file lists, or else the labels around it."""
    builder.files.add(file)
    root = file.parent
    if isinstance(config.get("path"), str) and config["path"]:
        root = _located(config["path"], root) or root
    key = _Key(_names_in(config, file), "kpt_shape" in config)
    labels: dict[Path, str] = {}
    for split in ("train", "val", "valid", "validation", "test"):
        entries = config.get(split) or []
        for entry in [entries] if isinstance(entries, str) else entries:
            if entry not in _NOTHING:
                for label in _labels_of(builder, entry, root, file.parent):
                    labels.setdefault(label, split_named(split))
    if not labels:
        builder.problems.clear()
        labels = dict.fromkeys(_among(walk(file.parent)), "")
    _declare(builder, key.names)
    for label, split in labels.items():
        _read_rows(builder, label, key, split)


def read_files(builder: Builder, files: Iterable[Path]) -> None:
    """Adds label files, with the class names that lie nearest to each."""
    keys: dict[Path, _Key] = {}
    for file in _among(files):
        if file.parent not in keys:
            keys[file.parent] = _key_near(builder, file.parent)
            _declare(builder, keys[file.parent].names)
        _read_rows(builder, file, keys[file.parent])


def read_list(builder: Builder, file: Path) -> None:
    """Adds the images that a list such as `train.txt` names."""
    read_files(builder, _listed(builder, file, file.parent))


def _among(files: Iterable[Path]) -> list[Path]:
    """The label files, without the class lists, image lists and notes that lie among them."""
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    notes = re.compile(r"(?i)classes|labels|readme.*|licen[cs]e.*|notes?|train|val(id)?|test")
    return [
        file
        for file in texts
        if has_rows(file) or not (notes.fullmatch(file.stem) or _is_prose(file))
    ]


def _is_prose(file: Path) -> bool:
    """Text with no image beside it and outside a labels folder is no damaged label file."""
    beside = any(file.with_suffix(suffix).exists() for suffix in (".jpg", ".png", ".jpeg", ".JPG"))
    return not beside and "labels" not in file.parts[-3:] and bool(read_text(file).strip())


def _located(written: str, *bases: Path) -> Path | None:
    """A path that may be from another machine, by the longest end of it that exists here."""
    path = PurePosixPath(written.strip().replace("\\", "/"))
    parts = [part for part in path.parts[-16:] if part not in ("/", "..")]
    ends = ["/".join(parts[start:]) for start in range(len(parts))]
    # A lone `images` or `labels` would be some other split's.
    shorter = [end for end in ends[1:] if end not in ("images", "labels")]
    places = (base / end for end in (*ends[:1], str(path), *shorter) for base in bases)
    return next(filter(Path.exists, places), None)


def _twin(images: str) -> str:
    """Ultralytics' rule for the place of labels: the last `images` in the path becomes `labels`."""
    return re.sub(
        r"(.*(?:^|/))(?:images|JPEGImages)(?=/|$)", r"\1labels", images.replace("\\", "/")
    )


def _labels_of(builder: Builder, entry: str, *bases: Path) -> list[Path]:
    place = _located(_twin(entry), *bases) or _located(entry, *bases)
    if place and place.is_file():
        return _listed(builder, place, *bases)
    if not (labels := _among(walk(place)) if place else []):
        builder.note("missing split", entry, "is listed, but no label files are found for it")
    return labels


def _listed(builder: Builder, file: Path, *bases: Path) -> list[Path]:
    builder.files.add(file)
    labels = []
    for line in read_lines(file):
        text = (line.rpartition(".")[0] if is_image(line) else line) + ".txt"
        places = (file.parent, *bases)
        if label := _located(_twin(text), *places) or _located(text, *places):
            labels.append(label)
        else:
            builder.leave_out([line], file, "unlabelled image", "has no labels, and is left out")
    return labels


def _names_in(config: dict[str, Any], file: Path) -> dict[int, str]:
    names = config.get("names") or {}
    if isinstance(names, str):
        if not (listed := _located(names, file.parent)):
            raise InputError(f"{file}: its list of class names, {names}, is not found")
        return _names_listed(listed)
    numbered = list(names.items() if isinstance(names, dict) else enumerate(names))
    if not all(isinstance(name, str) for _, name in numbered):
        raise InputError(f"{file}: a class name is a list or a mapping; put it in quotes")
    return dict(sorted((int(number), name.strip()) for number, name in numbered))


def _names_listed(file: Path) -> dict[int, str]:
    lines = read_text(file).strip().splitlines()
    return {number: line.strip() or str(number) for number, line in enumerate(lines)}


def _key_near(builder: Builder, folder: Path) -> _Key:
    """From the nearest files in a label folder or above it, as far up as the export may reach."""
    places = [folder.absolute(), *folder.absolute().parents]
    tops = [i for i, p in enumerate(places) if p.name == "labels" or p == builder.root.absolute()]
    names = None
    for place in places[: max(3, *(top + 2 for top in tops), 0)]:
        files = sorted(place.glob("*"))
        lists = [f for pattern in _NAME_FILES for f in files if fnmatch(f.name.lower(), pattern)]
        if lists and names is None:
            builder.files.add(lists[0])
            names = _names_listed(lists[0])
        for file in (file for file in files if file.suffix.lower() in (".yaml", ".yml")):
            # Beside a list of names, settings that cannot be read may be any other program's.
            with suppress(InputError) if names else nullcontext():
                if config := settings(file):
                    builder.files.add(file)
                    return _Key(names or _names_in(config, file), "kpt_shape" in config)
    return _Key(names or {}, False)


def _declare(builder: Builder, names: dict[int, str]) -> None:
    if not names:
        detail = "has no classes.txt or data.yaml with names, so classes keep their numbers"
        builder.note("no class names", builder.source.name, detail)
    for number, name in names.items():
        builder.declare(name, number)


def _read_rows(builder: Builder, file: Path, key: _Key, split: str = "") -> None:
    sheet, names = builder.own_sheet([file.stem], file), key.names
    sheet.split, sheet.fractions = split or sheet.split, True
    for count, line in enumerate(read_text(file).splitlines(), 1):
        if not (row := line.partition("#")[0].strip()):
            continue
        with sheet.reading(f"line {count}"):
            cells = row.split() if len(row.split()) > 1 else row.split(",")
            number, *values = (float(cell.rstrip(",").replace(",", ".")) for cell in cells)
            if number < 0 or number % 1:
                raise ValueError(f"{number:g} is not the number of a class")
            if names and number not in names:  # The list is wrong, and so may all the names be.
                raise InputError(
                    f"{file}: line {count} is not a row of this dataset: class {number:g} is not "
                    f"among the {len(names)} class names"
                )
            name = names.get(int(number), str(int(number)))
            _add(sheet, name, values[:4] if key.is_pose else values)
            if not names:
                builder.declare(name, int(number))


def _add(sheet: Sheet, name: str, values: list[float]) -> None:
    if len(values) == 7 and values[-1] == 2:
        raise ValueError("it seems to end in a keypoint, and no data.yaml gives kpt_shape")
    extra = values.pop() if len(values) % 2 else 1.0
    confidence = 1.0 if extra.is_integer() else extra  # A whole number is CVAT's id of a track.
    if len(values) < 4:
        raise ValueError("it needs a class, then centre x, centre y, width and height")
    if (largest := max(*values, confidence)) > _LARGEST_FRACTION:
        raise ValueError(f"it holds {largest:g}, where fractions of the image are needed")
    if len(values) == 4:
        x, y, width, height = values
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        sheet.add_box(name, box, confidence)
    else:
        sheet.add_polygons(name, [values], confidence)


def class_list(run: Run) -> tuple[str, bytes]:
    """The file of class names, which every label file of the folder refers to."""
    lines = (" ".join(name.splitlines()) + "\n" for name in run.classes)
    return "classes.txt", "".join(lines).encode(errors="replace")


def encode(result: Result, path: Path, run: Run) -> bytes:
    """The rows of one image, without confidences, since labelling tools refuse a sixth number."""
    found, rows = result.found, []
    for number, box, crop in zip(found.class_id, found.xyxy, found.crops, strict=True):
        pairs = np.array([(box[:2] + box[2:]) / 2, box[2:] - box[:2]])
        pairs = mask_ring(crop) if crop and crop.area else pairs
        rows.append(f"{number} {' '.join(f'{v:.7f}' for v in (pairs / found.size).ravel())}\n")
    return "".join(rows).encode()
