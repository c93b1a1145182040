import pickle
import tracemalloc
import unicodedata

import numpy as np
import pytest
from PIL import Image, ImageOps

from houghforest.errors import InputError, InputWarning
from houghforest.io import read_dataset
from houghforest.io.arrays import dataset_from_arrays
from houghforest.io.problems import warn_of_problems

SIZE = (100, 80)
CAT = [("cat", 10, 20, 40, 60)]
ROW = "0 0.25 0.5 0.3 0.5\n"


def test_faulty_boxes_are_mended_or_dropped_and_each_is_counted(export, coco, listed, kinds):
    boxes = [(-3, 5, 20, 20), (50, 50, -10, -10), (5, 5, 0, 9), (200, 0, 5, 5), (1, 1, 2, 2)]
    boxes += [(1, 1, 2, 2), (float("nan"), 0, 1, 1)]
    dataset = read_dataset(export({"l.json": coco(boxes), "a.jpg": SIZE}))
    kept = [("cat", 0, 5, 17, 25), ("cat", 40, 40, 50, 50), ("cat", 1, 1, 3, 3)]
    assert listed(dataset) == {"a.jpg": kept}
    assert kinds(dataset) == [
        *("box outside the image", "clipped box", "duplicate box"),
        *("empty box", "invalid box", "swapped corners"),
    ]


def test_crossing_objects_may_share_a_box(export, coco):
    labels = coco([(0, 0, 9, 9)] * 2)
    labels["annotations"][0]["segmentation"] = [[0, 0, 9, 9, 0, 9]]
    labels["annotations"][1]["segmentation"] = [[0, 0, 9, 9, 9, 0]]
    assert len(read_dataset(export({"l.json": labels}))[0].objects) == 2


@pytest.mark.parametrize(
    ("labels", "named", "image"),
    [
        ("l.json", "a.jpg", "a.jpg"),
        ("l.json", "a.jpg", "images/a.jpg"),
        ("l.json", "a.jpg", "photos/a.jpg"),
        ("l.json", "a.jpg", "a.JPG"),
        ("l.json", "a.jpg", "a.png"),
        ("l.json", "a", "a.jpg"),
        ("Annotations/l.json", "a.jpg", "JPEGImages/a.jpg"),
        ("annotations/instances_val2017.json", "a.jpg", "val2017/a.jpg"),
        ("annotations/instances_default.json", "a.jpg", "images/default/a.jpg"),
        ("l.json", "C:\\Users\\me\\day 1\\a.jpg", "day 1/a.jpg"),
        ("l.json", "/home/gone/a.jpg", "images/a.jpg"),
        ("l.json", unicodedata.normalize("NFD", "größe é.jpg"), "größe é.jpg"),
    ],
)
def test_images_are_found_where_exports_put_them(export, coco, labels, named, image):
    root = export({labels: coco(name=named), image: SIZE})
    sample = read_dataset(root / labels)[0]
    assert sample.path == root / image
    assert sample.read().size == SIZE
    assert not sample.name.startswith(("/", "C:"))


def test_a_missing_image_is_counted_and_says_where_it_was_sought(export, coco, kinds):
    labels = coco()
    labels["images"].append({"id": 2, "file_name": "b.jpg"})
    dataset = read_dataset(export({"l.json": labels, "b.jpg": SIZE}))
    assert kinds(dataset) == ["missing image"]
    assert [sample.name for sample in dataset.for_training()] == ["b.jpg"]
    with pytest.raises(InputError, match=r"a\.jpg: not found in .*export.*--images"):
        dataset[0].read()


def test_an_image_of_another_split_is_not_taken_for_a_missing_one(export):
    root = export({"labels/train/1.txt": ROW, "images/val/1.jpg": SIZE, "labels/val/1.txt": ROW})
    assert {s.split: s.usable for s in read_dataset(root)} == {"train": False, "val": True}


def test_a_neighbouring_project_is_not_searched(export, coco):
    root = export({"test_tubes/l.json": coco(), "test_plates/a.jpg": SIZE})
    assert not read_dataset(root / "test_tubes")[0].usable


