"""How long label files take to read, at two sizes, beside pycocotools for COCO."""

import io
import json
import shutil
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from pycocotools.coco import COCO

from benchmarks.common import print_table, timed
from houghforest.data import Detections
from houghforest.io import read_dataset
from houghforest.io.inputs import find_images
from houghforest.io.writers import open_writer

BOXES = (10_000, 100_000)
BOXES_PER_IMAGE = 50
FORMATS = ("coco", "csv", "yolo", "voc", "labelme", "geojson", "imagej")
CLASSES = tuple("abcdefghij")
PEER, NO_IMAGES = "json.load and pycocotools", "coco, images absent"
SIZE = (640, 480)


def write_images(folder: Path, count: int) -> None:
    folder.mkdir(parents=True)
    content = io.BytesIO()
    Image.new("RGB", SIZE).save(content, "JPEG")
    for number in range(count):
        (folder / f"{number}.jpg").write_bytes(content.getvalue())


def write_labels(output: Path, images: Path, format: str) -> None:
    random, files = np.random.default_rng(0), find_images([images])
    with open_writer(output, files, CLASSES, format=format) as write:
        for file in files:
            corner = random.uniform(0, 400, (BOXES_PER_IMAGE, 2))
            xyxy = np.hstack([corner, corner + random.uniform(5, 80, corner.shape)])
            class_id = random.integers(len(CLASSES), size=BOXES_PER_IMAGE)
            write(file, Detections(xyxy, class_id, np.ones(BOXES_PER_IMAGE), CLASSES, SIZE))


def with_pycocotools(folder: Path) -> None:
    with redirect_stdout(io.StringIO()), (folder / "detections.json").open() as file:
        index = COCO()
        index.dataset = json.load(file)
        index.createIndex()


def best_time(work, repeats: int) -> str:
    return f"{min(timed(work)[1] for _ in range(repeats)):.2f}"


def main() -> None:
    rows = {name: [name] for name in (PEER, NO_IMAGES, *FORMATS)}
    for boxes in BOXES:
        with TemporaryDirectory() as scratch:
            root = Path(scratch)
            write_images(root / "images", boxes // BOXES_PER_IMAGE)
            for format in FORMATS:
                write_labels(root / format, root / "images", format)
                repeats = 5 if format == "coco" else 2
                rows[format].append(best_time(partial(read_dataset, root / format), repeats))
            peer = partial(with_pycocotools, root / "coco")
            rows[PEER].append(best_time(peer, 5))
            shutil.rmtree(root / "images")
            rows[NO_IMAGES].append(best_time(partial(read_dataset, root / "coco"), 5))
    print_table(["reader", *(f"{boxes:,} boxes, CPU s" for boxes in BOXES)], rows.values())


if __name__ == "__main__":
    main()
