"""Label Studio's JSON and JSON-MIN exports. Coordinates are percent of the image."""

import re
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from houghforest.data import Crop
from houghforest.data.arrays import Bools, Floats
from houghforest.io.builder import Builder
from houghforest.io.files import is_image
from houghforest.io.limits import check_pixels
from houghforest.io.rings import corners, ellipse, turned
from houghforest.io.sheet import DEFAULT_CLASS, Sheet

_UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+$)")
Region = dict[str, Any]


def read(builder: Builder, file: Path, document: Any) -> None:
    """Adds each task that was annotated, with one annotation of it."""
    for task in document if isinstance(document, list) else [document]:
        if isinstance(task.get("task"), dict):  # A storage export has one annotation a file.
            task = task["task"] | {"annotations": [task]}
        references = _references(task)
        versions = _versions(task)
        if not versions:
            builder.note("unlabelled image", references[0], "has no annotation, and is left out")
            continue
        regions = versions[0]
        sized = next((region for region in regions if region.get("original_width")), {})
        size = sized.get("original_width"), sized.get("original_height")
        sheet = builder.sheet(references, file, size, builder.split_of(file))
        if len(versions) > 1:
            sheet.note("several annotations", f"has {len(versions)}, and only one is read")
        for region in regions:
            _add(sheet, region)


def _references(task: dict[str, Any]) -> list[str]:
    data = task.get("data") or task
    urls = [urlsplit(value) for value in data.values() if isinstance(value, str)]
    paths = [parse_qs(url.query).get("d", [unquote(url.path)])[0] for url in urls]
    names = [name for name in (*paths, task.get("file_upload") or "") if is_image(name)]
    names = names or [str(data.get("image") or f"task {task['id']}")]
    # An upload's name gains a random prefix, which the user's own copy lacks.
    return [*names, *(_UPLOAD_PREFIX.sub("", name) for name in names)]


def _versions(task: dict[str, Any]) -> list[list[Region]]:
    """The regions of each annotation of a task, with the ground truth first."""
    if "data" not in task:
        lists = [value for value in task.values() if isinstance(value, list)]
        regions = [r for value in lists for r in value if isinstance(r, dict)]
        return [regions] if regions or task.get("annotation_id") else []
    annotations = task.get("annotations") or task.get("completions") or []
    versions = []
    for annotation in sorted(annotations, key=lambda a: not a.get("ground_truth")):
        # A shape and its label may be separate results with one id.
        merged: dict[Any, Region] = defaultdict(dict)
        for index, result in enumerate(annotation["result"]):
            merged[result.get("id") or index] |= result | result.get("value", {})
        if not annotation.get("was_cancelled"):
            versions.append(list(merged.values()))
    return versions


def _add(sheet: Sheet, region: Region) -> None:
    def numbers(*keys: str) -> Floats:
        return np.array([region[key] for key in keys], float)

    labels = [value for key, value in region.items() if key.endswith(("labels", "choices"))]
    name = str(next(chain(*labels), DEFAULT_CLASS))
    percent = np.divide(sheet.stated_size if all(sheet.stated_size) else sheet.size, 100)
    degrees = float(region.get("rotation") or 0)
    if "rle" in region:
        sheet.add_mask(name, Crop.around(_brush(sheet, region["rle"])))
    elif "points" in region:
        sheet.add_polygons(name, [numbers("points").reshape(-1, 2) * percent])
    elif "radiusX" in region:
        centre, radii = numbers("x", "y"), numbers("radiusX", "radiusY")
        sheet.add_polygons(name, [ellipse(centre * percent, radii * percent, degrees)])
    elif "height" in region:
        x, y, width, height = numbers("x", "y", "width", "height")
        ring = corners((x, y, x + width, y + height)) * percent
        if degrees:
            sheet.add_polygons(name, [turned(ring, ring[0], degrees)])
        else:
            sheet.add_box(name, [*ring[0], *ring[2]])
    else:
        sheet.skip(str(region.get("type", "point")))


def _brush(sheet: Sheet, packed: list[int]) -> Bools:
    """A brush region: RGBA bytes in the bit-packed runs of thi.ng's rle-pack. Alpha is the mask."""
    width, height = sheet.stated_size
    check_pixels(f"{sheet.file}: a mask of {sheet.name}", width, height)
    bits, position = "".join(f"{byte:08b}" for byte in bytes(packed)), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        return int(bits[position - count : position], 2)

    total, word = take(32), take(5) + 1
    lengths = [take(4) + 1 for _ in range(4)]
    if total != 4 * width * height:
        raise ValueError(f"a brush mask of {sheet.name} is not of the image's size")
    mask, done = np.zeros(width * height, bool), 0
    while done < total:
        repeated, length = take(1), take(lengths[take(2)]) + 1
        for run in [length] if repeated else [1] * length:
            mask[done // 4 : (done + run) // 4] = take(word) > 127
            done += run
    return mask.reshape(height, width)
