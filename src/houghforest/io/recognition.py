"""Telling which format a label file is in, from its suffix and its structure."""

from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from houghforest.io.files import read_json, read_xml, reading
from houghforest.io.formats import module

TITLES = {
    "coco": "COCO",
    "voc": "Pascal VOC",
    "yolo": "YOLO",
    "labelme": "LabelMe",
    "cvat": "CVAT",
    "label_studio": "Label Studio",
    "via": "VIA",
    "table": "CSV",
    "geojson": "GeoJSON",
    "imagej": "ImageJ ROI",
    "cell_counter": "Cell Counter",
    "dotdotgoose": "DotDotGoose",
    "instances": "label image",
    "semantic": "class map",
}
"""Each format's module, and what messages call it."""

KNOWN_FORMATS = ", ".join(list(TITLES.values())[:-1])

_XML_ROOTS = {"annotation": "voc", "annotations": "cvat", "cellcounter_marker_file": "cell_counter"}
_COCO_PARTS = {"annotations", "categories"}


class Labels(NamedTuple):
    """A file's format, and its content as that format's `read` takes it."""

    format: str
    content: Any = None


def recognise(file: Path) -> Labels | None:
    """The labels that a file describes by itself. Text files and images depend on their folder."""
    match file.suffix.lower():
        case ".json" | ".pnt":
            return _json(read_json(file))
        case ".geojson":
            return Labels("geojson", read_json(file))
        case ".xml":
            root = read_xml(file)
            format = _XML_ROOTS.get(root.tag.rpartition("}")[2].lower())
            return Labels(format, root) if format else None
        case ".csv" | ".tsv":
            return _table(file)
        case ".yaml" | ".yml" | ".data":
            config = module("yolo").settings(file)
            return Labels("yolo", config) if config else None
        case ".roi":
            return Labels("imagej")
        case ".zip":
            with reading(file, "a zip file"), ZipFile(file) as archive:
                names = [n for n in archive.namelist() if not n.startswith("__MACOSX")]
            rois = [name for name in names if name.lower().endswith(".roi")]
            return Labels("imagej", rois) if rois or not names else None
    return None


def _json(document: Any) -> Labels | None:
    first = document[0] if isinstance(document, list) and document else document
    if not isinstance(first, dict):
        return None
    match first:
        case {"images": list()} if first is document and first.keys() & _COCO_PARTS:
            return Labels("coco", document)
        case {"shapes": list()} if first is document:
            return Labels("labelme", document)
        case {"classes": list(), "points": dict()} if first is document:
            return Labels("dotdotgoose", document)
        case {
            "type": "Feature"
            | "FeatureCollection"
            | "Polygon"
            | "MultiPolygon"
            | "Point"
            | "MultiPoint"
        }:
            return Labels("geojson", document)
        case {"data": dict()} if first.keys() & {"annotations", "completions"}:
            return Labels("label_studio", document)
        case {"annotation_id": _} | {"task": dict(), "result": list()}:
            return Labels("label_studio", document)
    match next(iter(first.values()), None):
        case {"filename": _, "regions": _} if first is document:
            return Labels("via", document)
    return Labels("via", document) if "_via_img_metadata" in first else None


def _table(file: Path) -> Labels | None:
    with reading(file, "CSV"):
        rows = module("table").parse(file)
    if any(map(module("via").headings, rows[:20])):
        return Labels("via", rows)
    return Labels("table", rows) if module("table").header(rows) else None
