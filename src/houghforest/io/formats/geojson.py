"""GeoJSON in image pixels, as QuPath exports and imports it: one file for each image.

Over a GeoTIFF the coordinates are places on the map, and `map_layer` takes over.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.data.boxes import as_boxes, centres
from houghforest.io.builder import Builder
from houghforest.io.formats import map_layer
from houghforest.io.places import place_of
from houghforest.io.results import Result, Run
from houghforest.io.rings import corners, extent, joined, traced
from houghforest.io.sheet import DEFAULT_CLASS, Sheet

Feature = dict[str, Any]
_DETECTIONS = ("detection", "cell", "PathDetectionObject", "PathCellObject")


def read(builder: Builder, file: Path, document: Any) -> None:
    """Adds the image that has the file's name, or else the only image beside it."""
    features = list(_features(document))
    layer = list(map(_shape, features))
    crs = document.get("crs") if isinstance(document, dict) else None
    from_qupath = any(shape.properties.keys() & {"objectType", "object_type"} for shape in layer)
    if not from_qupath and map_layer.read(builder, file, crs, layer):
        return
    sheet = builder.own_sheet([file.stem], file)
    shapes = []
    for feature, shape in zip(features, layer, strict=True):
        if shape.rings:
            shapes.append((feature, shape.rings))
        else:
            sheet.skip(shape.kind)
    boxes = as_boxes([extent(np.concatenate(rings)) for _, rings in shapes])
    if crs or (len(boxes) and (boxes[:, 2:] - boxes[:, :2]).max() < 0.5):
        raise ValueError(
            "its coordinates are places on a map, and no GeoTIFF beside it lies there; "
            "name the GeoTIFFs' folder with --images"
        )
    unnamed = [_class_name(f.get("properties") or {}) == DEFAULT_CLASS for f, _ in shapes]
    if any(unnamed) and not all(unnamed):
        sheet.note("object without a class", f"{sum(unnamed)} are read as {DEFAULT_CLASS!r}")
    detected = np.array([_is_detection(feature) for feature, _ in shapes], bool)
    cells = centres(boxes[detected])
    for (feature, rings), box, is_cell in zip(shapes, boxes, detected, strict=True):
        if not is_cell and np.all((cells > box[:2]) & (cells < box[2:]), 1).sum() > 1:
            sheet.skip("annotation around detections")
        else:
            _add(sheet, feature.get("properties") or {}, rings, box.tolist())


def _features(node: Any) -> Iterator[Feature]:
    if isinstance(node, list):
        for child in node:
            yield from _features(child)
    elif node["type"] == "FeatureCollection":
        yield from _features(node["features"])
    else:
        yield node if node["type"] == "Feature" else {"geometry": node}
        yield from _features((node.get("properties") or {}).get("childObjects", []))


def _shape(feature: Feature) -> map_layer.Shape:
    geometry = feature.get("geometry") or {"type": "feature without geometry"}
    return map_layer.Shape(feature.get("properties") or {}, str(geometry["type"]), _rings(geometry))


def _rings(geometry: dict[str, Any]) -> list[Floats]:
    """One ring for each polygon of a geometry, holes included."""
    if geometry["type"] == "GeometryCollection":
        return [ring for part in geometry["geometries"] for ring in _rings(part)]
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        return []
    polygons = (
        [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
    )
    return [joined([np.array(ring, float)[:, :2] for ring in rings]) for rings in polygons if rings]


def _is_detection(feature: Feature) -> bool:
    properties = feature.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return kind in _DETECTIONS


def _class_name(properties: dict[str, Any]) -> str:
    name = properties.get("classification") or properties.get("class") or properties.get("label")
    if isinstance(name, dict):
        name = name.get("name") or ": ".join(name.get("names", ()))
    return str(name or "").strip() or DEFAULT_CLASS


def _add(sheet: Sheet, properties: dict[str, Any], rings: list[Floats], box: list[float]) -> None:
    name, measurements = _class_name(properties), properties.get("measurements")
    confidence = measurements.get("Confidence", 1) if isinstance(measurements, dict) else 1
    points = {tuple(point) for point in rings[0].tolist()} if len(rings[0]) <= 5 else set()
    if name == "Ignore*":
        sheet.ignore.append(box)
    elif name == "Region*":
        sheet.skip("Region* annotation")
    elif len(rings) == 1 and points == set(map(tuple, corners(box).tolist())):
        sheet.add_box(name, box, confidence)
    else:
        sheet.add_polygons(name, rings, confidence)


def encode(result: Result, path: Path, run: Run) -> bytes:
    """The objects of one image as QuPath annotations, which can be edited there."""
    if place := place_of(result.image.path):
        return map_layer.encode(result, place)
    features = []
    for (name, box, confidence), crop in zip(result.rows(), result.found.crops, strict=True):
        pieces = traced(crop) or [[corners(box)]]
        closed = [[[*ring.tolist(), ring[0].tolist()] for ring in piece] for piece in pieces]
        geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": closed}
        if len(closed) == 1:
            geometry = {"type": "Polygon", "coordinates": closed[0]}
        properties = {
            "objectType": "annotation",
            "classification": {"name": name},
            "measurements": {"Confidence": confidence},
        }
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    collection = {"type": "FeatureCollection", **result.circumstances(), "features": features}
    return json.dumps(collection).encode()
