"""VGG Image Annotator 1 and 2: projects, JSON exports and CSV exports."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from houghforest.io.builder import Builder
from houghforest.io.files import reading
from houghforest.io.rings import ellipse
from houghforest.io.sheet import DEFAULT_CLASS, Sheet

# Attributes are the user's own. These are the likely names of the class, likeliest first.
_CLASS_ATTRIBUTES = ("class", "label", "labels", "category", "species", "type", "object", "name")
# VIA 2's CSV holds JavaScript's `undefined` for an attribute that was never set.
_UNDEFINED = re.compile(r'(?<=":)undefined(?=[,}])')

Region = tuple[dict[str, Any], dict[str, Any]]
"""A shape and its attributes."""
Images = dict[tuple[str, str], list[Region]]
"""The regions of each file name and byte size."""


def read(builder: Builder, file: Path, document: Any) -> None:
    """Adds the images of a JSON export or project, or of the rows of a CSV export."""
    images = (
        _from_rows(builder, file, document) if isinstance(document, list) else _from_json(document)
    )
    key = _class_attribute(builder, file, [a for regions in images.values() for _, a in regions])
    for image, regions in images.items():
        sheet = builder.sheet(image[0], file, split=builder.split_of(file))
        for shape, attributes in regions:
            name = _value(attributes.get(key))
            if key and not name:
                sheet.note("object without a class", f"has no {key!r}; read as {DEFAULT_CLASS!r}")
            _add(sheet, name or DEFAULT_CLASS, shape)


def _from_json(document: dict[str, Any]) -> Images:
    images = {}
    for key, image in document.get("_via_img_metadata", document).items():
        regions = image["regions"]
        regions = regions.values() if isinstance(regions, dict) else regions
        images[image["filename"], key] = [
            (region["shape_attributes"], region.get("region_attributes") or {})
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
        if not cells.get("regionshapeattributes") or row == rows[start]:
            if any(row):
                builder.note("skipped row", file.name, f"line {line} has no region")
            continue
        with reading(f"{file}: line {line}", "a VIA region"):
            shape, attributes = (
                json.loads(_UNDEFINED.sub("null", cells[column] or "{}"))
                for column in ("regionshapeattributes", "regionattributes")
            )
            regions = images.setdefault((cells["filename"], cells.get("filesize", "")), [])
        regions += [(shape, attributes)] if shape else []
    return images


def _value(attribute: Any) -> str:
    """An attribute as text; for check boxes, the ticked ones."""
    if isinstance(attribute, dict):
        return ", ".join(sorted(option for option, ticked in attribute.items() if ticked))
    return "" if attribute is None else str(attribute).strip()


def _class_attribute(builder: Builder, file: Path, attributes: list[dict[str, Any]]) -> str:
    keys = sorted({key for region in attributes for key in region if _value(region[key])})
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


def _add(sheet: Sheet, name: str, shape: dict[str, Any]) -> None:
    match str(shape["name"]).strip().lower():
        case "rect":
            x, y, width, height = (float(shape[key]) for key in ("x", "y", "width", "height"))
            sheet.add_box(name, (x, y, x + width, y + height))
        case "polygon":
            ring = np.array([shape["all_points_x"], shape["all_points_y"]], float).T
            sheet.add_polygons(name, [ring])
        case "circle":
            sheet.add_polygons(name, [ellipse((shape["cx"], shape["cy"]), shape["r"])])
        case "ellipse":
            centre, radii = (shape["cx"], shape["cy"]), (shape["rx"], shape["ry"])
            degrees = math.degrees(float(shape.get("theta") or 0))
            sheet.add_polygons(name, [ellipse(centre, radii, degrees)])
        case kind:
            sheet.skip(f"{kind} {name}")
