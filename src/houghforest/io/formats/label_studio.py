"""Label Studio's JSON and JSON-MIN exports. Coordinates are percent of the image."""

import base64
import json
from collections import Counter, defaultdict
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from houghforest.data import Crop
from houghforest.data.arrays import Bools, Floats
from houghforest.io import pictures
from houghforest.io.builder import Builder
from houghforest.io.files import is_image
from houghforest.io.limits import check_pixels
from houghforest.io.rings import bezier, corners, ellipse, turned
from houghforest.io.sheet import DEFAULT_CLASS, Sheet

_GEOMETRY = (
    *("x", "y", "width", "height", "rotation", "radiusX", "radiusY"),
    *("points", "vertices", "rle", "imageDataURL"),
)
_ABOUT_THE_IMAGE = ("choices", "taxonomy", "textarea", "rating", "number", "datetime", "relation")

Region = dict[str, Any]
Task = dict[str, Any]


def read(builder: Builder, file: Path, document: Any) -> None:
    """Adds the images of each task that was annotated, with one annotation of it."""
    tasks = _tasks(document if isinstance(document, list) else [document])
    versions = [_versions(task) for task in tasks]
    targets = {region.get("to_name") for own in versions for each in own for region in each}
    for task, own in zip(tasks, versions, strict=True):
        images = _images(builder, file, task, targets)
        regions = defaultdict(list)
        for region in own[0] if own else ():
            target = region.get("to_name") if (region.get("to_name"), 0) in images else None
            regions[target, region.get("item_index") or 0].append(region)
        if regions.keys() - images.keys():
            raise ValueError(f"task {task.get('id')} has regions on an image that it does not list")
        for place, reference in images.items():
            if not own:
                why = "has no annotation, and is left out"
                builder.leave_out([reference], file, "unlabelled image", why)
                continue
            sized = next((region for region in regions[place] if region.get("original_width")), {})
            size = sized.get("original_width"), sized.get("original_height")
            references = [reference, task.get("file_upload") or ""]
            sheet = builder.sheet(references, file, size, builder.split_of(file))
            if len(own) > 1:
                sheet.note("several annotations", f"has {len(own)}, and only one is read")
            for number, region in enumerate(regions[place], 1):
                with sheet.reading(f"region {number}"):
                    _add(sheet, region)


def _tasks(entries: list[Task]) -> list[Task]:
    """The entries of any kind of export, as those of the full one."""
    tasks: dict[object, Task] = {}
    for index, entry in enumerate(entries):
        if isinstance(entry.get("task"), dict):  # A storage export has one annotation an entry.
            task, annotations = entry["task"], [entry]
        elif isinstance(entry.get("data"), dict):
            task, annotations = entry, entry.get("annotations") or entry.get("completions") or []
        else:  # So has JSON-MIN.
            task, results = {"id": entry.get("id"), "data": entry}, _minimal_results(entry)
            annotations = [{"result": results}] if results or entry.get("annotation_id") else []
        key = (task["id"], str(_files(task))) if task.get("id") else index
        tasks.setdefault(key, task | {"annotations": []})["annotations"] += annotations
    return list(tasks.values())


def _minimal_results(entry: Task) -> list[Region]:
    """JSON-MIN has no ids. It repeats a region under each control that says something of it."""
    results = []
    for control, values in entry.items():
        seen: Counter[str] = Counter()
        for value in values if isinstance(values, list) else ():
            if isinstance(value, dict) and value.keys() & {*_GEOMETRY, "original_width"}:
                shape = json.dumps([value.get(key) for key in (*_GEOMETRY, "item_index")])
                seen[shape] += 1
                target = f"whichever image {control} is for"
                results.append({"id": (shape, seen[shape]), "to_name": target, "value": value})
    return results


def _versions(task: Task) -> list[list[Region]]:
    """The regions of each annotation of a task, with the ground truth first."""
    versions = []
    for annotation in sorted(task["annotations"], key=lambda a: not a.get("ground_truth")):
        # A shape and its label may be separate results with one id.
        merged: dict[Any, Region] = defaultdict(dict)
        for index, result in enumerate(annotation["result"]):
            merged[result.get("id") or index] |= result | result.get("value", {})
        if not annotation.get("was_cancelled"):
            versions.append([region for region in merged.values() if _is_region(region)])
    return versions


def _is_region(result: Region) -> bool:
    shaped = result.keys() & {*_GEOMETRY}
    return bool(shaped) or not (result.keys() | {result.get("type")}) & {*_ABOUT_THE_IMAGE, "text"}


