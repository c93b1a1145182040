"""Damaged and oversized files give our error, at once, and nothing else."""

import json
import os
import re
import struct
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress

import numpy as np
import pytest
import tifffile

from houghforest.data import Crop, Detections
from houghforest.errors import InputError
from houghforest.io import read_dataset
from houghforest.io.images import read_image
from houghforest.io.inputs import find_images
from houghforest.io.writers import open_writer
from houghforest.report.statistics import statistics

ROUNDS = int(os.environ.get("HOUGHFOREST_FUZZ_ROUNDS", 60))
ODD_VALUES = [
    b"null",
    b"[]",
    b"{}",
    b'""',
    b"-1",
    b"1e308",
    b"NaN",
    b"9" * 30,
    b"[[1]]",
    b"true",
    b"0",
]
TOKEN = re.compile(rb'"[^"]*"|[\d.]+|\[[^\[\]]*\]')
REGION = {"x": 10, "y": 25, "width": 30, "height": 50, "rotation": 9, "rectanglelabels": ["cat"]}
RESULT = {"original_width": 40, "original_height": 30, "value": REGION}
SHAPE = {"name": "ellipse", "cx": 9, "cy": 9, "rx": 5, "ry": 3}
READ_ONLY = {
    "cvat": '<annotations><image name="a.png" width="40" height="30">'
    '<polygon label="a" points="1,2;9,2;5,9"/>'
    '<mask label="b" rle="1, 3" left="1" top="2" width="2" height="2"/></image></annotations>',
    "label studio": [{"data": {"image": "a.png"}, "annotations": [{"result": [RESULT]}]}],
    "via": {"a": {"filename": "a.png", "regions": [{"shape_attributes": SHAPE}]}},
}


def damaged(content, random):
    at, choice = random.integers(len(content)), random.integers(5)
    if choice == 0:
        return content[:at]
    if choice == 1 or not (tokens := list(TOKEN.finditer(content))):
        return content[:at] + random.bytes(1) + content[at + 1 :]
    token = tokens[random.integers(len(tokens))]
    odd = ODD_VALUES[random.integers(len(ODD_VALUES))]
    quote = b'"' if content.startswith(b"<") and token[0].startswith(b'"') else b""
    return content[: token.start()] + quote + odd + quote + content[token.end() :]


def sound_file(export, format):
    root = export({"images/a.png": (40, 30)})
    if format in READ_ONLY:
        name = "a.xml" if format == "cvat" else "a.json"
        return export({name: READ_ONLY[format]}) / name
    ring = Crop(3, 4, np.pad(np.zeros((2, 2), bool), 2, constant_values=True))
    crops, images = [ring, Crop(20, 9, np.tri(5, dtype=bool))], find_images([root])
    xyxy = np.array([crop.box for crop in crops], float)
    with open_writer(root, images, "ab", format=format) as write:
        write(images[0], Detections(xyxy, np.arange(2), np.ones(2), ("a", "b"), (40, 30), crops))
    return next(path for path in sorted(root.iterdir()) if path.is_file())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "format", ["coco", "csv", "yolo", "voc", "labelme", "geojson", "imagej", "labels", *READ_ONLY]
)
def test_damaged_labels_are_refused_or_read_soundly(export, format):
    path, random, refused = sound_file(export, format), np.random.default_rng(0), 0
    content = path.read_bytes()
    assert len(read_dataset(path)[0].objects)
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, random))
        try:
            dataset = read_dataset(path)
        except InputError as error:
            assert path.stem in str(error)
            refused += 1
            continue
        json.dumps(statistics(dataset), allow_nan=False)
        for found in (sample.objects for sample in dataset if sample.usable):
            assert ((found.xyxy >= 0) & (found.xyxy <= [40, 30, 40, 30])).all()
            assert ((found.xyxy[:, 2:] > found.xyxy[:, :2]).all(1) | found.is_dot).all()
            with suppress(InputError):
                assert len(found.crops) == len(found)
    assert refused


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp"])
def test_damaged_images_are_refused_or_read(export, suffix):
    random = np.random.default_rng(0)
    path = export({f"a{suffix}": random.integers(0, 255, (8, 8, 3), np.uint8)}) / f"a{suffix}"
    content = path.read_bytes()
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, random))
        with suppress(InputError):
            assert read_image(path).pixels.ndim == 3


def test_xml_entities_are_not_expanded(export):
    text = '<!DOCTYPE a [<!ENTITY e "cat">]><annotation><filename>&e;</filename></annotation>'
    with pytest.raises(InputError, match="entities"):
        read_dataset(export({"a.xml": text}))


UNDER_A_CAP = """
import resource, sys
from houghforest.errors import InputError
from houghforest.io import read_dataset
from houghforest.io.images import read_image
resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))
for path in sys.argv[1:]:
    try:
        (read_image if path.endswith((".png", ".tif")) else read_dataset)(path)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_files_past_the_limits_are_refused_under_a_memory_cap(export, coco):
    laughs = "a0: &a0 [x, x]\n" + "".join(
        f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)
    )
    files = {
        "deep.json": "[" * 100_000,
        "deep.yaml": "names: " + "[" * 3_000,
        "laughs.yaml": laughs + "names: *a60",
        "runs.json": coco(segmentation={"size": [10**6, 10**6], "counts": [10**12]}),
        "long.json": b"",
        "wide.png": (1, 1),
        "wide.tif": b"",
        "packed.zip": b"",
    }
    root = export(files)
    os.truncate(root / "long.json", 2**30 + 1)
    png = (root / "wide.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + png[24:29]
    (root / "wide.png").write_bytes(
        png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    )
    tifffile.imwrite(root / "wide.tif", shape=(70_000, 70_000), dtype=np.uint8)
    with zipfile.ZipFile(root / "packed.zip", "w") as archive:
        archive.writestr("a.roi", b"")
        archive.getinfo("a.roi").file_size = 2**31 - 1
    command = [sys.executable, "-c", UNDER_A_CAP, *(root / name for name in files)]
    threads = {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | threads)
    causes = ["nested too deeply"] * 2 + ["class name"] + ["limit"] * 5
    assert (result.stderr, result.returncode) == ("", 0)
    for line, name, cause in zip(result.stdout.splitlines(), files, causes, strict=True):
        assert re.search(f"{name}: .*{cause}", line)
