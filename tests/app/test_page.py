"""Whole jobs in a real browser."""

import csv
import errno
import json
import os

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from houghforest import load, read_dataset
from houghforest.app import training
from houghforest.app.labels import Labels, box_of
from houghforest.data import boxes

MARKUP = "<img src=x onerror=alert(1)>"


def drawn(document):
    return [(each["label"], np.round(box_of(each)).tolist()) for each in document["shapes"]]


def label_truly(project, truth, numbers):
    for number in numbers:
        project.store.edit(number, [], Labels.of(truth[number]).shapes, True)


def test_clicks_teach_proposals_which_are_labels_only_once_accepted(
    serve, visit, folder, truth, saved
):
    tab, xyxy = visit(serve(folder).address), truth[0].objects.xyxy
    tab.add_class("disc")
    tab.click(xyxy[0])
    assert boxes.iou(boxes.as_boxes(box_of(saved(0)["shapes"][0])), xyxy[:1]) > 0.8
    tab.add_class("square")
    tab.click(xyxy[1])
    tab.shows("#accept", "Accept 4 proposals")
    assert len(read_dataset(folder)[0].objects) == 2

    tab.click(xyxy[2])
    tab.shows("#accept", "Accept 3 proposals")
    tab.page.reload()
    tab.shows("#accept", "Accept 3 proposals")
    tab.press("a")
    tab.press("1")
    tab.click(xyxy[2])
    tab.press("Enter")
    expect(tab.page.locator("#name")).not_to_have_text(truth[0].name)
    tab.shows("#accept", "Accept 6 proposals")
    [sample] = read_dataset(folder)
    overlaps = boxes.iou(xyxy, sample.objects.xyxy)
    assert len(sample.objects) == 6 and overlaps.max(1).min() > 0.75 and not len(sample.ignore)
    assert sample.objects[overlaps.argmax(1)].class_name == truth[0].objects.class_name


def test_drawing_mending_and_undoing(serve, visit, folder, saved):
    tab = visit(serve(folder).address)
    tab.add_class(MARKUP)
    tab.add_class("seed")
    tab.drag(10, 10, 50, 40)
    tab.drag(30, 25, 40, 35)
    tab.drag(60, 50, 80, 70)
    assert drawn(saved(0)) == [("seed", [20, 20, 80, 70])]
    tab.press("1")
    assert drawn(saved(0)) == [(MARKUP, [20, 20, 80, 70])]
    assert not tab.page.locator("img[src=x]").count()
    tab.press("Delete")
    assert not saved(0)["shapes"]
    tab.press(*["Control+z"] * 4, "Control+Shift+Z")
    assert drawn(saved(0)) == [("seed", [20, 20, 60, 50])]

    tab.press("i", "+", "+")
    tab.drag(100, 80, 140, 110)
    tab.press("0", "f")
    tab.drag(1, 1, 200, 150)
    tab.press("d")
    tab.click([150, 20, 150, 20])
    assert drawn(saved(0))[1:] == [
        ("_ignore_", [100, 80, 140, 110]),
        ("_labelled_", [1, 1, 200, 150]),
        (MARKUP, [150, 20, 150, 20]),
    ]


def test_further_clicks_add_to_an_outline_and_take_from_it(serve, visit, tmp_path):
    pixels = np.full((192, 256, 3), 120, np.uint8)
    pixels[60:130, 50:120], pixels[60:130, 120:190] = (215, 70, 60), (60, 110, 220)
    Image.fromarray(pixels).save(tmp_path / "pair.png")
    tab = visit(serve(tmp_path).address)

    def right_edge():
        [own] = json.loads((tmp_path / "pair.json").read_text())["shapes"]
        return box_of(own)[2]

    tab.click([50, 60, 120, 130])
    assert abs(right_edge() - 120) < 4
    tab.page.keyboard.down("Shift")
    tab.click([120, 60, 190, 130])
    tab.page.keyboard.up("Shift")
    assert abs(right_edge() - 190) < 4
    tab.click([120, 60, 190, 130], button="right")
    assert abs(right_edge() - 120) < 4


def test_the_keyboard_alone_labels(serve, visit, folder, saved):
    tab = visit(serve(folder).address)
    tab.press("ArrowLeft", "v", *["ArrowRight", "ArrowDown"] * 4, "v")
    [(_, (x0, y0, x1, y1))] = drawn(saved(0))
    assert 15 < x1 - x0 < 30 and 15 < y1 - y0 < 30
    tab.page.on("dialog", lambda dialog: dialog.accept())
    tab.press("Escape", "]", "x", "Delete", "Enter")
    assert not saved(0)["shapes"] and saved(0)["flags"] == {"finished": True}


