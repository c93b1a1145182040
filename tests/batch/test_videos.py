import csv
import json
from pathlib import Path

import numpy as np
import pytest

import houghforest as hf
from houghforest.cli import main
from houghforest.io.video import Video, writing_video


def test_each_frame_has_its_result_its_time_and_its_place_in_the_annotated_video(folder, scenes):
    line = "predict model.safetensors clip.mp4 -o a.json --counts a.csv --overlays out --every 2"
    assert main(line.split()) == 0
    rows = list(csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["image"], row["frame"], row["seconds"]) for row in rows] == [
        ("clip.mp4#0", "0", "0"),
        ("clip.mp4#2", "2", "0.2"),
        ("clip.mp4#4", "4", "0.4"),
    ]
    for row, sample in zip(rows, scenes(6, seed=4)[::2], strict=True):
        assert {name: int(row[name]) for name in ("disc", "square")} == sample.objects.counts
    images = json.loads(Path("a.json").read_text())["images"]
    assert [image["frame"] for image in images] == [0, 2, 4]
    assert [image["scale"] for image in images] == pytest.approx([2] * 3, rel=0.07)
    annotated = Video(Path("out/clip.mp4"))
    assert (annotated.rate, len(list(annotated.stills()))) == (5, 3)


def test_an_annotated_video_is_not_searched_after_it_was_moved(folder, model):
    assert main(["predict", "model.safetensors", "clip.mp4", "--overlays", "out"]) == 0
    Path("out/clip.mp4").rename("shown.mp4")
    with pytest.warns(hf.InputWarning, match="shown.mp4: left out as houghforest's own"):
        assert len(list(hf.predict_files(model, "*.mp4"))) == 6


def test_frames_come_back_in_their_colours(tmp_path):
    colours = np.array([(200, 30, 30), (30, 30, 200)], np.uint8)
    with writing_video(path := tmp_path / "ä b.mp4", 25) as add:
        for colour in colours:
            add(np.full((33, 47, 3), colour))
    means = [still.pixels.mean((0, 1)) for still in Video(path).stills()]
    np.testing.assert_allclose(means, colours, atol=6)


def test_a_folder_streams_its_images_and_videos_past_bad_files(folder, model):
    Path("clip.mp4").rename("images/a.mp4")
    Path("images/b.avi").write_bytes(b"not a video")
    with pytest.warns(hf.InputWarning, match=r"b\.avi: is damaged"):
        names = [finding.image.name for finding in hf.predict_files(model, "images", every=5)]
    assert names[:3] == ["a.mp4#0", "a.mp4#5", "scene3_000.png"] and len(names) == 14


def test_a_video_that_was_cut_short_gives_its_frames_and_a_warning(tmp_path):
    with writing_video(path := tmp_path / "a.avi", 25) as add:
        for pixels in np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8):
            add(pixels)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.warns(hf.InputWarning, match="of the 20 frames"):
        assert 0 < len(list(Video(path).stills())) < 20


def test_a_format_with_a_file_for_each_image_refuses_videos(folder, capsys):
    assert main(["predict", "model.safetensors", "clip.mp4", "-o", "out", "--format", "yolo"]) == 1
    assert "coco or csv" in capsys.readouterr().err and not Path("out").exists()


def test_a_bad_scale_is_refused_once_and_a_stated_one_is_recorded(folder, capsys):
    line = ["predict", "model.safetensors", "images", "clip.mp4", "--every", "9", "-o", "a.csv"]
    assert main([*line, "--scale", "0"]) == 1 and capsys.readouterr().err.count("the scale is") == 1
    assert main([*line, "--scale", "image"]) == 0
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert float(rows[-1]["scale"]) == pytest.approx(2 * float(rows[0]["scale"]), rel=1e-3)
