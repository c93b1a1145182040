import csv
import json
from pathlib import Path

import numpy as np
from PIL import Image

from houghforest.batch.stream import Finding
from houghforest.batch.tracking import Tally, tracked
from houghforest.cli import main
from houghforest.data import Detections, boxes
from houghforest.io.inputs import ImageFile
from houghforest.io.video import writing_video


def frames(places, video="a.mp4"):
    """Ten a second, from each one's list of `x, y, class`. Objects are 20 pixels wide."""
    for number, own in enumerate(places):
        rows = np.reshape(own, (-1, 3))
        xyxy = boxes.from_centres(rows[:, :2].astype(float), 20)
        found = Detections(xyxy, rows[:, 2].astype(int), np.ones(len(rows)), ("a", "b"), (500, 99))
        yield Finding(
            ImageFile(Path(video), video, video, (number, number / 10)), found, None, None
        )


def totals(results):
    tally = Tally()
    for one in tracked(results):
        tally.add(one)
    return tally.totals


def test_objects_that_cross_keep_their_tracks():
    places = [[(15 * t, 50, 0), (142 - 15 * t, 52, 0)] for t in range(10)]
    assert {tuple(one.tracks) for one in tracked(frames(places))} == {(1, 2)}


def test_a_gap_a_change_of_class_and_a_flicker_add_nothing():
    places = [[] if 4 <= t < 10 else [(10 * t, 50, t == 2)] for t in range(14)]
    places[1].append((400, 20, 1))
    assert totals(frames(places)) == {"a": 1, "b": 0}


def test_what_comes_long_after_or_in_another_video_is_another_object():
    stay = [[(50, 50, 1)]] * 3
    assert totals([*frames(stay + [[]] * 15 + stay), *frames(stay, "b.mp4")]) == {"a": 0, "b": 3}


def test_predict_counts_what_stays_once(folder, scenes, capsys):
    sample = scenes(1, seed=4)[0]
    with writing_video(Path("still.mp4"), 10) as add:
        for shift in range(4):
            add(np.roll(sample.read().pixels, shift, 1))
    line = ["predict", "model.safetensors", "still.mp4", "--track"]
    assert main(line) == 0
    listed = ", ".join(f"{name} {count}" for name, count in sample.objects.counts.items())
    assert capsys.readouterr().out.endswith(f"Total in 4 frames: {listed}\n")
    assert main([*line, "--json"]) == 0
    for printed in capsys.readouterr().out.splitlines():
        tracks = sorted(each["track"] for each in json.loads(printed)["objects"])
        assert tracks == list(range(1, len(sample.objects) + 1))

    Image.fromarray(sample.read().pixels).save("still.png")
    line.insert(3, "still.png")
    assert main([*line, "-o", "found.json", "--measurements", "sizes.csv"]) == 0
    assert main([*line, "-o", "found.csv"]) == 0
    objects = json.loads(Path("found.json").read_text())["annotations"]
    numbers = [str(each.get("track_id", "")) for each in objects]
    assert sorted(numbers) == sorted([*map(str, tracks * 4), *[""] * len(tracks)])
    for name in "found.csv", "sizes.csv":
        rows = csv.DictReader(Path(name).read_text("utf-8-sig").splitlines())
        assert [row["track"] for row in rows] == numbers
