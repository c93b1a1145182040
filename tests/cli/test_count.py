import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import houghforest as hf
from houghforest.counting import collection

SAMPLE = Path("field/houghforest-check")
COUNT = "count cells.safetensors field"


@pytest.fixture
def field(project, scenes, scene_files):
    """Twelve images in two folders. `labels/all.json` has their labels, beside copies of them."""
    scene_files(project / "labels/all.json", 12, seed=5)
    for number, path in enumerate(sorted(project.glob("labels/images/*"))):
        (folder := project / "field" / ("north", "south")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(path, folder)
    return np.array([list(sample.objects.counts.values()) for sample in scenes(12, seed=5)])


def counted(run, line=COUNT):
    status, out, err = run(f"{line} --json")
    assert status == 0, err
    return json.loads(out)


def check(path, *boxes):
    """As in LabelMe: add discs, or else accept what is there."""
    document = json.loads(Path(path).read_text())
    document["shapes"] += [{"label": "disc", "shape_type": "rectangle", "points": b} for b in boxes]
    document["flags"]["accepted"] = not boxes
    Path(path).write_text(json.dumps(document))


def keep_first(count, path="labels/all.json"):
    coco = json.loads(Path(path).read_text())
    coco["images"] = coco["images"][:count]
    coco["annotations"] = [each for each in coco["annotations"] if each["image_id"] <= count]
    Path(path).write_text(json.dumps(coco))


def test_without_a_sample_there_are_totals_but_no_interval_and_no_files(field, run):
    result, out = counted(run), run(COUNT).out
    discs = field[:, 0].sum()
    assert (result["images"], result["checked"]) == (12, 0) and not SAMPLE.exists()
    assert list(result["classes"]["disc"].values()) == [discs, discs, None, None, None]
    assert result["folders"]["south"]["square"]["total"] == field[1::2, 1].sum()
    assert "model of 8 training images" in out and "add --check 20" in out


def test_a_corrected_sample_corrects_the_total(field, run, monkeypatch):
    first = counted(run, f"{COUNT} --check 6")
    assert (first["checked"], first["classes"]["disc"]["low"]) == (0, None)
    assert len(first["waiting"]) == len(list(SAMPLE.rglob("*.jpg"))) == 6
    for path in first["waiting"]:
        check(path, [[1, 1], [9, 9]])
    monkeypatch.setattr(hf.Detector, "predict", None)  # The results were kept.
    assert "`count` still reads their labels" in run(COUNT).err
    result = counted(run)
    disc, square = result["classes"].values()
    assert (result["images"], result["checked"], result["waiting"]) == (12, 6, [])
    assert disc["total"] == pytest.approx(field[:, 0].sum() + 12, abs=2)
    assert disc["low"] <= field[:, 0].sum() + 12 <= disc["high"]
    assert square["low"] < square["total"] == field[:, 1].sum() < square["high"]
    by_folder = sum(folder["disc"]["total"] for folder in result["folders"].values())
    assert by_folder == pytest.approx(disc["total"], abs=1)
    assert "more would halve each interval" in run(COUNT).out
    assert counted(run, f"{COUNT} --checked {SAMPLE}") == result
    assert hf.read_dataset(SAMPLE).problems == []


def test_a_sample_ends_at_the_first_image_that_was_passed_over_and_can_grow(field, run):
    drawn = counted(run, f"{COUNT} --check 7")["waiting"]
    for path in drawn[:2] + drawn[3:]:
        check(path)
    edited = Path(drawn[0]).read_bytes()
    result = counted(run, f"{COUNT} --check 12")
    assert (result["checked"], result["known"], result["waiting"][0]) == (2, 4, drawn[2])
    assert result["classes"]["disc"]["low"] is None and Path(drawn[0]).read_bytes() == edited
    for path in result["waiting"]:
        check(path)
    disc = counted(run)["classes"]["disc"]
    assert disc["low"] == disc["high"] == field[:, 0].sum()


def test_labels_from_elsewhere_correct_a_model_that_finds_nothing(field, run):
    keep_first(8)
    result = counted(run, f"{COUNT} --checked labels/all.json --confidence disc=1")
    disc = result["classes"]["disc"]
    assert (result["checked"], disc["found"], disc["total"]) == (
        8,
        0,
        round(1.5 * field[:8, 0].sum()),
    )
    assert disc["low"] <= field[:, 0].sum() <= disc["high"]
    model = hf.load("cells.safetensors")
    model.thresholds = {"disc": 1}
    assert hf.count(model, "field", checked="labels/all.json").to_dict() == result


def test_training_images_are_known_under_any_name_and_are_never_a_sample(field, run, scenes):
    for number in range(8):
        shutil.copy(f"images/scene0_00{number}.png", f"field/{number}.png")
    labelled = sum(sample.objects.counts["disc"] for sample in scenes(8))
    for extra in "", "--checked train.json":
        result = counted(run, f"{COUNT} --confidence disc=1 --check 99 {extra}")
        assert (result["checked"], result["known"], len(result["waiting"])) == (0, 8, 12)
        assert result["classes"]["disc"]["total"] == labelled


def test_labels_of_other_images_or_of_a_part_are_named_and_not_used(field, run):
    coco = json.loads(Path("labels/all.json").read_text())
    coco["categories"].append({"id": 9, "name": "_labelled_"})
    coco["annotations"].append({"image_id": 1, "category_id": 9, "bbox": [0, 0, 96, 144]})
    Path("labels/all.json").write_text(json.dumps(coco))
    Image.new("RGB", (192, 144)).save("labels/images/scene5_001.png")
    _, out, err = run(f"{COUNT} --checked labels/all.json")
    assert "10 checked at random" in out
    assert "only in part, such as scene5_000.png" in err
    assert "that are counted, such as scene5_001.png" in err


def test_a_mosaic_is_checked_by_tiles_and_each_object_counts_once(
    project, run, scenes, monkeypatch
):
    monkeypatch.setattr(collection, "LARGE_PIXELS", 10**5)
    (scene,) = scenes(1, seed=7, size=(1100, 700), objects=(60, 60))
    pixels = np.pad(scene.read().pixels, ((0, 0), (0, 900), (0, 0)))
    alpha = np.indices(pixels.shape[:2])[1] < 1100
    tifffile.imwrite(
        "map.tif", np.dstack([pixels, alpha * np.uint8(255)]), extrasamples=["unassalpha"]
    )
    line = "count cells.safetensors map.tif --scale 1"
    first = counted(run, f"{line} --check 99")
    assert (first["images"], first["tiles"], len(first["waiting"])) == (1, 6, 6)
    for path in first["waiting"]:
        check(path)
    # One in the margin, which is a neighbour's, and one in the tile.
    check("houghforest-check/map/500_0_1000_350.json", [[2, 2], [30, 30]], [[99, 2], [130, 30]])
    disc = counted(run, line)["classes"]["disc"]
    assert disc["low"] == disc["high"] == disc["found"] + 1
    assert disc["found"] == pytest.approx(30, abs=1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("new/a.mp4", "is a video"),
        ("new --check 5 --sample train.json", "is not a folder"),
        ("new --confidence dics=0.5", "'dics'"),
        ("new --checked other.csv", "labels cat, but the model knows disc, square"),
    ],
)
def test_a_mistake_is_named(project, run, line, cause):
    Path("other.csv").write_text("image,class,x0,y0,x1,y1\nnew/scene2_000.png,cat,1,1,9,9")
    status, out, err = run(f"count cells.safetensors {line}")
    assert (status, out) == (1, "") and cause in err


def test_a_training_image_counts_by_its_labels_only_if_they_cover_it(scenes, tmp_path):
    dataset = scenes(4, objects=(4, 4)).with_classes(("unused", "disc", "square"))
    first = dataset[0]
    first = replace(
        first, objects=first.objects[1:], crowd=first.crowd[1:], ignore=first.objects.xyxy[:1]
    )
    model = hf.Detector(effort="fast").fit(replace(dataset, samples=[first, *dataset[1:]]))
    for sample in dataset:
        Image.fromarray(sample.read().pixels).save(tmp_path / sample.name)
    result = hf.count(model, tmp_path)
    assert result.known == 3
    assert {name: x.total for name, x in result.classes.items()} == {
        "unused": 0,
        "disc": 8,
        "square": 8,
    }
