import csv
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from houghforest.data import Crop, Detections, Rle
from houghforest.errors import InputError
from houghforest.io import read_dataset
from houghforest.io.formats.coco import run_lengths
from houghforest.io.inputs import find_images
from houghforest.io.output import Guard
from houghforest.io.writers import open_writer

SIZE = (60, 48)
CLASSES = ("=1+1", "<b>", "../x", 'größe, "猫"', "1", "'-a")
BOX_FORMATS = ("coco", "csv", "yolo", "voc", "labelme", "geojson", "imagej")
MASK_FORMATS = ("coco", "yolo", "labelme", "geojson", "imagej", "labels")
NAMES = ("a/1.jpg", "b/1.jpg", "b/1.png", "b/=2 é.png")


def random_boxes(random):
    count = random.integers(0, 6)
    corner = random.uniform(0, 30, (count, 2))
    xyxy = np.hstack([corner, corner + random.uniform(2, 18, (count, 2))])
    return Detections(xyxy, random.integers(6, size=count), random.random(count), CLASSES, SIZE)


def random_masks(random):
    """Ragged masks side by side, with holes, islands and pixels that touch at a corner."""
    density = random.choice([0.3, 0.6, 0.9])
    crops = [Crop.around(random.random((48, 15)) < density, 15 * i) for i in range(4)]
    xyxy = np.array([crop.box for crop in crops], float)
    return Detections(xyxy, random.integers(6, size=4), random.random(4), CLASSES, SIZE, crops)


def save(output, images, results, **options):
    with open_writer(output, images, CLASSES, **options) as write:
        for image, found in zip(images, results, strict=True):
            write(image, found)


@pytest.fixture
def photos(export):
    return export({f"photos/{name}": SIZE for name in NAMES}) / "photos"


def written_and_read(photos, format, results):
    images, output = find_images([photos]), photos.parent / "out"
    save(output, images, results, format=format)
    dataset = read_dataset(output, images=photos)
    assert not dataset.problems
    by_path = {sample.path.resolve(): sample.objects for sample in dataset}
    return zip(results, (by_path[image.path] for image in images), strict=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("format", BOX_FORMATS)
def test_boxes_read_back_the_same(photos, format, seed):
    random = np.random.default_rng(seed)
    for found, back in written_and_read(photos, format, [random_boxes(random) for _ in NAMES]):
        assert back.class_name == found.class_name
        assert np.allclose(back.xyxy, found.xyxy, atol=0.51 if format == "voc" else 0.011)
        assert format == "yolo" or np.allclose(back.confidence, found.confidence, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("format", MASK_FORMATS)
def test_masks_read_back_to_the_pixel(photos, format, seed):
    random = np.random.default_rng(seed)
    for found, back in written_and_read(photos, format, [random_masks(random) for _ in NAMES]):
        assert back.class_name == found.class_name
        assert np.allclose(back.xyxy, found.xyxy, atol=0.011)
        assert np.array_equal(back.mask, found.mask)


@pytest.mark.parametrize("density", [0, 0.5, 0.95, 1])
def test_runs_from_a_crop_are_those_of_the_whole_mask(density):
    mask = np.random.default_rng(0).random((7, 9)) < density
    expected = coco_mask.encode(np.asfortranarray(mask))["counts"].decode()
    assert run_lengths(Crop.around(mask), (9, 7))["counts"] == expected


@pytest.mark.parametrize("density", [0, 0.001, 0.5, 0.999, 1])
def test_runs_are_decoded_as_pycocotools_encodes_them(density):
    mask = np.random.default_rng(0).random((170, 190)) < density
    crop = Rle(coco_mask.encode(np.asfortranarray(mask))["counts"].decode(), 170, 190).crop(
        (190, 170)
    )
    assert crop.area == mask.sum()
    assert np.array_equal(crop.pixels, mask[crop.window])


def test_coco_opens_in_pycocotools_with_the_training_ids(photos, tmp_path):
    found, ids = random_masks(np.random.default_rng(0)), (0, 2, 4, 6, 8, 90)
    save(tmp_path / "found.json", find_images([photos])[:1], [found], category_ids=ids)
    opened = COCO(tmp_path / "found.json")
    assert [a["category_id"] for a in opened.anns.values()] == [ids[i] for i in found.class_id]
    runs = coco_mask.encode(np.asfortranarray(found.mask[0]))
    assert coco_mask.iou([opened.annToRLE(opened.anns[1])], [runs], [0]).item() == 1


def test_class_names_are_neither_formulas_nor_paths(photos, tmp_path):
    found = Detections(np.tile([1.0, 1, 9, 9], (6, 1)), np.arange(6), np.ones(6), CLASSES, SIZE)
    for name in ("found.csv", "found.zip"):
        save(tmp_path / name, find_images([photos / NAMES[3]]), [found])
    with (tmp_path / "found.csv").open(encoding="utf-8") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)
    with zipfile.ZipFile(tmp_path / "found.zip") as archive:
        assert not any("/" in name or ".." in name for name in archive.namelist())


def test_labels_among_the_outputs_stop_the_run_before_it_starts(photos):
    (photos / "a/1.xml").write_text("hours of work")
    with (
        pytest.raises(InputError, match=r"1\.xml: exists.*--overwrite"),
        open_writer(photos, find_images([photos]), CLASSES, format="voc"),
    ):
        pytest.fail("the writer opened")
    assert (photos / "a/1.xml").read_text() == "hours of work"


def test_another_list_of_yolo_classes_is_kept_even_if_it_was_ours(photos, tmp_path):
    images, found = find_images([photos]), random_boxes(np.random.default_rng(0))
    save(tmp_path / "out", images[:1], [found], format="yolo")
    with (
        pytest.raises(InputError, match=r"classes\.txt"),
        open_writer(tmp_path / "out", images[1:], ["other"], format="yolo"),
    ):
        pytest.fail("the writer opened")


def test_an_interrupted_run_leaves_no_file(photos, tmp_path):
    images = find_images([photos])
    with pytest.raises(KeyboardInterrupt), open_writer(tmp_path / "o", images, CLASSES) as write:
        write(images[0], random_boxes(np.random.default_rng(0)))
        raise KeyboardInterrupt
    assert not list((tmp_path / "o").iterdir())


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [
        ("found.json", "csv", "not written to .json"),
        ("found.jpg", None, "not written to .jpg"),
        ("found.xml", None, "a file for each of the 4 images"),
        ("found", "pdf", "must be one of"),
    ],
)
def test_an_output_that_does_not_suit_the_format_is_refused(photos, name, format, message):
    with pytest.raises(InputError, match=message):
        save(photos.parent / name, find_images([photos]), [], format=format)


