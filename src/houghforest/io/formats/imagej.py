"""ImageJ ROIs, through roifile: a ROI Manager's zip for each image, or loose `.roi` files."""

import json
import logging
import math
import re
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from houghforest.data.arrays import Floats
from houghforest.io.builder import Builder
from houghforest.io.files import read_bytes
from houghforest.io.limits import MAX_ROI_BYTES, check_bytes
from houghforest.io.results import Result, Run
from houghforest.io.rings import ellipse, joined, traced
from houghforest.io.sheet import DEFAULT_CLASS, Box, Sheet

# What roifile logs about a damaged file would precede our one message about it.
logging.getLogger("roifile").addHandler(logging.NullHandler())

_AFFIX = re.compile(r"^(roiset|rois?)[-_ ]+|[-_ .]+(roiset|rois?)$", re.I)
_POLYGONS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
# The steps of a java.awt.geom.PathIterator, in which ImageJ stores a composite shape.
_MOVE, _LINE, _CLOSE = 0, 1, 4


def read(builder: Builder, file: Path, names: list[str] | None) -> None:
    """Adds the ROIs of a zip with these entries, or of one `.roi` file."""
    references = [file.stem, _AFFIX.sub("", file.stem)]
    if names is None:
        _add(_sheet_of_loose_roi(builder, file, references), ImagejRoi.frombytes(read_bytes(file)))
        return
    sheet = builder.own_sheet([*references, file.parent.name], file)
    with ZipFile(file) as archive:
        check_bytes(file, sum(archive.getinfo(name).file_size for name in names), MAX_ROI_BYTES)
        rois = [ImagejRoi.frombytes(archive.read(name)) for name in names]
    if len({(roi.z_position, roi.t_position, roi.position) for roi in rois}) > 1:
        sheet.note("several slices", "ROIs of different slices are read as those of one image")
    for roi in rois:
        _add(sheet, roi)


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


def _add(sheet: Sheet, roi: ImagejRoi) -> None:
    name, confidence = _described(roi)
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
        sheet.add_polygons(name, [roi.coordinates()], confidence)
    else:
        sheet.skip(roi.roitype.name.lower())


def _described(roi: ImagejRoi) -> tuple[str, float]:
    """The class and confidence in a ROI's properties. Otherwise its group is its class."""
    properties = dict(re.findall(r"^(\w+): (.*)$", roi.props, re.M))
    name = properties.get("class") or (f"group {roi.group}" if roi.group else DEFAULT_CLASS)
    with suppress(ValueError):
        name = json.loads(name) if name.startswith('"') else name
    return name, float(properties.get("confidence", 1))


def encode(result: Result, path: Path, run: Run) -> bytes:
    """A zip for the ROI Manager. Each ROI is named after its class, and in that class's group."""
    content, found = BytesIO(), result.found
    with ZipFile(content, "w") as archive:
        for index, (row, crop) in enumerate(zip(result.rows(), found.crops, strict=True)):
            name, box, confidence = row
            rings = [ring for piece in traced(crop) for ring in piece]
            roi = _outline_roi(rings) if rings else _box_roi(box)
            # The name becomes a file name in the zip, so it keeps only letters and digits.
            roi.name = f"{index + 1:04}-{re.sub(r'[^0-9A-Za-z]+', '_', name)[:60]}"
            roi.props = f"class: {json.dumps(name)}\nconfidence: {confidence}\n"
            roi.group = min(int(found.class_id[index]) + 1, 255)
            archive.writestr(ZipInfo(f"{roi.name}.roi"), roi.tobytes(), ZIP_DEFLATED)
    return content.getvalue()


def _box_roi(box: list[float]) -> ImagejRoi:
    x0, y0, x1, y1 = box
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, options=ROI_OPTIONS.SUB_PIXEL_RESOLUTION)
    roi.left, roi.top, roi.right, roi.bottom = int(x0), int(y0), math.ceil(x1), math.ceil(y1)
    roi.xd, roi.yd, roi.widthd, roi.heightd = x0, y0, x1 - x0, y1 - y0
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
