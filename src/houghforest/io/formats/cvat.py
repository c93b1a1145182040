"""CVAT XML 1.1, for images and for video."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from houghforest.data import Crop
from houghforest.io.builder import Builder
from houghforest.io.limits import check_pixels
from houghforest.io.rings import ellipse, turned_box
from houghforest.io.sheet import Sheet
from houghforest.io.splits import split_named


def read(builder: Builder, file: Path, root: Element) -> None:
    """Adds the images, or the frames with shapes, of one export."""
    for label in root.iterfind("meta/*/labels/label/name"):
        builder.declare(label.text or "")
    for image in root.iterfind("image"):
        subset, size = image.get("subset", ""), (image.get("width"), image.get("height"))
        split = split_named(subset) or builder.split_of(file)
        sheet = builder.sheet(image.attrib["name"], file, size, split, subset)
        _add_all(sheet, [(shape, shape) for shape in image if shape.tag != "tag"])
    _read_tracks(builder, file, root)


def _read_tracks(builder: Builder, file: Path, root: Element) -> None:
    size = root.findtext(".//original_size/width"), root.findtext(".//original_size/height")
    tracks = root.findall("track")
    if len({track.get("task_id") for track in tracks}) > 1:
        raise ValueError("it holds several videos; export each task, or as CVAT for images")
    frames = defaultdict(list)
    for track in tracks:
        for shape in track:
            if shape.get("outside") != "1" and shape.tag != "attribute":
                frames[int(shape.attrib["frame"])].append((shape, track))
    for frame, shapes in sorted(frames.items()):
        split = split_named(tracks[0].get("subset", "")) or builder.split_of(file)
        _add_all(builder.sheet(f"frame_{frame:06}", file, size, split), shapes)


def _add_all(sheet: Sheet, shapes: list[tuple[Element, Element]]) -> None:
    """Each shape comes with the element that has its label and group: itself, or its track."""
    objects = defaultdict(list)
    for index, (shape, owner) in enumerate(shapes):
        group = owner.get("group_id") or "0"
        objects[owner.get("label", ""), index if group == "0" else group].append(shape)
    for (name, _), parts in objects.items():
        start = len(sheet.rows)
        for shape in parts:
            with sheet.reading(f"a {shape.tag} of {name}"):
                _add(sheet, shape, name)
        sheet.join_rows(start)


def _points(shape: Element) -> list[float]:
    """Those of the shape itself or, for a skeleton, of its visible parts."""
    if shape.tag == "cuboid":
        keys = [key for key in shape.attrib if re.fullmatch("x[tb][lr][12]", key)]
        return [float(shape.attrib[axis + key[1:]]) for key in keys for axis in "xy"]
    texts = [part.get("points") for part in shape.iter() if part.get("outside") != "1"]
    return [float(value) for text in texts if text for value in re.split("[,;]", text)]


def _add(sheet: Sheet, shape: Element, name: str) -> None:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    degrees = float(shape.get("rotation") or 0)
    flags = {a.get("name"): (a.text or "").lower() for a in shape.iterfind("attribute")}
    crowd = any(flags.get(key) in ("true", "1") for key in ("difficult", "is_crowd", "iscrowd"))
    if shape.tag == "box" and not degrees:
        sheet.add_box(name, numbers("xtl", "ytl", "xbr", "ybr"), crowd=crowd)
    elif shape.tag == "box":
        ring = turned_box(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
        sheet.add_polygons(name, [ring], crowd=crowd)
    elif shape.tag == "polygon":
        sheet.add_polygons(name, [_points(shape)], crowd=crowd)
    elif shape.tag == "points":
        sheet.add_dots(name, _points(shape), crowd=crowd)
    elif shape.tag == "ellipse":
        ring = ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
        sheet.add_polygons(name, [ring], crowd=crowd)
    elif shape.tag == "mask":
        x, y, width, height = map(int, numbers("left", "top", "width", "height"))
        check_pixels(f"{sheet.file}: a mask of {sheet.name}", width, height)
        runs = [int(run) for run in shape.attrib["rle"].split(",")]
        if sum(runs) != width * height:
            raise ValueError("its runs do not fill its box")
        pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
        sheet.add_mask(name, Crop.around(pixels, x, y), crowd=crowd)
    elif shape.tag == "skeleton" and len(_points(shape)) == 2:
        sheet.add_dots(name, _points(shape), crowd=crowd)
    else:
        sheet.add_unread(name, shape.tag, _points(shape))