def test_a_label_image_never_replaces_an_input(photos):
    Image.new("L", SIZE).save(photos / "a/1_masks.png")
    images = find_images([photos / "a/1.jpg", photos / "a/1_masks.png"])
    guard = Guard([image.path for image in images], overwrite=True)
    with pytest.raises(InputError, match="is an input"):
        save(photos / "a", images, [], format="labels", guard=guard)


@pytest.mark.parametrize("format", ["coco", "csv", "labelme", "geojson", "imagej"])
def test_points_read_back_as_dots_at_the_centres(photos, format):
    random, images, output = np.random.default_rng(1), find_images([photos]), photos.parent / "out"
    results = [random_masks(random), *(random_boxes(random) for _ in images[2:])]
    results.append(results[0][:0])
    save(output, images, results, format=format, points=True)
    read = {x.path.resolve(): x.objects for x in read_dataset(output, images=photos)}
    for image, found in zip(images, results, strict=True):
        dots = read[image.path]
        assert dots.is_dot.all() and dots.class_name == found.class_name
        assert dots.points == pytest.approx(found.points, abs=0.01)
        assert dots.confidence == pytest.approx(found.confidence, abs=1e-4)


@pytest.mark.parametrize("format", BOX_FORMATS)
def test_dots_among_boxes_stay_dots_where_the_format_has_them(photos, format):
    xyxy, dots = np.array([[2.0, 3, 9, 12], [30, 20, 30, 20]]), np.array([[np.nan] * 2, [30, 20]])
    mixed = Detections(xyxy, np.zeros(2, int), np.ones(2), CLASSES, SIZE, dots=dots)
    for _, read in written_and_read(photos, format, [mixed] * len(NAMES)):
        assert sorted(read.is_dot) == ([False] if format in ("yolo", "voc") else [False, True])


def test_a_format_without_points_names_those_that_have_them(photos):
    with pytest.raises(InputError, match="has no points; choose one of coco, csv, labelme"):
        save(photos.parent / "out", [], [], format="yolo", points=True)


@pytest.mark.parametrize("format", ["yolo", "voc", "labelme", "geojson", "imagej", "labels"])
def test_an_unfamiliar_image_has_a_note_until_a_model_knows_it(photos, format):
    found, output = random_masks(np.random.default_rng(0)), photos.parent / "out"
    for first in True, False:
        results = [replace(found, unfamiliar=first), *[replace(found, unfamiliar=False)] * 3]
        assert all(len(back) == 4 for _, back in written_and_read(photos, format, results))
        notes = [note.read_text()[:17] for note in output.rglob("*.unfamiliar.log")]
        assert notes == ["a/1.jpg is unlike"] * first


@pytest.mark.parametrize(
    ("format", "mark"),
    [
        ("voc", b"<unfamiliar>1</unfamiliar>"),
        ("labelme", b'"flags": {\n  "unfamiliar": true'),
        ("imagej", b"-unfamiliar.roi"),
    ],
)
def test_a_format_with_room_for_it_holds_the_mark_itself(photos, tmp_path, format, mark):
    found, images = random_masks(np.random.default_rng(0)), find_images([photos / NAMES[0]])
    for unfamiliar in True, False:
        save(tmp_path / "out", images, [replace(found, unfamiliar=unfamiliar)], format=format)
        assert (mark in min((tmp_path / "out").iterdir()).read_bytes()) == unfamiliar
