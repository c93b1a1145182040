"""GeoJSON in map coordinates, as QGIS saves and opens it: a layer over one or more GeoTIFFs."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats
from houghforest.io.builder import Builder
from houghforest.io.files import walk
from houghforest.io.places import LONGITUDE_LATITUDE, Place, crs_named, place_of
from houghforest.io.results import Result
from houghforest.io.rings import corners, extent, traced
from houghforest.io.sheet import DEFAULT_CLASS, Sheet

CLASS_FIELDS = ("class", "class_name", "classname", "label", "classification", "category")
BOX_FILL = 0.85
"""Four corners that fill this share of their box are a box: reprojection turns it a little."""


class Shape(NamedTuple):
    """A feature's attributes, and its polygons, point or lines. `rings` is empty if unreadable."""

    properties: dict[str, Any]
    kind: str
    rings: list[Floats]

    @property
    def confidence(self) -> float:
        """A map layer's attribute, or QuPath's measurement."""
        own, measured = self.properties.get("confidence"), self.properties.get("measurements")
        if isinstance(measured, dict):
            return measured.get("Confidence", 1)
        return own if isinstance(own, float) else 1.0

    def add_without_area(self, sheet: Sheet, name: str, rings: list[Floats]) -> bool:
        """Adds it as `rings` in the image's pixels, unless it is a polygon. Says whether it did."""
        if self.kind == "point":  # A `*` is QuPath's sign for a class that is to be ignored.
            if name.endswith("*"):
                sheet.skip(f"a point of {name}")
            else:
                sheet.add_dots(name, rings[0], self.confidence)
        elif self.kind != "polygon":
            sheet.add_unread(name, self.kind, np.concatenate(rings) if rings else ())
        return self.kind != "polygon"


def read(builder: Builder, file: Path, crs: Any, shapes: list[Shape]) -> bool:
    """Adds the GeoTIFF of the file's name, or else each one beside it that the layer lies over.

    Returns whether there was any. `crs` is the document's member of that name, if it has one.
    """
    named = builder.lookup.find(file.stem, file.parent)
    folder = builder.images or file.parent
    images = [named] if named else [*walk(folder, 0), *walk(folder / "images", 0)]
    placed = {image: place for image in images if (place := place_of(image))}
    outside = np.array([bool(shape.rings) for shape in shapes], bool)
    names: list[str] = []
    for image, place in placed.items():
        rings, inside = _in_image(shapes, place, crs)
        if not (inside.any() or (named and crs and not shapes)):
            continue
        sheet = builder.own_sheet([image.name], file, near=image.parent)
        names = names or _class_names(shapes, sheet)
        for i, shape in enumerate(shapes):
            if (inside[i] or not shape.rings) and not shape.add_without_area(
                sheet, names[i], rings[i]
            ):
                _add(sheet, names[i], rings[i], shape.confidence)
        outside &= ~inside
    if used := any(sheet.file == file for sheet in builder.sheets[-1:]):
        for i in np.flatnonzero(outside).tolist():
            builder.note("box outside the image", file.name, f"feature {i + 1} is over no image")
    return used


def _in_image(shapes: list[Shape], place: Place, crs: Any) -> tuple[list[list[Floats]], Any]:
    """Each shape's rings in the image's pixels, and which shapes reach into the image."""
    flat = [ring for shape in shapes for ring in shape.rings]
    points = np.concatenate([np.zeros((0, 2)), *flat])
    if crs:
        source = crs_named(crs["properties"]["name"])
    else:  # The standard says degrees, but GDAL also omits a CRS that has no code.
        in_degrees = (np.abs(points) <= (180, 90)).all()
        source = crs_named(LONGITUDE_LATITUDE) if in_degrees else None
    moved = iter(np.split(place.to_pixels(points, source), np.cumsum([len(r) for r in flat])))
    rings = [[next(moved) for _ in shape.rings] for shape in shapes]
    xyxy = boxes.as_boxes([extent(np.concatenate(own)) if own else [-1] * 4 for own in rings])
    return rings, (xyxy[:, 2:] > 0).all(1) & (xyxy[:, :2] < place.size).all(1)


def _class_names(shapes: list[Shape], sheet: Sheet) -> list[str]:
    """From a field with one of the usual names, or else from the only text field that repeats."""
    rows = [{key.lower(): value for key, value in s.properties.items()} for s in shapes]
    fields = {key for row in rows for key in row}
    chosen = [field for field in CLASS_FIELDS if field in fields]
    if not chosen:
        texts = {f: [row[f] for row in rows if isinstance(row.get(f), str)] for f in sorted(fields)}
        chosen = [field for field, values in texts.items() if len(set(values)) < len(values)]
        if len(chosen) > 1:
            raise ValueError(
                f"any of the fields {', '.join(chosen)} could be the class; rename that one 'class'"
            )
        for field in chosen:
            sheet.note("class field assumed", f"classes are read from the field {field!r}")
    values = [row.get(chosen[0]) if chosen else None for row in rows]
    if chosen and (unnamed := values.count(None)):
        sheet.note("object without a class", f"{unnamed} are read as {DEFAULT_CLASS!r}")
    return [DEFAULT_CLASS if value is None else str(value) for value in values]


def _add(sheet: Sheet, name: str, rings: list[Floats], confidence: float) -> None:
    box, (x, y) = extent(rings[0]), (rings[0] - rings[0][0]).T
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    if len(rings) == 1 and len(x) <= 5 and area >= BOX_FILL * boxes.areas(np.array(box)):
        sheet.add_box(name, box, confidence)
    else:
        sheet.add_polygons(name, rings, confidence)


def encode(result: Result, place: Place) -> bytes:
    """The objects of one image in its own CRS, so that no change of datum can shift them."""
    features = []
    objects = zip(result.rows(), result.found.crops, result.found.is_dot, strict=True)
    for (name, box, confidence), crop, is_dot in objects:
        pieces = traced(crop) or [[corners(box)]]
        polygons = [[place.to_map(np.vstack([r, r[:1]])).tolist() for r in p] for p in pieces]
        geometry = {"type": "MultiPolygon", "coordinates": polygons}
        if is_dot:
            geometry = {"type": "Point", "coordinates": polygons[0][0][0]}
        properties = {"class": name, "confidence": confidence}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    layer = {"type": "FeatureCollection", **result.circumstances()}
    if place.crs_name:
        layer["crs"] = {"type": "name", "properties": {"name": place.crs_name}}
    return json.dumps(layer | {"features": features}).encode()