def test_two_names_that_lead_to_one_image_are_not_guessed_at(export, coco, kinds):
    labels = coco(name="monday/a.jpg")
    labels["images"].append({"id": 2, "file_name": "friday/a.jpg"})
    assert kinds(read_dataset(export({"l.json": labels, "a.jpg": SIZE}))) == ["ambiguous image"] * 2


def test_an_image_listed_twice_keeps_the_objects_of_both_entries(export, coco, kinds):
    labels = coco([(1, 1, 5, 5), (9, 9, 5, 5)])
    labels["images"].append(labels["images"][0] | {"id": 2})
    labels["annotations"][1]["image_id"] = 2
    dataset = read_dataset(export({"l.json": labels, "a.jpg": SIZE}))
    assert ([len(s.objects) for s in dataset], kinds(dataset)) == ([2], ["image listed twice"])


def test_an_image_in_two_splits_is_reported(export, coco, kinds):
    dataset = read_dataset(export({"train.json": coco(), "test.json": coco(), "a.jpg": SIZE}))
    assert kinds(dataset) == ["image in two splits"]


def test_a_copy_under_another_name_is_in_two_splits(export):
    pixels = np.zeros((80, 100), np.uint8)
    nearly = pixels.copy()
    nearly[-1, -1] = 1
    files = {"train/a.bmp": pixels, "train/b.bmp": pixels, "val/c.bmp": pixels, "val/d.bmp": nearly}
    labels = {name.replace("bmp", "txt"): ROW for name in files}
    dataset = read_dataset(export(files | labels | {"classes.txt": "cat"}))
    assert list(dataset.problems) == [("image in two splits", "c.bmp", "is in train too, as a.bmp")]
    assert [sample.group for sample in dataset] == ["a.bmp"] * 3 + [""]


@pytest.mark.parametrize(
    ("named", "images"),
    [
        (["day1/a.jpg"], ["images/day1/z.jpg", "images/day2/a.jpg"]),
        (["day1/a.jpg"], ["day1/z.jpg", "a.jpg"]),
        (["C:\\me\\day1\\a.jpg"], ["day1/z.jpg", "day2/a.jpg"]),
        (["day1/a.jpg", "day2/z.jpg"], ["images/day2/z.jpg", "images/day2/a.jpg"]),
    ],
)
def test_an_image_of_the_same_name_in_another_folder_is_not_taken(export, named, images):
    table = "file,class,xmin,ymin,xmax,ymax\n" + "".join(f"{n},cat,1,1,9,9\n" for n in named)
    dataset = read_dataset(export({"l.csv": table} | dict.fromkeys(images, SIZE)))
    assert [sample.usable for sample in dataset] == [False, True][: len(named)]


def test_an_image_in_a_folder_of_another_name_is_reported(export, coco, kinds):
    dataset = read_dataset(export({"l.json": coco(name="day1/a.jpg"), "monday/a.jpg": SIZE}))
    assert (dataset[0].usable, kinds(dataset)) == (True, ["image assumed"])


@pytest.mark.parametrize(
    ("label", "image", "found"),
    [
        ("0a1b2c3d-tray", "tray", True),
        ("0a1b2c3d__my_tray", "my tray", True),
        ("gr%C3%B6%C3%9Fe", "größe", True),
        ("50%25", "50%25", True),
        ("20240501-tray", "tray", False),
    ],
)
def test_names_as_label_studio_changes_them(export, label, image, found):
    root = export({f"labels/{label}.txt": ROW, f"images/{image}.jpg": SIZE})
    assert read_dataset(root)[0].usable == found


@pytest.mark.parametrize("space", ["\xa0", "  ", "\u202f", "\u200b ", "\t"])
def test_any_space_in_a_class_name_is_a_space(space):
    boxes, names = [(0, 0, 2, 2), (0, 0, 3, 3)], ["old coin", f"old{space}coin"]
    assert dataset_from_arrays([np.zeros((9, 9))], [boxes], [names]).classes == ("old coin",)


