"""Users' exports and images, through the commands."""

import json
import os
import subprocess
import sys

import numpy as np
import tifffile


def test_a_stack_trains_on_chosen_channels_and_splits_are_announced(project, run, scenes):
    rows = ["filename,class,xmin,ymin,xmax,ymax,split", "gone.tif,disc,1,1,9,9,train"]
    (project / "stacks").mkdir()
    for number, sample in enumerate(scenes(4, classes=("disc",))):
        planes = np.random.default_rng(number).integers(0, 4096, (5, 144, 192), np.uint16)
        planes[4] = sample.read().pixels[..., 0] * np.uint16(16)
        tifffile.imwrite(f"stacks/{number}.tif", planes, imagej=True, metadata={"axes": "ZYX"})
        split = "train" if number else "test"
        rows += [f"{number}.tif,disc,{a},{b},{c},{d},{split}" for a, b, c, d in sample.objects.xyxy]
    (project / "stacks/boxes.csv").write_text("\n".join(rows))

    refused = run("train stacks -o stack.safetensors")
    assert refused.status == 1
    assert "stack of 5 slices" in refused.err
    trained = run("train stacks -o stack.safetensors --channels 5")
    assert "missing image (1): gone.tif" in trained.err
    assert "3 images of the training split" in trained.err
    scored = run("evaluate stack.safetensors stacks --json")
    assert "1 image of the test split" in scored.err
    assert json.loads(scored.out)["ap50"] > 0.8


def test_predictions_read_back_as_labels_and_edits_to_them_are_kept(project, run):
    command = "predict cells.safetensors new -o found --format yolo"
    total = run(command).out.splitlines()[-1]
    counts = json.loads(run("inspect found --images new --json").out)["classes"]
    assert total.endswith(f"disc {counts['disc']}, square {counts['square']}")
    (edited := max((project / "found").iterdir())).write_text("")
    assert run(command).status == 1
    assert edited.read_text() == ""


def test_names_are_printed_where_the_output_cannot_encode_them(tmp_path):
    (tmp_path / "a.csv").write_text("a.jpg,1,1,5,5,猫", encoding="utf-8")
    command = [sys.executable, "-m", "houghforest", "inspect", tmp_path / "a.csv"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u732b" in subprocess.check_output(command, env=environment)