def test_a_first_enter_asks_before_it_teaches_background(serve, visit, folder):
    tab, asked = visit(serve(folder).address), []
    tab.page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    tab.press("Enter")
    assert "hold no object" in asked[0] and not list(folder.glob("*.json"))


def test_two_tabs_lose_nothing(serve, visit, folder, saved):
    address = serve(folder).address
    first, second = visit(address), visit(address)
    first.drag(10, 10, 50, 40)
    second.drag(100, 100, 150, 140)
    assert len(saved(0)["shapes"]) == 2
    first.shows("#classes", "2 · 2")


def test_a_full_disk_and_a_bad_image_are_shown(serve, visit, folder, saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (folder / "scene5_001.png").write_bytes(b"no picture")
    tab = visit(serve(folder).address)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        tab.drag(10, 10, 50, 40)
        tab.shows("#alerts", "No space left on device")
        tab.press(".")
        tab.shows("#fault", "scene5_001.png: cannot be read")
    expect(tab.page.locator("#saved")).to_have_text("Saved")
    expect(tab.page.locator("#alerts")).to_be_empty()
    assert drawn(saved(0)) == [("object", [10, 10, 50, 40])]


def test_a_read_only_folder_is_shown(serve, visit, folder, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # The tests may run as root.
    visit(serve(folder).address).shows("#alerts", "no edit can be saved")


def test_review_puts_a_wrong_label_first_and_mends_it(serve, visit, folder, truth, saved):
    address, project = serve(folder)
    label_truly(project, truth, [0, 1, 2])
    square = project.store.entry(1).labels.objects[0].shapes[0]
    project.store.edit(1, [square], [square | {"label": "disc"}], None)
    for number in range(3):
        project.assistant.quick(number)
    tab = visit(address)
    tab.page.click("text=Review")
    first = tab.page.locator(".card").first
    expect(first).to_contain_text("looks like square")
    first.click()
    tab.press("2")
    assert saved(1)["shapes"][-1]["label"] == "square"
    tab.press("Control+z")
    expect(tab.page.locator(".card")).to_have_count(10)

    tab.page.once("dialog", lambda dialog: dialog.accept("cell"))
    tab.page.dblclick("#review-classes >> text=disc")
    expect(tab.page.locator("#review-classes .name")).to_have_text(["cell", "square"])
    assert read_dataset(folder).classes == ("cell", "square")


def test_counting_checking_and_saving(serve, visit, folder, truth, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "NICENESS", 0)  # It would starve on a busy machine.
    Image.fromarray(truth[3].read().pixels[::-1]).save(tmp_path / "private.png")
    (folder / "z.png").symlink_to(tmp_path / "private.png")
    address, project = serve(folder)
    label_truly(project, truth, [0, 1])
    project.store.edit(2, [], Labels.of(truth[2]).shapes[1:], None)
    tab = visit(address)
    tab.page.click("nav >> text=Count")
    tab.page.fill("#sample", "5")
    tab.page.click("#draw")
    tab.page.click("text=Check the 5 left")
    for _ in range(5):
        tab.shows("#name", "Sample: ")
        name = tab.page.inner_text("#name")
        tab.press("Enter")
        expect(tab.page.locator("#name:visible", has_text=name)).to_have_count(0)
    tab.shows("#basis", "8 images: 5 checked at random, and 2 more taken from your labels")
    tab.shows("#count-errors", "z.png: is a link that leads out")
    assert not list((folder / "houghforest-check").glob("z*"))
    for total in project.counter.result.classes.values():
        assert total.low <= total.total <= total.high and abs(total.total - 24) <= 2
    tab.shows("#totals", f"{total.low} to {total.high}")
    tab.shows("#model", "from 3 images")

    def download(text):
        with tab.page.expect_download() as waiting:
            tab.page.click(f"#saving >> text='{text}'")
        return waiting.value.path()

    assert len(load(download("Model")).training_images) == 3
    fast = load(download("Fast model"))
    assert fast.settings.effort == "fast" and 0 < fast.describe()["model_labelled"]["images"] <= 5
    assert len(list(csv.reader(download("Counts").read_text().splitlines()))) == 9
    assert download("Measurements").read_text().count("disc") > 20
    for text in "Finished labels", "Detections":
        assert download(text).read_bytes().startswith(b"PK")
    exported = read_dataset(project.results / "labels-coco/detections.json", folder)
    assert (len(exported), len(read_dataset(folder))) == (2, 3)
    project.trainer.full = project.trainer.full._replace()
    tab.shows("#count-errors", "Count again")
