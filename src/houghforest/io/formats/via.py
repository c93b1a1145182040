"""VGG Image Annotator 1 and 2: projects, JSON exports and CSV exports."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from houghforest.io.builder import Builder
from houghforest.io.files import is_image
from houghforest.io.rings import ellipse
from houghforest.io.sheet import DEFAULT_CLASS, Sheet, keyword

# Attributes are the user's own. These are the likely names of the class, likeliest first.
_CLASS_ATTRIBUTES = ("class", "label", "labels", "category", "species", "type", "object", "name")
# VIA 2's CSV holds JavaScript's `undefined` for an attribute that was never set.
_UNDEFINED = re.compile(r'(?<=":)undefined(?=[,}])')
_CODE = re.compile(r".{1,2}|\D?\d+")

Region = tuple[Any, dict[str, Any]]
"""A shape and its attributes."""
Images = dict[tuple[str, str], list[Region]]
"""The regions of each file name and byte size."""


def read(builder: Builder, file: Path, document: Any) -> None:
    """Adds the images of a JSON export or project, or of the rows of a CSV export."""
    images = (
        _from_rows(builder, file, document) if isinstance(document, list) else _from_json(document)
    )
    key = _class_attribute(builder, file, [a for regions in images.values() for _, a in regions])
    options = {} if isinstance(document, list) else _option_names(document, key)
    for image, regions in images.items():
        sheet = builder.sheet(image[0], file, split=builder.split_of(file))
        for number, (shape, attributes) in enumerate(regions, 1):
            name = _value(attributes.get(key), options)
            if key and not name:
                sheet.note("object without a class", f"has no {key!r}; read as {DEFAULT_CLASS!r}")
            with sheet.reading(f"region {number}"):
                _add(sheet, name or DEFAULT_CLASS, shape)


def _option_names(project: dict[str, Any], key: str) -> dict[str, str]:
    """What a project shows for the options whose ids are codes. An id that is a word stays."""
    attribute = project.get("_via_attributes", {}).get("region", {}).get(key, {})
    options = {} if attribute.get("type") == "image" else attribute.get("options") or {}
    return {code: str(name) for code, name in options.items() if name and _CODE.fullmatch(code)}


def _from_json(document: dict[str, Any]) -> Images:
    images = {}
    for key, image in document.get("_via_img_metadata", document).items():
        regions = image["regions"]
        regions = regions.values() if isinstance(regions, dict) else regions
        images[image["filename"], key] = [
            (region.get("shape_attributes"), region.get("region_attributes") or {})
            for region in regions
            if region
        ]
    return images


def headings(row: list[str]) -> list[str]:
    """The letters of each heading if this is the header of VIA's CSV, and otherwise nothing."""
    letters = [re.sub("[^a-z]", "", cell.lower()) for cell in row]
    return letters if "regionshapeattributes" in letters else []


def _from_rows(builder: Builder, file: Path, rows: list[list[str]]) -> Images:
    images: Images = {}
    start = next(i for i, row in enumerate(rows) if headings(row))
    header = headings(rows[start])
    for line, row in enumerate(rows[start + 1 :], start + 2):
        cells = dict(zip(header, row, strict=False))
        name, text = cells.get("filename", ""), cells.get("regionshapeattributes", "")
        if not (text or is_image(name)) or row == rows[start]:
            if any(row):
                builder.note("skipped row", file.name, f"line {line} has no region")
            continue
        regions = images.setdefault((name, cells.get("filesize", "")), [])
        try:
            shape, attributes = (
                json.loads(_UNDEFINED.sub("null", cell))
                for cell in (text, cells.get("regionattributes") or "{}")
            )
        except ValueError:
            shape, attributes = f"line {line}", {}
        regions += [(shape, attributes)] if shape else []
    return images


def _value(attribute: Any, options: dict[str, str]) -> str:
    """An attribute as text; for check boxes, the ticked ones."""
    if isinstance(attribute, dict):
        return ", ".join(sorted(_value(o, options) for o, ticked in attribute.items() if ticked))
    text = "" if attribute is None else str(attribute).strip()
    return options.get(text, text)


def _class_attribute(builder: Builder, file: Path, attributes: list[dict[str, Any]]) -> str:
    keys = sorted({key for region in attributes for key in region if _value(region[key], {})})
    if len(keys) < 2:
        return "".join(keys)
    for likely in _CLASS_ATTRIBUTES:
        for key in keys:
            if key.lower() == likely:
                detail = f"{key!r} is read as the class, of {', '.join(keys)}"
                builder.note("several attributes", file.name, detail)
                return key
    raise ValueError(
        f"its regions have the attributes {', '.join(keys)}; in VIA, rename the one that holds "
        "the class to 'class'"
    )


def _add(sheet: Sheet, name: str, shape: Any) -> None:
    if not isinstance(shape, dict):
        raise ValueError(f"{shape} has no valid shape attributes")
    points = np.array([shape.get("all_points_x", []), shape.get("all_points_y", [])], float).T
    match keyword(shape["name"]):
        case "rect":
            x, y, width, height = (float(shape[key]) for key in ("x", "y", "width", "height"))
            sheet.add_box(name, (x, y, x + width, y + height))
        case "polygon":
            sheet.add_polygons(name, [points])
        case "point":
            sheet.add_dots(name, (shape["cx"], shape["cy"]))
        case "circle":
            sheet.add_polygons(name, [ellipse((shape["cx"], shape["cy"]), shape["r"])])
        case "ellipse":
            centre, radii = (shape["cx"], shape["cy"]), (shape["rx"], shape["ry"])
            degrees = math.degrees(float(shape.get("theta") or 0))
            sheet.add_polygons(name, [ellipse(centre, radii, degrees)])
        case kind:
            sheet.add_unread(name, kind, points)
