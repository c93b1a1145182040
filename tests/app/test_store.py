import errno
import json
import os

import numpy as np
import pytest

from houghforest import read_dataset
from houghforest.app.labels import LABELLED, REJECTED, SUGGESTED, shape
from houghforest.app.store import Store
from houghforest.errors import InputError
from houghforest.io.formats.labelme import write_suggestion
from houghforest.io.inputs import find_images
from houghforest.io.writers import LAYOUTS, open_writer

DISC, SQUARE = (
    shape("disc", "rectangle", [1, 2, 30, 40]),
    shape("square", "rectangle", [50, 50, 80, 90]),
)


def opened(folder):
    store = Store(folder, find_images([folder]))
    store.import_others()
    return store


def test_only_what_is_finished_teaches_background(folder):
    store, area = opened(folder), shape(LABELLED, "rectangle", [0, 0, 100, 192])
    store.edit(0, [], [DISC], None)
    store.edit(1, [], [DISC, area], None)
    store.edit(2, [], [DISC, SQUARE | {"aside": REJECTED}], True)
    dataset = read_dataset(folder)
    assert [s.ignore.tolist() for s in dataset] == [[[0, 0, 256, 192]], [[100, 0, 256, 192]], []]
    assert dataset.classes == ("disc",) and all(len(sample.objects) == 1 for sample in dataset)
    assert opened(folder).entry(2).labels.boxes(REJECTED).tolist() == [[50, 50, 80, 90]]


def test_an_edit_keeps_what_another_program_wrote_and_can_be_repeated(folder, saved):
    store = opened(folder)
    store.edit(0, [], [DISC], None)
    circle = {"label": "seed", "points": [[9, 9], [9, 12]], "shape_type": "circle", "own": 1}
    theirs = saved(0) | {"notes": "mine", "flags": {"blurred": True}}
    store.file(0).write_text(json.dumps(theirs | {"shapes": [*theirs["shapes"], circle]}))
    for _ in range(2):
        entry = store.edit(0, [DISC], [SQUARE], None)
    assert [each.box for each in entry.labels.objects] == [[6, 6, 12, 12], [50, 50, 80, 90]]
    assert saved(0)["shapes"][0]["own"] == 1 and saved(0)["notes"] == "mine"
    assert saved(0)["flags"] == {"blurred": True, "finished": True}


@pytest.mark.parametrize(
    "content",
    [
        '{"shapes": [',
        '{"type": "FeatureCollection", "features": []}',
        '{"shapes": [{"label": "a", "points": [[1, NaN]]}]}',
        '{"shapes": [], "imagePath": "scene5_000.png", "imageWidth": 128, "imageHeight": 96}',
    ],
)
def test_a_file_that_is_not_understood_is_never_replaced(folder, content):
    store = opened(folder)
    store.file(0).write_text(content)
    with pytest.raises(InputError, match=r"scene5_000\.json"):
        store.edit(0, [], [DISC], None)
    assert store.file(0).read_text() == content


def test_a_full_disk_leaves_the_file_whole(folder, saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    store = opened(folder)
    store.edit(0, [], [DISC], None)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        store.edit(0, [DISC], [SQUARE], None)
    assert [each["label"] for each in saved(0)["shapes"]] == ["disc"]
    assert len(list(folder.iterdir())) == 9


@pytest.mark.parametrize("format", sorted(LAYOUTS.keys() - {"labelme", "labels"}))
def test_other_formats_are_shown_and_edits_take_their_place(folder, truth, format):
    images = find_images([folder])[:3]
    with open_writer(folder, images, truth.classes, format=format) as write:
        for image, sample in zip(images, truth, strict=False):
            write(image, sample.objects)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    store = opened(folder)
    first, *_ = objects = store.entry(0).labels.objects
    assert np.allclose(
        sorted(o.box for o in objects), sorted(truth[0].objects.xyxy.tolist()), atol=1
    )
    store.edit(0, first.shapes, [], None)
    store.edit(5, [], [DISC], True)
    counts = {sample.name: len(sample.objects) for sample in read_dataset(folder).for_training()}
    assert counts == {truth[n].name: count for n, count in {0: 5, 1: 6, 2: 6, 5: 1}.items()}
    assert all(file.read_bytes() == content for file, content in before.items())
    assert [len(opened(folder).entry(n).labels.objects) for n in (0, 1)] == [5, 6]


def test_a_folder_stays_readable_after_all_its_other_labels_were_edited(folder, truth):
    first = find_images([folder])[0]
    with open_writer(folder, [first], truth.classes) as write:
        write(first, truth[0].objects)
    for number in 0, 1:
        opened(folder).edit(number, [], [DISC], True)
    assert [len(sample.objects) for sample in read_dataset(folder)] == [7, 1]


def test_a_suggestion_stays_a_proposal_until_each_is_accepted(folder, truth):
    write_suggestion(find_images([folder])[0], truth[0].objects)
    store = opened(folder)
    assert not store.entry(0).labels.objects
    assert len(store.edit(0, [], [DISC], None).labels.boxes(SUGGESTED)) == 6
    assert read_dataset(folder)[0].objects.xyxy.tolist() == [[1, 2, 30, 40]]


def test_images_that_share_a_stem_have_a_file_each(folder):
    (folder / "scene5_000.tif").write_bytes((folder / "scene5_001.png").read_bytes())
    store = opened(folder)
    store.edit(0, [], [DISC], True)
    store.edit(1, [], [SQUARE], True)
    names = {sample.name: sample.objects.class_name for sample in read_dataset(folder)}
    assert names == {"scene5_000.png": ["disc"], "scene5_000.tif": ["square"]}
