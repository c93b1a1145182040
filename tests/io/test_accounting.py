"""Every file of an export is used, irrelevant or reported, and lands in the right split."""

import os
from pathlib import Path

import numpy as np
import pytest

from houghforest.errors import InputError
from houghforest.io import read_dataset

SIZE = (100, 80)
ROW = "0 0.25 0.5 0.3 0.5\n"


def reported(dataset):
    return {problem.file: problem.kind for problem in dataset.problems}


def test_files_that_are_not_used_are_named_unless_they_are_irrelevant(export, coco):
    irrelevant = ["README.md", "Thumbs.db", "notes.txt", "convert.py", "a.jpg.aux.xml"]
    unread = {"more.xlsx": b"", "broken.xml": "<a", "odd.json": {"boxes": []}, "clip.mp4": b""}
    unread |= {"a_masks.png": np.ones((80, 100), np.uint8)}
    files = {"l.json": coco(), "a.jpg": SIZE, "new/b.jpg": SIZE, "depth/a.png": SIZE}
    dataset = read_dataset(export(files | unread | dict.fromkeys(irrelevant, "<text/>")))
    expected = dict.fromkeys(unread, "unread file") | {"new/b.jpg": "unlabelled image"}
    assert reported(dataset) == expected
    details = {problem.file: problem.detail for problem in dataset.problems}
    assert "save it as CSV" in details["more.xlsx"] and "as XML" in details["broken.xml"]


def test_a_folder_that_cannot_be_listed_is_named(export, coco, monkeypatch):
    root, scandir = export({"l.json": coco(), "a.jpg": SIZE, "theirs/l.json": coco()}), os.scandir

    def refusing(folder):
        if Path(folder).name == "theirs":
            raise PermissionError(13, "Permission denied", folder)
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", refusing)
    assert reported(read_dataset(root)) == {"theirs": "unread folder"}


def test_yolo_labels_outside_the_listed_splits_are_named(export):
    files = {f"labels/{split}/{split}.txt": ROW for split in ("day", "night")}
    files |= {"images/day/day.jpg": SIZE, "data.yaml": "train: images/day\nnames: [cat]"}
    assert reported(read_dataset(export(files))) == {"labels/night/night.txt": "unread file"}


def test_a_folder_without_labels_says_what_to_do_with_what_is_there(export):
    with pytest.raises(InputError, match=r"holds no label files; a_seg\.npy .*save the masks"):
        read_dataset(export({"a.jpg": SIZE, "a_seg.npy": b""}))


def test_an_image_that_cannot_be_opened_is_named_and_not_trained_on(export):
    files = {"a.txt": ROW, "a.jpg": SIZE, "b.txt": ROW, "b.jpg": b"\xff\xd8", "classes.txt": "cat"}
    dataset = read_dataset(export(files))
    assert reported(dataset) == {"b.jpg": "unreadable image"}
    assert [sample.name for sample in dataset.for_training()] == ["a.jpg"]


@pytest.mark.parametrize("key", [{"classes.txt": "cat"}, {"data.yaml": "names: [cat]"}])
def test_labels_are_found_at_any_depth(export, key):
    deep = "/".join("abcdefghij")
    root = export({"a.txt": ROW, "a.jpg": SIZE, f"{deep}/b.txt": ROW, f"{deep}/b.jpg": SIZE} | key)
    dataset = read_dataset(root)
    assert (len(dataset), dataset.classes, reported(dataset)) == (2, ("cat",), {})


@pytest.mark.parametrize(
    "splits",
    [
        {"control/l": "", "drug_test/l": "", "test_tubes/l": ""},
        {"drug_test": "", "control": ""},
        {"strength_training/l": "", "drug_test/l": ""},
        {"train/drug_test/l": "train", "test/l": "test"},
        {"drug_train/l": "train", "drug_test/l": "test"},
        {"cats_train_v2": "train", "cats_valid": "val"},
        {"train": "train", "test_hard": "test"},
        {"instances_val2017": "val", "Test Images/l": "test", "obj_train_data/l": "train"},
    ],
)
def test_a_split_is_more_than_a_word_in_a_name(export, coco, splits):
    root = export({f"{name}.json": coco(name=f"{i}.jpg") for i, name in enumerate(splits)})
    found = {int(Path(sample.name).stem): sample.split for sample in read_dataset(root)}
    assert found == dict(enumerate(splits.values()))


def test_images_that_the_training_split_pushes_out_are_named(export):
    files = {"train/a.txt": ROW, "train/a.jpg": SIZE, "drug_test/b.txt": ROW}
    dataset = read_dataset(export(files | {"drug_test/b.jpg": (50, 40), "classes.txt": "cat"}))
    assert reported(dataset) == {"b.jpg": "image in no split"}
