import json

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def export(tmp_path):
    """`export({name: content})` makes files and returns their folder.

    Content is a `(width, height)` for a blank image, an array, text, bytes, or a value for JSON.
    """

    def make(files):
        for name, content in files.items():
            path = tmp_path / "export" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            match content:
                case (int(), int()) if isinstance(content, tuple):
                    Image.new("RGB", content, "grey").save(path)
                case np.ndarray():
                    Image.fromarray(content).save(path)
                case bytes():
                    path.write_bytes(content)
                case _:
                    text = content if isinstance(content, str) else json.dumps(content)
                    path.write_text(text, encoding="utf-8", newline="")
        return tmp_path / "export"

    return make


@pytest.fixture(scope="session")
def listed():
    """`listed(dataset)` is `{image: [(class, x0, y0, x1, y1), ...]}`."""

    def objects(found):
        boxes = found.xyxy.round(2).tolist()
        return [(name, *box) for name, box in zip(found.class_name, boxes, strict=True)]

    return lambda dataset: {sample.name: objects(sample.objects) for sample in dataset}


@pytest.fixture(scope="session")
def kinds():
    """`kinds(dataset)` is the kind of each of its problems, sorted."""
    return lambda dataset: sorted(problem.kind for problem in dataset.problems)


@pytest.fixture(scope="session")
def coco():
    """`coco(boxes, name=..., size=...)` is a COCO document of one image with cats as x, y, w, h."""

    def document(boxes=((10, 20, 30, 40),), name="a.jpg", size=(100, 80), **extra):
        return {
            "images": [{"id": 1, "file_name": name, "width": size[0], "height": size[1]}],
            "categories": [{"id": 1, "name": "cat"}],
            "annotations": [
                {"image_id": 1, "category_id": 1, "bbox": list(box), **extra} for box in boxes
            ],
        }

    return document
