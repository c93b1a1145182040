"""GeoJSON in image pixels, as QuPath exports and imports it: one file for each image.

Over a GeoTIFF the coordinates are places on the map, and `map_layer` takes over.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.data.boxes import as_boxes, centres, from_centres
from houghforest.io.builder import Builder
from houghforest.io.formats import map_layer
from houghforest.io.places import place_of
from houghforest.io.results import Result, Run
from houghforest.io.rings import corners, extent, joined, traced
from houghforest.io.sheet import DEFAULT_CLASS, Sheet, keyword
from houghforest.metrics.overlap import touching

Feature = dict[str, Any]
_DETECTIONS = ("detection", "cell", "PathDetectionObject", "PathCellObject")
_CONTAINERS = ("tile", "tmaCore", "root", "PathTileObject", "TMACoreObject", "PathRootObject")


def read(builder: Builder, file: Path, document: Any) -> None:
    """Adds the image that has the file's name, or else the only image beside it."""
    features = list(_features(document))
    drawn = [feature for feature in features if feature.get("geometry")]
    for _ in range(len(features) - len(drawn)):
        builder.note("skipped shape", file.name, "a feature has no geometry")
    layer = [shape for feature in drawn for shape in _shapes(feature)]
    crs = document.get("crs") if isinstance(document, dict) else None
    from_qupath = any(shape.properties.keys() & {"objectType", "object_type"} for shape in layer)
    if not from_qupath and map_layer.read(builder, file, crs, layer):
        return
    sheet = builder.own_sheet([file.stem], file)
    planes = (feature["geometry"].get("plane") or {} for feature in drawn)
    sheet.note_planes({(plane.get("z", 0), plane.get("t", 0)) for plane in planes})
    shapes = [s for s in layer if not s.add_without_area(sheet, _class_name(s.properties), s.rings)]
    boxes = as_boxes([extent(np.concatenate(shape.rings)) for shape in shapes])
    dots = [shape.rings[0] for shape in layer if shape.kind == "point"]
    # Dots have no size to tell degrees by, but all of them together have.
    sized = as_boxes(extent(np.concatenate(dots))) if dots[1:] and not shapes else boxes
    if crs or (len(sized) and not from_qupath and not _are_pixels(sized)):
        raise ValueError(
            "its coordinates are places on a map, and no GeoTIFF beside it lies there; name the "
            "GeoTIFFs' folder with --images, or save the layer in the CRS of its GeoTIFF"
        )
    unnamed = [_class_name(shape.properties) == DEFAULT_CLASS for shape in shapes]
    if any(unnamed) and not all(unnamed):
        sheet.note("object without a class", f"{sum(unnamed)} are read as {DEFAULT_CLASS!r}")
    detected = np.array([_object_type(shape) in _DETECTIONS for shape in shapes], bool)
    cells = from_centres(centres(boxes[detected]), np.full(2, 1e-3))
    held = np.bincount(touching(boxes, cells)[0], minlength=len(boxes))
    for shape, box, around in zip(shapes, boxes.tolist(), (held > 1) & ~detected, strict=True):
        name = _class_name(shape.properties)
        if name == "Region*" or _object_type(shape) in _CONTAINERS:
            sheet.skip(f"{name} only marks a region")
        elif name.endswith("*"):  # QuPath's sign for a class that is to be ignored.
            sheet.ignore.append(box)
        elif around:
            sheet.skip("annotation around detections")
        else:
            _add(sheet, name, shape, box)


def _are_pixels(boxes: Floats) -> bool:
    """Not degrees, in which objects are tiny, nor metres to the west or south of an origin."""
    return (boxes[:, 2:] - boxes[:, :2]).max() >= 0.5 and bool((boxes[:, 2:] > 0).all(1).any())


def _features(node: Any) -> Iterator[Feature]:
    if isinstance(node, list):
        for child in node:
            yield from _features(child)
    elif "features" in node:
        yield from _features(node["features"])
    else:
        yield node if "geometry" in node else {"geometry": node}
        yield from _features((node.get("properties") or {}).get("childObjects", []))


def _shapes(feature: Feature) -> list[map_layer.Shape]:
    """One shape for all the polygons of a feature, and one for each point and line."""
    # QuPath 0.2 gives an object's type as its id.
    legacy = {"objectType": feature["id"]} if feature.get("id") in _DETECTIONS + _CONTAINERS else {}
    properties = legacy | (feature.get("properties") or {})
    try:
        parts = list(_parts(feature["geometry"]))
    except (KeyError, IndexError, TypeError, ValueError):
        return [map_layer.Shape(properties, "malformed geometry", [])]
    polygons = [ring for kind, ring in parts if kind == "polygon"]
    shapes = [map_layer.Shape(properties, "polygon", polygons)] if polygons else []
    return shapes + [map_layer.Shape(properties, k, [ring]) for k, ring in parts if k != "polygon"]


def _parts(geometry: dict[str, Any]) -> Iterator[tuple[str, Floats]]:
    """The points, lines and polygons of a geometry. A polygon is one ring, holes included."""
    if geometry["type"] == "GeometryCollection":
        for part in geometry["geometries"]:
            yield from _parts(part)
        return
    written, parts = keyword(geometry["type"]), geometry["coordinates"]
    kind = written.removeprefix("multi")
    for part in filter(None, [parts] if kind == written else parts):
        lines = part if kind == "polygon" else [part]
        ring = joined([np.array(line, float, ndmin=2)[:, [0, 1]] for line in lines])
        if ring.ndim != 2 or not np.isfinite(ring).all():
            raise ValueError("its coordinates are not pairs of numbers")
        yield kind, ring


def _object_type(shape: map_layer.Shape) -> object:
    return shape.properties.get("objectType") or shape.properties.get("object_type")


def _class_name(properties: dict[str, Any]) -> str:
    name = properties.get("classification") or properties.get("class") or properties.get("label")
    if isinstance(name, dict):
        name = name.get("name") or ": ".join(name.get("names", ()))
    return str(name or "").strip() or DEFAULT_CLASS


def _add(sheet: Sheet, name: str, shape: map_layer.Shape, box: list[float]) -> None:
    rings, confidence = shape.rings, shape.confidence
    points = {tuple(point) for point in rings[0].tolist()} if len(rings[0]) <= 5 else set()
    if len(rings) == 1 and points == set(map(tuple, corners(box).tolist())):
        sheet.add_box(name, box, confidence)
    else:
        sheet.add_polygons(name, rings, confidence)


def encode(result: Result, path: Path, run: Run) -> bytes:
    """The objects of one image as QuPath annotations, which can be edited there."""
    if place := place_of(result.image.path):
        return map_layer.encode(result, place)
    features = []
    objects = zip(result.rows(), result.found.crops, result.found.is_dot, strict=True)
    for (name, box, confidence), crop, is_dot in objects:
        pieces = traced(crop) or [[corners(box)]]
        closed = [[[*ring.tolist(), ring[0].tolist()] for ring in piece] for piece in pieces]
        geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": closed}
        if len(closed) == 1:
            geometry = {"type": "Polygon", "coordinates": closed[0]}
        if is_dot:
            geometry = {"type": "Point", "coordinates": box[:2]}
        properties = {
            "objectType": "annotation",
            "classification": {"name": name},
            "measurements": {"Confidence": confidence},
        }
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    collection = {"type": "FeatureCollection", **result.circumstances(), "features": features}
    return json.dumps(collection).encode()
