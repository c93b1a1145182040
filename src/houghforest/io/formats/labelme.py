"""LabelMe JSON, one file for each image. AnyLabeling writes the same."""

import base64
import json
from collections import defaultdict
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from houghforest.data import Crop, Raster
from houghforest.data.arrays import Floats
from houghforest.io import pictures, suggestions
from houghforest.io.builder import Builder
from houghforest.io.files import read_json, reading
from houghforest.io.lookup import plain, stem
from houghforest.io.results import Result, Run
from houghforest.io.rings import corners, ellipse, extent, joined, traced
from houghforest.io.sheet import DEFAULT_CLASS, Sheet

_VERSION = "5.4.1"
_AREAS = ("rectangle", "polygon", "circle", "rotation", "oriented_rectangle", "mask")


def read(builder: Builder, file: Path, document: dict[str, Any]) -> None:
    """Adds the image of one file. Shapes that share a label and a `group_id` are one object."""
    size = document.get("imageWidth"), document.get("imageHeight")
    named = (document.get("imagePath") or "").replace("\\", "/")
    if suggestions.is_unchecked(document):
        why = f"is left out until you edit it or tick {suggestions.ACCEPTED!r} in LabelMe's flags"
        builder.note(suggestions.UNCHECKED, named.rpartition("/")[2], why)
        builder.files.add(file)
        return
    renamed = plain(stem(named.rpartition("/")[2])) != plain(file.stem)
    sheet = builder.own_sheet([file.stem, named] if renamed else [named], file, size)
    if not sheet.path and document.get("imageData"):
        sheet.read, sheet.fault = partial(_embedded_image, file), None
        sheet.size = sheet.size if all(sheet.size) else sheet.read().size
    objects = defaultdict(list)
    for index, shape in enumerate(document["shapes"]):
        kind, label = shape.get("shape_type") or "polygon", str(shape["label"] or "").strip()
        if kind not in _AREAS or not shape["points"] or label == "_background_":
            sheet.skip(f"{kind} {label}")
        elif label == "__ignore__":
            sheet.ignore.append(extent(_ring(shape)))
        else:
            group = shape.get("group_id")
            objects[label, index if group is None else str(group)].append(shape)
    for (label, _), shapes in objects.items():
        _add(sheet, label or DEFAULT_CLASS, shapes)


def _embedded_image(file: Path) -> Raster:
    with reading(file, "a file with an embedded image"):
        return pictures.read(BytesIO(base64.b64decode(read_json(file)["imageData"])), str(file))


def _add(sheet: Sheet, name: str, shapes: list[dict[str, Any]]) -> None:
    first = shapes[0]
    score, difficult = first.get("score"), first.get("difficult") is True
    confidence = 1 if score is None else score
    if len(shapes) == 1 and first.get("shape_type") == "rectangle":
        # LabelMe stores the corners in the order of the drag, so neither order is a slip.
        sheet.add_box(name, extent(first["points"]), confidence, difficult)
    else:
        sheet.add_polygons(name, [_ring(shape) for shape in shapes], confidence, difficult)


def _ring(shape: dict[str, Any]) -> Floats:
    points = np.array(shape["points"], float).reshape(-1, 2)
    match shape.get("shape_type"):
        case "rectangle":
            return corners(extent(points))
        case "circle":
            return ellipse(points[0], np.hypot(*(points[1] - points[0])))
        case "mask":
            pixels = pictures.read_values(BytesIO(base64.b64decode(shape["mask"])))
            crop = Crop.around(np.atleast_3d(pixels)[..., 0] > 0, *map(int, points.min(0)))
            rings = [ring for piece in traced(crop) for ring in piece]
            return joined(rings) if rings else points
    return points


def document(result: Result, path: Path) -> dict[str, Any]:
    """What the LabelMe file at `path` holds for one image."""
    shapes = []
    for index, (row, crop) in enumerate(zip(result.rows(), result.found.crops, strict=True)):
        name, box, confidence = row
        rings = [joined(piece).tolist() for piece in traced(crop)]
        shapes += [
            {
                "label": name,
                "points": points,
                "group_id": index if len(rings) > 1 else None,
                "description": "",
                "shape_type": "polygon" if rings else "rectangle",
                "flags": {},
                "score": confidence,
            }
            for points in rings or [[box[:2], box[2:]]]
        ]
    return {
        "version": _VERSION,
        "flags": {},
        "shapes": shapes,
        "imagePath": result.image_from(path),
        "imageData": None,
        "imageHeight": result.found.size[1],
        "imageWidth": result.found.size[0],
    }


def encode(result: Result, path: Path, run: Run) -> bytes:
    """The LabelMe file of one image."""
    return json.dumps(document(result, path), indent=1).encode()
