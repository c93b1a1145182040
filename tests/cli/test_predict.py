import csv
import json
from pathlib import Path

import pytest
import tifffile
from PIL import Image

import houghforest as hf
from houghforest.cli import INTERRUPTED


def rows(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


def test_every_output_agrees_with_the_scenes(project, run, scenes):
    status, out, _ = run(
        "predict cells.safetensors new -o found.json --overlays pictures --counts counts.csv "
        "--measurements objects.csv --pixel-size 0.5mm"
    )
    truth = {sample.name: sample.objects.counts for sample in scenes(4, seed=2)}
    assert status == 0 and "Total in 4 images" in out
    assert {
        sample.name: sample.objects.counts for sample in hf.read_dataset("found.json", "new")
    } == truth
    assert {
        row.pop("image"): {k: int(n) for k, n in row.items() if k != "unfamiliar"}
        for row in rows("counts.csv")
    } == truth
    objects = rows("objects.csv")
    assert len(objects) == sum(sum(counts.values()) for counts in truth.values())
    assert all(10 < float(row["width"]) < 25 and row["unit"] == "mm" for row in objects)
    assert len(list(project.glob("pictures/*.jpg"))) == 4


def test_measurements_use_the_pixel_size_of_the_file(project, run, scenes):
    settings = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "mm"}}
    tifffile.imwrite("a.tif", scenes(1)[0].read().pixels, **settings)
    run("predict cells.safetensors a.tif --measurements a.csv")
    row = rows("a.csv")[0]
    assert float(row["width"]) == pytest.approx(float(row["width_px"]) / 4) and row["unit"] == "mm"


def test_masks_are_measured_in_their_image_and_numbered_on_its_overlay(project, run):
    line = "predict cells.safetensors new --masks --measurements a.csv --overlays"
    assert run(f"{line} plain").status == run(f"{line} numbered --numbers").status == 0
    for row in rows("a.csv"):
        red, blue = float(row["band1_mean"]), float(row["band3_mean"])
        assert (red, blue) == pytest.approx(
            (215, 60) if row["class"] == "disc" else (60, 220), abs=40
        )
        assert 24 < float(row["rect_length_px"]) < 46
    plain, numbered = (Path(name, "scene2_000.jpg") for name in ("plain", "numbered"))
    assert plain.read_bytes() != numbered.read_bytes()


def test_a_class_may_have_a_threshold_of_its_own(project, run, scenes):
    squares = sum(sample.objects.counts["square"] for sample in scenes(4, seed=2))
    for options in "disc=1", "square=0.3 --confidence 1":
        out = run(f"predict cells.safetensors new --confidence {options}").out
        assert out.endswith(f"Total in 4 images: square {squares}\n")
    for wrong in "disc=2", "disc", "nan":
        with pytest.raises(SystemExit, match="2"):
            run(f"predict cells.safetensors new --confidence {wrong}")


def test_a_bad_image_is_reported_and_the_rest_are_processed(project, run):
    (project / "new/scene2_001.png").write_bytes(b"not a picture")
    status, _, err = run("predict cells.safetensors new -o found.json --counts counts.csv")
    assert status == 1 and "scene2_001.png" in err and "1 input could not be searched" in err
    assert len(json.loads(Path("found.json").read_text())["images"]) == len(rows("counts.csv")) == 3


def test_results_are_never_searched_wherever_they_are(project, run, monkeypatch):
    monkeypatch.chdir("new")
    predict = "predict ../cells.safetensors"
    first = run(f"{predict} . -o . --format labels --overlays pictures")
    assert first.status == 0 and "Total in 4 images" in first.out
    assert run(f"{predict} . -o . --format labels --overlays pictures")[:2] == first[:2]
    for line in (
        "votes ../cells.safetensors scene2_000.png -o votes.png",
        "explain ../cells.safetensors scene2_000.png -o why.jpg",
        "inspect ../train.json -o sheet.jpg",
    ):
        assert run(line).status == 0
    Path("pictures").rename("day2")
    Path("scene2_000_masks.png").rename("renamed.png")
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "another computer"))
    for inputs in ".", " ".join(map(str, sorted(Path().iterdir()))):
        status, out, err = run(f"{predict} {inputs}")
        assert (status, out) == first[:2] and "and 6 more: left out as houghforest's own" in err


