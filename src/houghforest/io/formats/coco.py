"""COCO object detection JSON, as cocodataset.org/#format-data describes it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from houghforest.data import Crop, Detections, Outline, Polygons, Rle
from houghforest.io.limits import check_pixels
from houghforest.io.results import Result, Run
from houghforest.io.rings import extent, turned_box
from houghforest.io.sheet import DEFAULT_CLASS, Row, Sheet, detect_fractions

if TYPE_CHECKING:
    from houghforest.io.builder import Builder

_YES = frozenset((1, "1"))


def read(builder: "Builder", file: Path, document: dict[str, Any]) -> None:
    """Adds the images of one COCO file."""
    annotations = document.get("annotations") or []
    names = _class_names(builder, document.get("categories") or [], annotations)
    split, hint, sheets = builder.split_of(file), file.stem, {}
    for image in document["images"]:
        if (key := _id(image["id"])) in sheets:
            raise ValueError(f"two images have the id {key}")
        size = image.get("width"), image.get("height")
        if not (reference := image.get("file_name") or image.get("coco_url")):
            raise ValueError(f"the image with the id {key} has no file_name")
        if "annotations" in document:
            sheets[key] = builder.sheet(reference, file, size, split, hint)
        else:  # A list of test images does not say that they are empty.
            builder.leave_out([reference], file, "unlabelled image", "has no annotations")
    for number, annotation in enumerate(annotations, 1):
        image_id, category = annotation["image_id"], annotation.get("category_id")
        sheet = sheets.get(image_id) or sheets.get(_id(image_id))
        name = names.get(category) or names.get(_id(category))
        if sheet is None:
            detail = f"no image has the id {image_id}"
            builder.note("object without an image", file.name, detail)
        elif name is None and names:
            raise ValueError(
                f"an annotation has category_id {category}, which is not in categories"
            )
        else:
            with sheet.reading(f"annotation {number}"):
                _add(
                    sheet, name or str(DEFAULT_CLASS if category is None else category), annotation
                )
    detect_fractions(sheets.values())


def _id(value: Any) -> Any:
    """Scripts write one id as 7 here and "7" there."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _class_names(builder: "Builder", categories: list, annotations: list) -> dict[Any, str]:
    names: dict[Any, str] = {}
    parents = {category.get("supercategory") for category in categories}
    for category in categories:
        key, given = _id(category["id"]), category["name"]
        name = DEFAULT_CLASS if given in (None, "") else str(given)
        if names.setdefault(key, name) != name:
            raise ValueError(f"the categories {names[key]!r} and {name!r} both have the id {key}")
        # Roboflow lists the project itself as the parent of all the classes.
        is_project = key == 0 and name in parents and category.get("supercategory") == "none"
        if not is_project or any(a.get("category_id") == 0 for a in annotations):
            builder.declare(name, key if isinstance(key, int) else None)
    return names


def _add(sheet: Sheet, name: str, annotation: dict[str, Any]) -> None:
    if "segments_info" in annotation:
        raise ValueError("it holds panoptic labels; export them in the object detection format")
    segmentation, attributes = annotation.get("segmentation"), annotation.get("attributes") or {}
    outline = _outline(sheet, segmentation) if segmentation else None
    box: Any = _box(bbox) if (bbox := annotation.get("bbox")) else None
    is_empty = not box or box[0] == box[2] or box[1] == box[3]
    if is_empty and isinstance(outline, Polygons):
        box = extent(np.concatenate(outline.rings))
    elif is_empty and isinstance(outline, Rle):
        box = outline.crop((outline.width, outline.height)).box
    elif is_empty and (annotation.get("keypoints") or not box):
        _add_keypoints(sheet, name, annotation)
        return
    elif not outline and isinstance(attributes, dict) and attributes.get("rotation"):
        # CVAT writes a rotated box as it was before the rotation.
        ring = turned_box(box, float(attributes["rotation"]))
        box, outline = extent(ring), Polygons([ring])
    crowd = (annotation.get("iscrowd") or annotation.get("ignore")) in _YES
    if crowd and isinstance(outline, Rle) and "occluded" in attributes:
        crowd = False  # CVAT marks every mask as a crowd, because it is stored as runs.
    score = annotation.get("score")
    sheet.rows.append(Row(box, name, 1.0 if score is None else float(score), crowd, outline))


def _box(bbox: Any) -> tuple[float, float, float, float]:
    try:
        x, y, width, height = map(float, bbox)
    except (TypeError, ValueError):
        raise ValueError(f"its bbox is {bbox}, not x, y, width, height") from None
    return x, y, x + width, y + height


