"""LabelMe JSON, one file for each image. AnyLabeling writes the same."""

import base64
import json
from collections import defaultdict
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from houghforest.data import Crop, Detections, Raster, marks
from houghforest.io import pictures, suggestions
from houghforest.io.builder import Builder
from houghforest.io.files import read_json, reading
from houghforest.io.inputs import ImageFile
from houghforest.io.lookup import plain, stem
from houghforest.io.output import atomic_write
from houghforest.io.results import Result, Run
from houghforest.io.rings import ellipse, extent, joined, traced
from houghforest.io.sheet import DEFAULT_CLASS, Sheet, keyword

FINISHED = "finished"
"""A flag. Where it is false, only the areas that are marked as labelled teach background."""
EDIT = "houghforestEdit"
"""The key of a file that takes the place of its image's labels in a folder's other format."""

_VERSION = "5.4.1"
_POLYGONS = ("polygon", "rotation", "oriented_rectangle", "quadrilateral")


def read(builder: Builder, file: Path, document: dict[str, Any]) -> None:
    """Adds the image of one file. Shapes that share a label and a `group_id` are one object."""
    size = document.get("imageWidth"), document.get("imageHeight")
    named = (document.get("imagePath") or "").replace("\\", "/")
    if suggestions.is_unchecked(document):
        why = f"is left out until you edit it or tick {suggestions.ACCEPTED!r} in LabelMe's flags"
        builder.leave_out([named.rpartition("/")[2], named], file, suggestions.UNCHECKED, why)
        return
    renamed = plain(stem(named.rpartition("/")[2])) != plain(file.stem)
    sheet = builder.own_sheet([file.stem, named] if renamed else [named], file, size)
    if not sheet.path and document.get("imageData"):
        sheet.read, sheet.fault = partial(_embedded_image, file), None
        sheet.size = sheet.size if all(sheet.size) else sheet.read().size
    objects = defaultdict(list)
    for number, shape in enumerate(document["shapes"], 1):
        with sheet.reading(f"shape {number}"):
            label, group = str(shape["label"] or "").strip(), shape.get("group_id")
            objects[label, number if group in (None, "") else str(group)].append((number, shape))
    for (label, _), shapes in objects.items():
        start = len(sheet.rows)
        for number, shape in shapes:
            with sheet.reading(f"shape {number}"):
                _add(sheet, label or DEFAULT_CLASS, shape)
        sheet.join_rows(start)
    in_part = any(label.lower() in marks.LABELLED for label, _ in objects)
    if (document.get("flags") or {}).get(FINISHED) is False and not in_part:
        sheet.ignore.append((0, 0, *sheet.size))


def _embedded_image(file: Path) -> Raster:
    with reading(file, "a file with an embedded image"):
        return pictures.read(BytesIO(base64.b64decode(read_json(file)["imageData"])), str(file))


def _add(sheet: Sheet, name: str, shape: dict[str, Any]) -> None:
    kind, score = keyword(shape.get("shape_type") or "polygon"), shape.get("score")
    points = np.array(shape["points"], float).reshape(-1, 2)
    confidence = 1 if score is None else score
    difficult = True in (shape.get("difficult"), (shape.get("flags") or {}).get("difficult"))
    if kind == "circle":
        kind, points = "polygon", ellipse(points[0], np.hypot(*(points[1] - points[0])))
    if name == "_background_" or not len(points):
        sheet.skip(f"{kind} {name}")
    elif name == "__ignore__":
        sheet.ignore.append(extent(points))
    elif kind == "rectangle":
        # LabelMe stores the corners in the order of the drag, so neither order is a slip.
        sheet.add_box(name, extent(points), confidence, difficult)
    elif kind in _POLYGONS:
        sheet.add_polygons(name, [points], confidence, difficult)
    elif kind == "mask":
        pixels = pictures.read_values(BytesIO(base64.b64decode(shape["mask"])))
        crop = Crop.around(np.atleast_3d(pixels)[..., 0] > 0, *map(int, points.min(0)))
        sheet.add_mask(name, crop, confidence, difficult)
    elif kind in ("point", "points"):
        sheet.add_dots(name, points, confidence, difficult)
    else:
        sheet.add_unread(name, kind, points)


def document(result: Result, path: Path) -> dict[str, Any]:
    """What the LabelMe file at `path` holds for one image."""
    shapes, is_dot = [], result.found.is_dot
    for index, (row, crop) in enumerate(zip(result.rows(), result.found.crops, strict=True)):
        name, box, confidence = row
        rings = [joined(piece).tolist() for piece in traced(crop)]
        kind, corners = ("point", [box[:2]]) if is_dot[index] else ("rectangle", [box[:2], box[2:]])
        shapes += [
            {
                "label": name,
                "points": points,
                "group_id": index if len(rings) > 1 else None,
                "description": "",
                "shape_type": "polygon" if rings else kind,
                "flags": {},
                "score": confidence,
            }
            for points in rings or [corners]
        ]
    flags = {"unfamiliar": True} if result.found.unfamiliar else {}
    return blank(result.image_from(path), result.found.size) | {"flags": flags, "shapes": shapes}


def blank(image: str, size: tuple[int, int]) -> dict[str, Any]:
    """A file without shapes. `image` is the way from it to its image."""
    return {
        "version": _VERSION,
        "flags": {},
        "shapes": [],
        "imagePath": image,
        "imageData": None,
        "imageHeight": size[1],
        "imageWidth": size[0],
    }


def encode(result: Result, path: Path, run: Run) -> bytes:
    """The LabelMe file of one image."""
    return json.dumps(document(result, path), indent=1).encode()


def write_suggestion(image: ImageFile, found: Detections) -> bool:
    """Writes a model's objects beside their image, to be checked, unless a file is there."""
    if (path := image.path.with_suffix(".json")).exists():
        return False
    with atomic_write(path) as temporary:
        temporary.write_bytes(suggestions.as_suggestion(document(Result(image, found), path)))
    return True