def test_images_in_the_output_folder_are_searched(project, run):
    Path("new/day2").mkdir()
    Path("new/scene2_000.png").rename("new/day2/a.png")
    for _ in range(2):
        status, out, _ = run("predict cells.safetensors new -o new/day2 --overlays new/day2")
        assert status == 0 and "day2/a.png" in out and "Total in 4 images" in out


def test_an_edited_result_is_replaced_only_on_request(project, run):
    line = "predict cells.safetensors new -o new --format labels"
    run(line)
    Image.new("L", (192, 144)).save(edited := Path("new/scene2_000_masks.png"))
    before = edited.read_bytes()
    status, _, err = run(line)
    assert status == 1 and "--overwrite" in err and edited.read_bytes() == before
    assert run(f"{line} --overwrite").status == 0 and edited.read_bytes() != before


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_a_broken_link_is_named_and_fails_the_command(project, run, command):
    Path("new/day2").symlink_to("/unmounted/day2")
    status, out, err = run(f"{command} cells.safetensors new")
    assert status == 1 and "scene2_003.png" in out and "day2: is a broken link" in err


def test_a_mistyped_image_does_not_empty_the_earlier_results(project, run):
    run("predict cells.safetensors new/scene2_000.png -o found.json")
    before = Path("found.json").read_bytes()
    status, _, err = run("predict cells.safetensors new/scene2_00.png -o found.json")
    assert status == 1 and "nothing was written" in err
    assert Path("found.json").read_bytes() == before


def test_missing_weights_give_one_message_and_not_one_for_each_image(project, run, monkeypatch):
    monkeypatch.setenv("HOUGHFOREST_CACHE", str(project / "cache"))
    for line in (
        "predict cells.safetensors new",
        "suggest cells.safetensors new",
        "evaluate cells.safetensors test.json",
    ):
        status, _, err = run(f"{line} --weights absent")
        assert status == 1 and err.count("absent") == 1, line


def test_an_overlay_never_replaces_its_image(project, run):
    Image.open("new/scene2_000.png").save("a.jpg")
    status, _, err = run("predict cells.safetensors a.jpg --overlays . --overwrite")
    assert status == 1 and "is an input" in err


def test_ctrl_c_leaves_no_file(project, run, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    before = set(project.iterdir())
    monkeypatch.setattr("houghforest.cli.console.say", interrupt)
    assert run("predict cells.safetensors new -o a.json --counts a.csv").status == INTERRUPTED
    assert set(project.iterdir()) == before


def test_an_unfamiliar_image_is_marked_in_every_output(project, run):
    Image.new("RGB", (192, 144), "white").save("new/white.png")
    result = run("predict cells.safetensors new -o found.json --counts counts.csv")
    assert "white.png: nothing (unfamiliar)" in result.out and "1 image is unlike" in result.err
    marks = [image["unfamiliar"] for image in json.loads(Path("found.json").read_text())["images"]]
    assert marks == [False] * 4 + [True]
    assert Path("counts.csv").read_text("utf-8-sig").splitlines()[-1] == "white.png,0,0,1"
    assert result.err.count("far off: white.png\n") == 1


def test_the_measurements_say_which_objects_lie_in_an_unfamiliar_image(project, run, scenes):
    Image.fromarray(scenes(1, seed=1)[0].read().pixels // 3).save("new/dark.png")
    run("predict cells.safetensors new --measurements a.csv --confidence 0.05")
    with Path("a.csv").open(encoding="utf-8-sig") as file:
        marks = {(row["image"] == "dark.png", row["unfamiliar"]) for row in csv.DictReader(file)}
    assert marks == {(True, "1"), (False, "0")}