def test_class_names_that_differ_only_in_spelling_are_reported(kinds):
    names = ["red cell", "Red_Cell", "red cell.", "1-2", "12"]
    dataset = dataset_from_arrays([np.zeros((9, 9))], [[(0, 0, 3, 3)] * 5], [names])
    assert (len(dataset.classes), kinds(dataset)) == (5, ["similar class names"] * 2)


def test_similar_names_of_dots_are_reported_too(export, kinds):
    root = export({"t.csv": "image,label,x,y\na.jpg,cat,5,5\na.jpg,Cat,9,9", "a.jpg": (20, 20)})
    assert kinds(read_dataset(root)) == ["similar class names"]


def test_class_names_that_look_the_same_are_one_class():
    names = ["é", unicodedata.normalize("NFD", "é"), " é\0"]
    boxes = [(0, 0, side, side) for side in (1, 2, 3)]
    assert dataset_from_arrays([np.zeros((9, 9))], [boxes], [names]).classes == ("é",)


def test_label_folders_that_mirror_the_image_folders_tell_same_names_apart(export):
    files = {f"drawn/{day}/1.txt": ROW for day in "ab"} | {f"raw/{d}/1.jpg": SIZE for d in "ab"}
    root = export(files)
    dataset = read_dataset(root / "drawn", images=root / "raw")
    assert [(s.name, s.path.parent.name) for s in dataset] == [("a/1.jpg", "a"), ("b/1.jpg", "b")]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("frame", ["upright", "stored"])
def test_labels_land_on_the_object_of_a_rotated_photo(export, coco, orientation, frame):
    stored = np.zeros((80, 100), np.uint8)
    stored[20:60, 10:40] = 255
    image = Image.fromarray(stored)
    image.getexif()[274] = orientation
    drawn_on = image if frame == "stored" and orientation > 4 else ImageOps.exif_transpose(image)
    x0, y0, x1, y1 = drawn_on.getbbox()
    ring = [[x0, y0, x1, y0, x1, y1, x0, y1]]
    labels = coco([(x0, y0, x1 - x0, y1 - y0)], "a.png", drawn_on.size, segmentation=ring)
    root = export({"l.json": labels})
    image.save(root / "a.png", exif=image.getexif())
    dataset = read_dataset(root)
    bright = dataset[0].read().pixels[..., 0] > 0
    assert tuple(dataset[0].objects.xyxy[0]) == ImageOps.exif_transpose(image).getbbox()
    assert np.array_equal(dataset[0].objects.mask[0], bright)
    assert "swapped corners" not in {problem.kind for problem in dataset.problems}


def test_labels_follow_an_image_that_was_resized(export, coco, listed, kinds):
    runs = {"size": [80, 100], "counts": [0, 80 * 50, 80 * 50]}
    dataset = read_dataset(export({"l.json": coco(segmentation=runs), "a.jpg": (50, 40)}))
    assert listed(dataset) == {"a.jpg": [("cat", 5, 10, 20, 30)]}
    assert dataset[0].objects.crops[0].box == (0, 0, 25, 40)
    assert kinds(dataset) == ["size disagrees"]


def test_a_stated_size_that_the_labels_contradict_is_overruled(export, coco, listed):
    dataset = read_dataset(export({"l.json": coco(size=(10, 8)), "a.jpg": SIZE}))
    assert listed(dataset) == {"a.jpg": CAT}


def test_an_image_of_another_shape_is_left_out(export, coco):
    dataset = read_dataset(export({"l.json": coco(), "a.jpg": (80, 100)}))
    with pytest.raises(InputError, match="say 100 x 80 and the image is 80 x 100"):
        dataset.for_training()[0].read()


def test_augmented_copies_share_a_group(export):
    names = [f"{name}_jpg.rf.{digit * 32}" for name, digit in ("a1", "a2", "b3")]
    dataset = read_dataset(export({f"{name}.txt": ROW for name in names}))
    assert [sample.group for sample in dataset] == ["a_jpg", "a_jpg", "b_jpg"]


