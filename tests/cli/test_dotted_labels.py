import json
from pathlib import Path

import numpy as np
import pytest

import houghforest as hf
from houghforest.networks.sam2 import Sam


def as_dots(name):
    rows = [
        f"{sample.name},{label},{x},{y}"
        for sample in hf.read_dataset(f"{name}.json")
        for label, (x, y) in zip(sample.objects.class_name, sample.objects.points, strict=True)
    ]
    Path(f"{name}.csv").write_text("\n".join(["image,class,x,y", *rows]))


def test_dots_train_score_and_count_without_a_second_network(project, run, monkeypatch):
    monkeypatch.delattr(Sam, "load")
    as_dots("train"), as_dots("test")
    assert "by a dot" in run("inspect train.csv -o sheet.jpg").out
    assert "dots got a size from their contrast" in run("train train.csv -o m.safetensors").out

    scores = json.loads(run("evaluate m.safetensors test.csv --json --report r.html").out)
    assert scores["dots"] == scores["objects"] and scores["f1"] > 0.9
    out = run("evaluate m.safetensors test.json --radius 0.01 --report r.html").out
    assert "F1" in out and "AP50" not in out and "within 0.01 pixels" in out
    assert "the training images" in run("evaluate m.safetensors train.csv").err

    assert run("predict m.safetensors images -o found.csv --points").status == 0
    assert all(sample.objects.is_dot.all() for sample in hf.read_dataset("found.csv"))

    counted = json.loads(run("count m.safetensors images --checked test.csv --json").out)
    discs = sum(
        x.objects.counts["disc"] for n in ("train", "test") for x in hf.read_dataset(f"{n}.csv")
    )
    assert (counted["checked"], counted["classes"]["disc"]["total"]) == (3, discs)
    run("count m.safetensors new --check 1")
    (path,) = Path("new/houghforest-check").glob("*.json")
    assert {shape["shape_type"] for shape in json.loads(path.read_text())["shapes"]} == {"point"}


def test_the_report_shows_a_missed_dot_in_a_box(project):
    as_dots("test")
    with Path("test.csv").open("a") as file:
        file.write("\nscene1_000.png,disc,0,0")
    result = hf.evaluate(hf.load("cells.safetensors"), hf.read_dataset("test.csv"))
    assert result.overall["recall"] < result.overall["f1"] < result.overall["precision"] == 1
    assert '"at":[0.0,0.0]' in hf.html_report(result)


@pytest.mark.parametrize("radius", ["0", "nan", "5 --masks"])
def test_a_radius_that_cannot_be_used_is_refused(project, run, radius):
    status, _, err = run(f"evaluate cells.safetensors test.json --radius {radius}")
    assert status and "radius" in err


def test_classic_features_learn_from_points_in_python(scenes, monkeypatch):
    monkeypatch.delattr(Sam, "load")
    train, (test,) = scenes(5, classes=("disc",)), scenes(1, seed=1, classes=("disc",))
    images, points = [x.read().pixels for x in train], [x.objects.points for x in train]
    model = hf.Detector("independent", "classic", effort="fast", jobs=1).fit(images, points=points)
    found = model.predict(test.read().pixels)
    distances = np.linalg.norm(found.points[:, None] - test.objects.points, axis=2)
    assert len(found) == len(test.objects) and distances.min(0).max() < 5
