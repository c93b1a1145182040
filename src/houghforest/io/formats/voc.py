"""Pascal VOC XML, one file for each image, as the VOC kit, LabelImg and Roboflow write it.

The kit counts pixels from 1, but the tools that write the format today store plain corners, and
other forms of the VOC sets keep its numbers unshifted. So do we.
"""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from houghforest.io.builder import Builder
from houghforest.io.files import read_lines, read_xml
from houghforest.io.lookup import plain, stem
from houghforest.io.results import Result, Run
from houghforest.io.rings import turned_box
from houghforest.io.sheet import DEFAULT_CLASS, Sheet
from houghforest.io.splits import split_named

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read(builder: Builder, file: Path, root: Element) -> None:
    """Adds the image of one XML file."""
    named = [_text(root, tag).replace("\\", "/") for tag in ("path", "filename")]
    # Tools pair the files by name, and leave the old name inside when both are renamed.
    same = [name for name in named if plain(stem(name.rpartition("/")[2])) == plain(file.stem)]
    size = _text(root, "size/width"), _text(root, "size/height")
    sheet = builder.own_sheet([*same, file.stem, *named], file, size)
    for number, element in enumerate(root.iterfind(".//{*}object"), 1):
        if _text(element, "deleted") != "1":
            with sheet.reading(f"object {number}"):
                _add(sheet, element)


def assign_splits(builder: Builder, task: str) -> None:
    """Puts the images in the splits that the task's folder in `ImageSets` lists."""
    splits = {}
    for folder in {sheet.file.parent.parent for sheet in builder.sheets}:
        lists = {file.stem.lower(): file for file in folder.glob(f"ImageSets/{task}/*.txt")}
        for name in ("trainval", "train", "val", "valid", "validation", "test"):
            for line in read_lines(lists[name]) if name in lists else ():
                splits[folder, stem(line)] = split_named(name) or "train"
    for sheet in builder.sheets:
        sheet.split = splits.get((sheet.file.parent.parent, sheet.file.stem), sheet.split)


def read_list(builder: Builder, file: Path) -> None:
    """Adds the images that a list in `ImageSets/Main` names."""
    folder = file.absolute().parents[2] / "Annotations"
    for line in read_lines(file):
        # A list for one class says in a second column whether the image has that class.
        names = line, re.sub(r"\s+(-1|0|1)$", "", line)
        if label := next(filter(Path.is_file, (folder / f"{stem(n)}.xml" for n in names)), None):
            read(builder, label, read_xml(label))
        else:
            builder.note("unlabelled image", names[1], f"has no label file in {folder}")


def _text(element: Element, path: str) -> str:
    return (element.findtext("{*}" + path.replace("/", "/{*}")) or "").strip()


def _number(element: Element, tag: str) -> float:
    if not (text := _text(element, tag)):
        raise KeyError(tag)
    return float(text.replace(",", "."))


def _add(sheet: Sheet, element: Element) -> None:
    name = _text(element, "name") or DEFAULT_CLASS
    difficult = _text(element, "difficult").lower() in ("1", "true")
    confidence = float(_text(element, "confidence") or 1)
    # Roboflow has x1, y1, x2 and so on; the XML of MIT's LabelMe, which CVAT exports, has x and y.
    parts = element.iterfind("{*}polygon//*")
    ring = [float(part.text or "") for part in parts if re.search(r"(^|})[xy]\d*$", part.tag)]
    if len(ring) >= 6:
        sheet.add_polygons(name, [ring], confidence, difficult)
    elif boxes := [[_number(b, tag) for tag in _CORNERS] for b in element.iterfind("{*}bndbox")]:
        for box in boxes:
            if degrees := _rotation(element):
                sheet.add_polygons(name, [turned_box(box, degrees)], confidence, difficult)
            else:
                sheet.add_box(name, box, confidence, difficult)
    elif (turned := element.find("{*}robndbox")) is not None:
        x, y, width, height, angle = (_number(turned, t) for t in ("cx", "cy", "w", "h", "angle"))
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        sheet.add_polygons(name, [turned_box(box, math.degrees(angle))], 1, difficult)
    elif (point := element.find("{*}point")) is not None:
        sheet.add_dots(name, [_number(point, axis) for axis in "xy"])
    else:
        sheet.add_unread(name, "object without a bndbox", ring)


def _rotation(element: Element) -> float:
    """CVAT writes a rotated box as it was before the rotation, and the degrees as an attribute."""
    return float(element.findtext("attributes/attribute[name='rotation']/value") or 0)


def encode(result: Result, path: Path, run: Run) -> bytes:
    """The XML of one image. Corners are whole pixels, which is all that many readers take."""
    root, found = Element("annotation"), result.found
    _fill(root, filename=result.image.path.name, path=result.image_from(path))
    _fill(SubElement(root, "size"), width=found.size[0], height=found.size[1], depth=3)
    if found.unfamiliar is not None:
        _fill(root, unfamiliar=int(found.unfamiliar))
    for name, box, confidence in result.rows():
        element = SubElement(root, "object")
        _fill(element, name=name, pose="Unspecified", truncated=0, difficult=0)
        _fill(element, confidence=confidence)
        x0, y0 = (min(round(v), side - 1) for v, side in zip(box[:2], found.size, strict=True))
        x1, y1 = max(round(box[2]), x0 + 1), max(round(box[3]), y0 + 1)
        _fill(SubElement(element, "bndbox"), xmin=x0, ymin=y0, xmax=x1, ymax=y1)
    indent(root)
    return tostring(root, "utf-8") + b"\n"


def _fill(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = _NOT_IN_XML.sub("\ufffd", str(value))