def test_a_dataset_survives_pickling(export, coco, listed):
    dataset = pickle.loads(pickle.dumps(read_dataset(export({"l.json": coco(), "a.jpg": SIZE}))))
    assert listed(dataset) == {"a.jpg": CAT}
    assert dataset[0].read().size == SIZE


def test_arrays_become_a_dataset(export, listed):
    images = [np.zeros((80, 100)), Image.new("L", SIZE), export({"a.jpg": SIZE}) / "a.jpg"]
    dataset = dataset_from_arrays(images, [[(10, 20, 140, 60)], [], [(1, 2, 3, 4)]], [[7], [], [2]])
    expected = {"image 0": [("7", 10, 20, 100, 60)], "image 1": [], "a.jpg": [("2", 1, 2, 3, 4)]}
    assert listed(dataset) == expected
    assert (dataset.classes, dataset.category_ids) == (("2", "7"), (2, 7))


@pytest.mark.parametrize(
    ("boxes", "labels", "message"),
    [
        ([], None, "1 images, but boxes for 0"),
        ([[(1, 2, 3)]], None, r"shape \(1, 3\)"),
        ([[(1, 2, 3, 4)]], [["a", "b"]], "1 objects, but 2 labels"),
        (7, None, "boxes must be a list with an entry for each image, not int"),
        ({"a": []}, None, "boxes must be a list"),
        ([{"boxes": []}], None, "image 0: .*its boxes are {'boxes'"),
        ([[(1, 2, 3, 4)]], "a", "labels must be a list"),
        ([[(1, 2, 3, 4)]], [[None]], "a label is None"),
    ],
)
def test_arrays_that_disagree_are_refused(boxes, labels, message):
    with pytest.raises(InputError, match=message):
        dataset_from_arrays([np.zeros((9, 9))], boxes, labels)


CORNERS = np.array([[10.0, 20, 40, 60], [70, 10, 95, 30], [82, 50, 99, 75], [50, 40, 60, 55]])
SIDES = CORNERS[:, 2:] - CORNERS[:, :2]


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        (np.hstack([CORNERS[:, :2], SIDES]), "be x, y, width, height"),
        (np.hstack([CORNERS[:, :2] + SIDES / 2, SIDES]), "be centre x, centre y, width, height"),
        (CORNERS / (SIZE * 2), "be fractions"),
        (CORNERS[:, [1, 0, 3, 2]], "be y0, x0, y1, x1"),
    ],
)
def test_boxes_in_another_convention_are_refused(boxes, message):
    with pytest.raises(InputError, match=message):
        dataset_from_arrays([np.zeros((80, 100))], [boxes])


def test_a_few_slips_in_arrays_are_mended_and_told():
    boxes = [*CORNERS, (30, 15, 20, 5), (90, 0, 120, 9)]
    with pytest.warns(InputWarning) as said:
        warn_of_problems(dataset_from_arrays([np.zeros((80, 100))], [boxes]))
    assert [str(warning.message) for warning in said] == [
        "swapped corners (1): image 0: object at 30, 15, 20, 5",
        "clipped box (1): image 0: object at 90, 0, 120, 9",
    ]


@pytest.mark.parametrize("arguments", [(None,), (["a.json"],), (".", 3)])
def test_what_is_no_path_is_refused(arguments):
    with pytest.raises(InputError, match="takes the path of a file or folder"):
        read_dataset(*arguments)


def test_ten_thousand_boxes_and_dots_in_one_image_take_little_memory(export):
    places = [(x, y) for x in range(0, 1000, 10) for y in range(0, 1000, 10)]
    rows = "".join(
        f"a.png,cell,{x},{y},{x + 4},{y + 4}\na.png,spot,{x + 7},{y + 7},,\n" for x, y in places
    )
    root = export({"l.csv": "file,class,xmin,ymin,xmax,ymax\n" + rows, "a.png": (1000, 1000)})
    tracemalloc.start()
    (sample,) = read_dataset(root)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(sample.objects), sample.objects.is_dot.sum()) == (20_000, 10_000)
    assert peak < 80e6  # A table of all pairs would take 100 MB even as booleans.
