"""Fixtures for every test: the real data where there is some, and scenes drawn on the spot."""

import json
import os
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from houghforest.data import Crop, Dataset, Detections, Raster, Sample, boxes

# As the library does, for the tests that import onnxruntime before it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

COLOURS = {"disc": (215, 70, 60), "square": (60, 110, 220), "wedge": (235, 210, 70)}


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep out of the user's cache. The downloaded weights are in Hugging Face's, and stay."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOUGHFOREST_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets and exports, named by HOUGHFOREST_SHARED."""
    folder = Path(os.environ.get("HOUGHFOREST_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no real data in {folder}; set HOUGHFOREST_SHARED")
    return folder


@pytest.fixture(scope="session")
def scenes():
    """`scenes(count, ...)` draws a `Dataset` of coloured shapes; see `draw_scenes`."""
    return draw_scenes


@pytest.fixture(scope="session")
def scene_files():
    """`scene_files(path, count, ...)` saves such scenes as COCO beside `images/`."""
    return save_scenes


def draw_scenes(
    count, seed=0, *, size=(192, 144), classes=("disc", "square"), objects=(2, 5), side=(26, 42)
):
    """Shapes that do not touch, on mottled ground, with outlines. Ranges include both ends."""
    samples = []
    for number in range(count):
        random = np.random.default_rng([seed, number])
        xyxy = _place(random, random.integers(*objects, endpoint=True), side, size)
        class_id = (np.arange(len(xyxy)) + number) % len(classes)
        names = [classes[i] for i in class_id]
        crops = [_shape(name, box) for name, box in zip(names, xyxy, strict=True)]
        name = f"scene{seed}_{number:03}.png"
        pixels = _paint(random, size, names, crops)
        labels = Detections(xyxy, class_id, np.ones(len(xyxy)), tuple(classes), size, crops)
        read = partial(Raster, pixels, name=name)
        samples.append(Sample(name, read, labels, np.zeros(len(xyxy), bool)))
    return Dataset(samples, tuple(classes), source="the scenes")


def save_scenes(path, count, seed=0, **settings):
    dataset = draw_scenes(count, seed, **settings)
    (path.parent / "images").mkdir(parents=True, exist_ok=True)
    categories = [{"id": i, "name": name} for i, name in enumerate(dataset.classes, 1)]
    images, annotations = [], []
    for number, sample in enumerate(dataset, 1):
        Image.fromarray(sample.read().pixels).save(path.parent / "images" / sample.name)
        labels = sample.objects
        width, height = labels.size
        images.append({"id": number, "file_name": sample.name, "width": width, "height": height})
        for box, class_id, mask in zip(labels.xyxy, labels.class_id, labels.mask, strict=True):
            runs = coco_mask.encode(np.asfortranarray(mask))
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": int(class_id) + 1,
                    "bbox": [*box[:2], *boxes.sides(box)],
                    "segmentation": {**runs, "counts": runs["counts"].decode()},
                }
            )
    coco = {"images": images, "categories": categories, "annotations": annotations}
    path.write_text(json.dumps(coco))
    return path


def _place(random, count, side, size):
    placed = boxes.as_boxes()
    for _ in range(50 * count):
        length = random.integers(*side, endpoint=True)
        corner = random.integers(0, np.subtract(size, length), endpoint=True)
        box = boxes.as_boxes([*corner, *(corner + length)])
        with_gap = np.add(box, (-3, -3, 3, 3))
        if len(placed) < count and not boxes.intersections(with_gap, placed).any():
            placed = np.concatenate([placed, box])
    return placed


def _shape(name, box):
    x0, y0, x1, _ = box.astype(int).tolist()
    y, x = (np.indices((x1 - x0, x1 - x0)) + 0.5) / (x1 - x0) - 0.5
    shapes = {"disc": np.hypot(x, y) <= 0.5, "square": x < 1, "wedge": x <= y}
    return Crop(x0, y0, shapes[name])


def _paint(random, size, names, crops):
    canvas = cv2.resize(random.normal(110, 14, (6, 8, 3)), size, interpolation=cv2.INTER_CUBIC)
    for name, crop in zip(names, crops, strict=True):
        canvas[crop.window][crop.pixels] = random.normal(COLOURS[name], 10)
    return random.normal(canvas, 5).clip(0, 255).astype(np.uint8)
