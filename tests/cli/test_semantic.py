import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from houghforest.cli import main


@pytest.fixture(scope="module")
def labelled_folder(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("semantic")
    (folder / "images").mkdir()
    (folder / "labels").mkdir()
    (folder / "classes.txt").write_text("ground\ndisc\nsquare\n")
    for number, sample in enumerate(scenes(7)):
        classes = np.tensordot(sample.objects.class_id + 1, sample.objects.mask, 1)
        classes[:10] = 255
        Image.fromarray(sample.read().pixels).save(folder / "images" / f"{number}.png")
        Image.fromarray(np.uint8(classes)).save(folder / "labels" / f"{number}.png")
    (folder / "train.txt").write_text("\n".join("01234"))
    (folder / "test.txt").write_text("5\n6\n")
    line = ["train", str(folder / "train.txt"), "-o", str(folder / "m.safetensors")]
    assert main([*line, "--features", "classic"]) == 0
    return folder


@pytest.fixture(autouse=True)
def _in_the_folder(labelled_folder, monkeypatch):
    monkeypatch.chdir(labelled_folder)


def test_label_images_train_a_model_that_is_scored_by_pixel(run):
    scores = json.loads(run("evaluate m.safetensors test.txt --json").out)
    assert min(scores[key] for key in ("pixel_accuracy", "class_accuracy", "mean_iou")) > 0.85
    assert "all pixels" in run("evaluate m.safetensors test.txt").out
    assert "method rfrf on classic features, from 5 images" in run("inspect m.safetensors").out


def test_predict_writes_an_indexed_png_and_an_overlay(run):
    result = run("predict m.safetensors images/5.png -o maps")
    assert result.status == 0
    assert result.out.startswith("5.png: ground ")
    with Image.open("maps/5.png") as found, Image.open("labels/5.png") as truth:
        assert found.mode == "P"
        assert (np.array(found) == np.array(truth))[10:].mean() > 0.95
    assert Path("maps/overlays/5.jpg").exists()


def test_label_images_are_not_overwritten_by_maps(run):
    before = Path("labels/5.png").read_bytes()
    assert run("predict m.safetensors images/5.png -o labels").status == 1
    assert Path("labels/5.png").read_bytes() == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict m.safetensors images -o found.json", "name a folder"),
        ("predict m.safetensors images --counts counts.csv", "finds no objects"),
        ("predict m.safetensors images --confidence 0.5", "no confidence"),
        ("evaluate m.safetensors test.txt --report r.html", "is for objects"),
        ("evaluate m.safetensors test.txt --scale 2", "takes no scale"),
        ("explain m.safetensors images/5.png -o why.png", "needs a model of objects"),
        ("train train.txt -o other.safetensors --method hfrf", "no boxes"),
    ],
)
def test_what_needs_objects_is_refused(run, line, cause):
    result = run(line)
    assert result.status == 1
    assert cause in " ".join(result.err.split())