def _add_keypoints(sheet: Sheet, name: str, annotation: dict[str, Any]) -> None:
    keypoints, score = annotation.get("keypoints") or [], annotation.get("score")
    triples = np.array(keypoints, float).reshape(-1, 3)
    if len(points := triples[triples[:, 2] > 0, :2]) == 1:
        sheet.add_dots(
            name, points, 1 if score is None else score, annotation.get("iscrowd") in _YES
        )
    else:
        sheet.add_unread(name, "set of keypoints" if keypoints else "object without a box", points)


def _outline(sheet: Sheet, segmentation: Any) -> Polygons | Rle | None:
    if isinstance(segmentation, dict):
        counts, (height, width) = segmentation["counts"], map(int, segmentation["size"])
        check_pixels(source := f"{sheet.file}: {sheet.name}", width, height)
        counts = counts if isinstance(counts, str) else list(map(int, counts))
        # Compressed runs are checked when they are drawn, which most never are.
        sound = isinstance(counts, str) or (sum(counts) == height * width and min(counts) >= 0)
        if sound and sheet.stated_size in ((width, height), (0, 0)):
            return Rle(counts, height, width, source)
    else:
        rings = segmentation if isinstance(segmentation[0], list) else [segmentation]
        if rings := list(filter(_is_ring, rings)):
            return Polygons(rings)
    sheet.note("invalid outline", "the object keeps its box")
    return None


def _is_ring(ring: list[float]) -> bool:
    # A sum is the quickest proof that it holds only finite numbers.
    return len(ring) >= 6 and not len(ring) % 2 and abs(sum(map(float, ring))) < np.inf


@contextmanager
def writing(file: TextIO, run: Run) -> Iterator[Callable[[Result], None]]:
    """Gives `write(result)`. Annotations go out as they come, and the images at the end."""
    numbers = run.category_ids or range(1, len(run.classes) + 1)
    categories = [{"id": n, "name": name} for n, name in zip(numbers, run.classes, strict=True)]
    if run.points:
        categories = [each | {"keypoints": ["centre"], "skeleton": []} for each in categories]
    images: list[dict[str, Any]] = []
    serials = count(1)

    def write(result: Result) -> None:
        found, image_id = result.found, len(images) + 1
        width, height = found.size
        image = {"id": image_id, "file_name": result.image.name, "width": width, "height": height}
        images.append(image | result.circumstances())
        for index, outline in enumerate(found.outlines or [None] * len(found)):
            serial, category = next(serials), numbers[found.class_id[index]]
            ids = {"id": serial, "image_id": image_id, "category_id": category}
            ids |= {"track_id": result.tracks[index]} if result.tracks else {}
            file.write(",\n" if serial > 1 else "\n")
            file.write(json.dumps(ids | _annotation(found, index, outline)))

    file.write(f'{{"info": {{}}, "categories": {json.dumps(categories)},\n"annotations": [')
    yield write
    file.write('\n],\n"images": [\n' + ",\n".join(map(json.dumps, images)) + "\n]}\n")


def _annotation(found: Detections, index: int, outline: Outline | None) -> dict[str, Any]:
    x0, y0, x1, y1 = (round(value, 2) for value in found.xyxy[index].tolist())
    annotation: dict[str, Any] = {
        "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
        "area": round((x1 - x0) * (y1 - y0), 2),
        "iscrowd": 0,
        "score": round(float(found.confidence[index]), 5),
    }
    if found.dots is not None and np.isfinite(found.dots[index]).all():
        annotation |= {"keypoints": [x0, y0, 2], "num_keypoints": 1}
    if outline is not None:
        crop = outline.crop(found.size)
        annotation |= {"area": crop.area, "segmentation": run_lengths(crop, found.size)}
    return annotation


def run_lengths(crop: Crop, size: tuple[int, int]) -> dict[str, Any]:
    """COCO's compressed runs over the whole image, made from the crop alone."""
    from pycocotools import mask as coco_mask

    width, height = size
    columns, rows = np.nonzero(np.diff(crop.pixels.T, prepend=False, append=False))
    # A run that leaves the foot of one column and enters the head of the next is one run.
    edges, visits = np.unique((columns + crop.x) * height + rows + crop.y, return_counts=True)
    edges = edges[(visits == 1) & (edges < width * height)]
    counts = np.diff(edges, prepend=0, append=width * height).tolist()
    runs = coco_mask.frPyObjects({"counts": counts, "size": [height, width]}, height, width)
    return {"size": [height, width], "counts": runs["counts"].decode()}