def _files(task: Task) -> dict[str, list[str]]:
    """The images under each key of a task's data, where one key may hold a list of them."""
    files = {}
    for key, value in task["data"].items():
        values = value if isinstance(value, list) else [value]
        paths = [_path(url) for url in values if isinstance(url, str)]
        if any(map(is_image, paths)):
            files[key] = paths
    return files or {"image": [str(task["data"].get("image") or f"task {task.get('id')}")[:200]]}


def _path(url: str) -> str:
    """The file in an address. That of a local or cloud storage is in the query."""
    if is_image(url) and not url.startswith("/") and ":" not in url:
        return url
    parts = urlsplit(url)
    query = dict(pair.partition("=")[::2] for pair in parts.query.split("&"))
    if "fileuri" in query:
        return base64.urlsafe_b64decode(unquote(query["fileuri"]) + "==").decode()
    return unquote(query.get("d", parts.path))


def _images(
    builder: Builder, file: Path, task: Task, targets: set[Any]
) -> dict[tuple[str | None, int], str]:
    """A task's images, by the `to_name` and `item_index` of their regions; `None` takes any."""
    files = _files(task)
    if targets and targets <= files.keys():
        return {(k, i): path for k in files if k in targets for i, path in enumerate(files[k])}
    key = "image" if "image" in files else next(iter(files))
    if len(files) > 1 and len(targets) > 1:
        raise ValueError(
            f"its tasks have the images {', '.join(files)}, and it does not show which a region is "
            "on; name each Image tag like its value, and export as JSON, not JSON-MIN"
        )
    if len(files) > 1:
        builder.note("image assumed", files[key][0], f"is {key!r}, of {', '.join(files)}")
    return {(None, index): path for index, path in enumerate(files[key])}


def _class_name(region: Region) -> str:
    """The region's labels, or else its choices, or else the leaves of its taxonomy."""
    labels = [name for key in region if key.endswith("labels") for name in region[key] or ()]
    names = labels or region.get("choices") or [path[-1] for path in region.get("taxonomy", ())]
    return ", ".join(dict.fromkeys(map(str, names))) or DEFAULT_CLASS


def _add(sheet: Sheet, region: Region) -> None:
    def numbers(*keys: str) -> Floats:
        return np.array([region[key] for key in keys], float)

    name, degrees = _class_name(region), float(region.get("rotation") or 0)
    percent = np.divide(sheet.stated_size if all(sheet.stated_size) else sheet.size, 100)
    if "rle" in region:
        sheet.add_mask(name, Crop.around(_brush(sheet, region["rle"])))
    elif "imageDataURL" in region:
        sheet.add_mask(name, Crop.around(_bitmask(sheet, region["imageDataURL"])))
    elif "points" in region:
        sheet.add_polygons(name, [numbers("points").reshape(-1, 2) * percent])
    elif "vertices" in region:
        points = _vector(region["vertices"]) * percent
        if region.get("closed"):
            sheet.add_polygons(name, [points])
        elif len(points) == 1:
            sheet.add_dots(name, points)
        else:
            sheet.add_unread(name, "line", points)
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
    elif "x" in region and ("rotation" not in region or "keypoint" in str(region.get("type"))):
        sheet.add_dots(name, numbers("x", "y") * percent)
    else:
        sheet.add_unread(name, str(region.get("type", "region")))


def _vector(vertices: list[dict[str, Any]]) -> Floats:
    """The ring through some vertices, each of which may have a handle before it and one after."""

    def places(handle: str = "") -> Floats:
        points = [(vertex.get("isBezier") and vertex.get(handle)) or vertex for vertex in vertices]
        return np.array([(point["x"], point["y"]) for point in points], float).reshape(-1, 2)

    if not any(vertex.get("isBezier") for vertex in vertices):
        return places()
    arriving = np.roll([places("controlPoint1"), places()], -1, 1)
    return bezier(np.stack([places(), places("controlPoint2"), *arriving], 1))


def _bitmask(sheet: Sheet, url: str) -> Bools:
    """A PNG of the image's size, which is transparent outside the region."""
    pixels = np.atleast_3d(pictures.read_values(BytesIO(base64.b64decode(url.partition(",")[2]))))
    if pixels.shape[1::-1] != sheet.stated_size:
        raise ValueError("its mask is not of the image's size")
    return pixels[..., -1] > pixels[..., -1].max() / 2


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
        raise ValueError("its mask is not of the image's size")
    mask, done = np.zeros(width * height, bool), 0
    while done < total:
        repeated, length = take(1), take(lengths[take(2)]) + 1
        for run in [length] if repeated else [1] * length:
            mask[done // 4 : (done + run) // 4] = take(word) > 127
            done += run
    return mask.reshape(height, width)
