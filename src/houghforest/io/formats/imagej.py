"""ImageJ ROIs, through roifile: a ROI Manager's zip for each image, or loose `.roi` files."""

import json
import logging
import math
import re
from collections import Counter, defaultdict
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from houghforest.data.arrays import Floats
from houghforest.io.builder import Builder
from houghforest.io.files import read_bytes
from houghforest.io.limits import MAX_ROI_BYTES, check_bytes
from houghforest.io.results import Result, Run
from houghforest.io.rings import ellipse, joined, spline, traced
from houghforest.io.sheet import DEFAULT_CLASS, Box, Sheet

# What roifile logs about a damaged file would precede our one message about it.
logging.getLogger("roifile").addHandler(logging.NullHandler())

_AFFIX = re.compile(r"^(roiset|rois?)[-_ ]+|[-_ .]+(roiset|rois?)$", re.I)
_POLYGONS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
# The steps of a java.awt.geom.PathIterator, in which ImageJ stores a composite shape.
_MOVE, _LINE, _CLOSE = 0, 1, 4
_LAST_GROUP = 255


def read(builder: Builder, file: Path, names: list[str] | None) -> None:
    """Adds the ROIs of a zip with these entries, or of one `.roi` file."""
    references = [file.stem, _AFFIX.sub("", file.stem)]
    if names is None:
        sheet, contents = _sheet_of_loose_roi(builder, file, references), [read_bytes(file)]
    else:
        sheet = builder.own_sheet([*references, file.parent.name], file)
        with ZipFile(file) as archive:
            check_bytes(file, sum(archive.getinfo(n).file_size for n in names), MAX_ROI_BYTES)
            contents = list(map(archive.read, names))
    rois = {}
    for name, content in zip(names or [file.name], contents, strict=False):
        with sheet.reading(name):
            roi = ImagejRoi.frombytes(content)
            rois[name] = roi, _properties(roi)
    sheet.note_planes({(roi.z_position, roi.t_position, roi.position) for roi, _ in rois.values()})
    groups = _group_names(list(rois.values()))
    builder.synonyms |= {f"group {group}": name for group, name in groups.items()}
    for name, (roi, properties) in rois.items():
        with sheet.reading(name):
            _add(sheet, roi, _class_of(roi, properties, groups), properties.get("confidence", 1))


def _sheet_of_loose_roi(builder: Builder, file: Path, references: list[str]) -> Sheet:
    """Loose ROIs that are not named after an image belong together, to their folder's."""
    builder.files.add(file)
    if any(builder.lookup.find(reference, file.parent) for reference in references):
        return builder.own_sheet(references, file)
    whole = file.with_name("*.roi")
    last = builder.sheets[-1] if builder.sheets else None
    if last and last.file == whole:
        return last
    return builder.own_sheet([_AFFIX.sub("", file.absolute().parent.name) or file.stem], whole)


def _add(sheet: Sheet, roi: ImagejRoi, name: str, confidence: float) -> None:
    box: Box = roi.left, roi.top, roi.right, roi.bottom
    if roi.subpixelrect:
        box = (roi.xd, roi.yd, roi.xd + roi.widthd, roi.yd + roi.heightd)
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        sheet.skip(roi.subtype.name.lower())
    elif roi.composite:
        try:
            sheet.add_polygons(name, [joined(list(roi.coordinates(multi=True)))], confidence)
        except NotImplementedError:  # roifile does not follow curves.
            sheet.add_box(name, box, confidence)
    elif roi.roitype == ROI_TYPE.RECT:
        sheet.add_box(name, box, confidence)
    elif roi.roitype == ROI_TYPE.OVAL:
        x, y, right, bottom = box
        ring = ellipse(((x + right) / 2, (y + bottom) / 2), ((right - x) / 2, (bottom - y) / 2))
        sheet.add_polygons(name, [ring], confidence)
    elif roi.roitype in _POLYGONS:
        nodes = np.asarray(roi.coordinates())
        is_curve = roi.options & ROI_OPTIONS.SPLINE_FIT and len(nodes) >= 3
        sheet.add_polygons(name, [spline(nodes) if is_curve else nodes], confidence)
    elif roi.roitype == ROI_TYPE.POINT:
        # The multi-point tool has counters, which people use for classes. A file that uses only the
        # first has no list of them, so that one is the class without a name in every file.
        counters = roi.counters if name == DEFAULT_CLASS else None
        for index, point in enumerate(roi.coordinates()):
            counter = 0 if counters is None else counters[index]
            sheet.add_dots(f"counter {counter}" if counter else name, point, confidence)
    else:
        sheet.add_unread(name, roi.roitype.name.lower(), roi.coordinates())


