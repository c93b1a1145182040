import json
from pathlib import Path

from PIL import Image


def test_evaluate_prints_one_json_object_and_writes_the_report(project, run):
    status, out, _ = run("evaluate cells.safetensors test.json --json --report report.html")
    scores = json.loads(out)
    assert status == 0 and scores["ap50"] > 0.9 and set(scores["per_class"]) == {"disc", "square"}
    assert "cells.safetensors on test.json" in Path("report.html").read_text()


def test_evaluate_warns_of_images_that_were_trained_on(project, run):
    assert "These are the training images" in run("evaluate cells.safetensors train.json").err
    assert "Warning" not in run("evaluate cells.safetensors test.json").err


def test_evaluate_takes_thresholds_and_its_report_repeats_them_and_the_warnings(project, run):
    Path("images/scene1_000.png").unlink()
    line = "evaluate cells.safetensors test.json --json --report r.html --confidence disc=1"
    _, out, err = run(line)
    disc, square = json.loads(out)["per_class"].values()
    assert disc["count_error"] == 1 and square["count_error"] == 0
    data = json.loads(
        Path("r.html").read_text("utf-8").split('id="data">')[1].split("</script>")[0]
    )
    assert data["option"] == "--confidence disc=1.0"
    warnings = [line for line in err.splitlines() if line.startswith("Warning: ")]
    assert warnings and warnings == [f"Warning: {text}" for text in data["warnings"]]


def test_evaluate_reports_a_missing_image_and_scores_the_rest(project, run):
    Path("images/scene1_000.png").unlink()
    status, out, err = run("evaluate cells.safetensors test.json --json")
    assert (status, json.loads(out)["images"]) == (1, 2) and "scene1_000.png" in err


def test_explain_traces_a_detection_to_training_objects_of_its_class(project, run, scenes):
    objects = scenes(1, seed=2)[0].objects
    x, y = objects.xyxy[0].reshape(2, 2).mean(0)
    line = f"explain cells.safetensors new/scene2_000.png --at {x} {y}"
    status, out, _ = run(f"{line} -o why.png --data train.json")
    assert status == 0 and out.startswith("disc at") and out.splitlines()[3].split()[1] == "disc"
    run(f"{line} -o votes.png")
    assert Image.open("why.png").width > 2 * Image.open("votes.png").width


def test_suggestions_count_only_once_they_are_checked(project, run):
    mine = project / "new/scene2_000.json"
    mine.write_text(labels := json.dumps({"shapes": [], "imagePath": "scene2_000.png"}))
    assert run("suggest cells.safetensors new -n 2").status == 0
    first, _ = sorted(set(project.glob("new/*.json")) - {mine})
    assert mine.read_text() == labels

    suggestion = json.loads(first.read_text())
    first.write_text(json.dumps({**suggestion, "flags": {"accepted": True}}))
    status, _, err = run("train train.json new -o again.safetensors")
    assert status == 0 and suggestion["shapes"]
    assert "unchecked suggestion (1)" in err and "Training on 10 images" in err


def test_training_images_are_not_suggested(project, run):
    run("suggest cells.safetensors images -n 99")
    assert {path.stem[:6] for path in project.glob("images/*.json")} == {"scene1"}
    assert "0 of 11 images are left" in run("suggest cells.safetensors images").err


def test_inspect_points_at_a_label_that_was_left_out(project, run):
    coco = json.loads(Path("train.json").read_text())
    coco["annotations"].pop(0)
    Path("train.json").write_text(json.dumps(coco))
    run("train train.json -o model")
    suspects = json.loads(run("inspect model --json").out)["suspects"]
    assert [(s["image"], s["kind"]) for s in suspects[:1]] == [("scene0_000.png", "missing label")]
    assert "missing label" in run("inspect model --sheet doubts.png --data train.json").out
    assert Path("doubts.png").exists()


def test_objects_outside_the_labelled_area_are_not_learned_as_background(project, run):
    coco = json.loads(Path("train.json").read_text())
    coco["categories"].append({"id": 9, "name": "_labelled_"})
    areas = [
        {"image_id": i["id"], "category_id": 9, "bbox": [0, 0, 96, 144]} for i in coco["images"]
    ]
    left = [each for each in coco["annotations"] if each["bbox"][0] < 96]
    Path("train.json").write_text(json.dumps({**coco, "annotations": left + areas}))
    run("train train.json -o half.safetensors")
    scores = json.loads(run("evaluate half.safetensors test.json --json").out)
    assert len(left) < 0.7 * len(coco["annotations"]) and set(scores["thresholds"]) == {
        "disc",
        "square",
    }
    assert scores["count_error"] < 0.1
