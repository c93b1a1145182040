"""Floors under the default detector, on real images with touching objects."""

import pytest

import houghforest as hf


@pytest.mark.parametrize(
    ("name", "floors"),
    [
        ("pennfudan", {"ap50": 0.72, "ap": 0.42, "mask_ap": 0.36}),
        ("bccd", {"ap50": 0.78, "ap": 0.47}),
    ],
)
def test_ten_images_are_enough(shared, name, floors):
    train, test = (hf.read_dataset(shared / "data" / name / f"{x}.json") for x in ("train", "test"))
    scores = hf.evaluate(
        hf.Detector().fit(train[:10]), test[:20], masks="mask_ap" in floors
    ).overall
    assert {key: scores[key] for key in floors if scores[key] < floors[key]} == {}