def _properties(roi: ImagejRoi) -> dict[str, Any]:
    """Ours are JSON, and a macro's are plain text."""
    properties = dict(re.findall(r"^(class|classes|confidence): (.*)$", roi.props, re.M))
    for key, text in properties.items():
        with suppress(ValueError):
            properties[key] = json.loads(text)
    return properties


def _group_names(rois: list[tuple[ImagejRoi, dict[str, Any]]]) -> dict[int, str]:
    """Each group's class, as `encode` lists them; or else the class that is mostly in it."""
    groups: dict[str, Counter[int]] = defaultdict(Counter)
    for roi, properties in rois:
        if isinstance(classes := properties.get("classes"), list):
            return dict(enumerate(map(str, classes), 1))
        if roi.group and properties.keys() >= {"class", "confidence"}:
            groups[str(properties["class"])][roi.group] += 1
    homes = sorted((*counts.most_common(1)[0][::-1], name) for name, counts in groups.items())
    return {group: name for _, group, name in homes}


def _class_of(roi: ImagejRoi, properties: dict[str, Any], groups: dict[int, str]) -> str:
    """ImageJ shows a ROI's group and hides its properties, so in our files the group decides."""
    if "class" in properties and not (roi.group and "confidence" in properties):
        return str(properties["class"])
    return groups.get(roi.group, f"group {roi.group}" if roi.group else DEFAULT_CLASS)


def encode(result: Result, path: Path, run: Run) -> bytes:
    """A zip for the ROI Manager. Each ROI is named after its class, and in that class's group."""
    content, found = BytesIO(), result.found
    classes = json.dumps(found.classes[:_LAST_GROUP])
    is_dot, mark = found.is_dot, "-unfamiliar" if found.unfamiliar else ""
    with ZipFile(content, "w") as archive:
        for index, (row, crop) in enumerate(zip(result.rows(), found.crops, strict=True)):
            name, box, confidence = row
            rings = [ring for piece in traced(crop) for ring in piece]
            plain = _point_roi if is_dot[index] else _box_roi
            roi = _outline_roi(rings) if rings else plain(box)
            # The name becomes a file name in the zip, so it keeps only letters and digits.
            roi.name = f"{index + 1:04}-{re.sub(r'[^0-9A-Za-z]+', '_', name)[:60]}{mark}"
            roi.props = f"class: {json.dumps(name)}\nclasses: {classes}\nconfidence: {confidence}\n"
            group = int(found.class_id[index]) + 1
            roi.group = group if group <= _LAST_GROUP else 0
            archive.writestr(ZipInfo(f"{roi.name}.roi"), roi.tobytes(), ZIP_DEFLATED)
    return content.getvalue()


def _box_roi(box: list[float]) -> ImagejRoi:
    x0, y0, x1, y1 = box
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, options=ROI_OPTIONS.SUB_PIXEL_RESOLUTION)
    roi.left, roi.top, roi.right, roi.bottom = int(x0), int(y0), math.ceil(x1), math.ceil(y1)
    roi.xd, roi.yd, roi.widthd, roi.heightd = x0, y0, x1 - x0, y1 - y0
    return roi


def _point_roi(box: list[float]) -> ImagejRoi:
    roi = ImagejRoi.frompoints(np.array([box[:2]], np.float32))
    roi.roitype = ROI_TYPE.POINT
    return roi


def _outline_roi(rings: list[Floats]) -> ImagejRoi:
    points = np.concatenate(rings).astype(np.int32)
    if len(rings) == 1:
        roi = ImagejRoi.frompoints(points)
        roi.roitype = ROI_TYPE.TRACED
    else:
        steps: list[float] = []
        for first, *others in (ring.tolist() for ring in rings):
            steps += [_MOVE, *first, *(v for point in others for v in (_LINE, *point)), _CLOSE]
        roi = ImagejRoi(roitype=ROI_TYPE.RECT, shape_roi_size=len(steps))
        roi.multi_coordinates = np.array(steps, np.float32)
    (roi.left, roi.top), (roi.right, roi.bottom) = points.min(0).tolist(), points.max(0).tolist()
    return roi
