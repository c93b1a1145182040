"""CVAT XML 1.1, for images and for video."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from houghforest.data import Crop
from houghforest.io.builder import Builder
from houghforest.io.limits import check_pixels
from houghforest.io.lookup import split_named
from houghforest.io.rings import corners, ellipse, turned
from houghforest.io.sheet import Sheet


def read(builder: Builder, file: Path, root: Element) -> None:
    """Adds the images, or the frames with shapes, of one export."""
    for label in root.iterfind("meta/*/labels/label/name"):
        builder.declare(label.text or "")
    for image in root.iterfind("image"):
        subset, size = image.get("subset", ""), (image.get("width"), image.get("height"))
        split = split_named(subset) or builder.split_of(file)
        sheet = builder.sheet(image.attrib["name"], file, size, split, subset)
        for shape in image:
            _add(sheet, shape, shape.get("label", ""))
    _read_tracks(builder, file, root)


def _read_tracks(builder: Builder, file: Path, root: Element) -> None:
    size = root.findtext(".//original_size/width"), root.findtext(".//original_size/height")
    tracks = root.findall("track")
    if len({track.get("task_id") for track in tracks}) > 1:
        raise ValueError("it holds several videos; export each task, or as CVAT for images")
    shapes = [(int(s.attrib["frame"]), s, track) for track in tracks for s in track]
    frames: dict[int, Sheet] = {}
    for frame, shape, track in sorted(shapes, key=lambda entry: entry[0]):
        if shape.get("outside") != "1":
            if frame not in frames:
                frames[frame] = builder.sheet(
                    f"frame_{frame:06}", file, size, builder.split_of(file)
                )
            _add(frames[frame], shape, track.attrib["label"])


def _add(sheet: Sheet, shape: Element, name: str) -> None:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    degrees = float(shape.get("rotation") or 0)
    flags = {a.get("name"): (a.text or "").lower() for a in shape.iterfind("attribute")}
    crowd = any(flags.get(key) in ("true", "1") for key in ("difficult", "is_crowd", "iscrowd"))
    if shape.tag == "box" and not degrees:
        sheet.add_box(name, numbers("xtl", "ytl", "xbr", "ybr"), crowd=crowd)
    elif shape.tag == "box":
        ring = corners(numbers("xtl", "ytl", "xbr", "ybr"))
        sheet.add_polygons(name, [turned(ring, ring.mean(0), degrees)], crowd=crowd)
    elif shape.tag == "polygon":
        points = [float(value) for value in re.split("[,;]", shape.attrib["points"])]
        sheet.add_polygons(name, [points], crowd=crowd)
    elif shape.tag == "ellipse":
        ring = ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
        sheet.add_polygons(name, [ring], crowd=crowd)
    elif shape.tag == "mask":
        x, y, width, height = map(int, numbers("left", "top", "width", "height"))
        check_pixels(f"{sheet.file}: a mask of {sheet.name}", width, height)
        runs = [int(run) for run in shape.attrib["rle"].split(",")]
        if sum(runs) != width * height:
            raise ValueError(f"the runs of a mask of {sheet.name} do not fill its box")
        pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
        sheet.add_mask(name, Crop.around(pixels, x, y), crowd=crowd)
    else:
        sheet.skip(f"{shape.tag} {name}")
