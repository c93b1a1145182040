"""Models that the first release saved give what they gave then."""

import json
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import houghforest as hf
from houghforest.data import boxes
from houghforest.networks.dinov2 import ONNX_RECIPE, Backbone

FOLDER = Path(__file__).parent / "format2"
RESULTS = json.loads((FOLDER / "results.json").read_text())


@pytest.fixture(params=["opened", "saved again"])
def load(request, tmp_path):
    def opened(name):
        model = hf.load(FOLDER / f"{name}.safetensors")
        if request.param == "saved again":
            model.save(tmp_path / name)
            model = hf.load(tmp_path / name)
        described = json.loads(json.dumps(model.describe()))
        expected = {k: v for k, v in RESULTS[name]["described"].items() if k != "format"}
        assert {key: described[key] for key in expected} == expected
        return model

    return opened


@pytest.fixture(scope="module")
def same_rounding():
    """Whether the backbone rounds here as on the processor that gave the results."""
    tokens = (
        Backbone(recipe=ONNX_RECIPE)
        .load()
        .tokens(np.array(Image.open(FOLDER / "scene.png"))[:140, :140])
    )
    return zlib.crc32(tokens.tobytes()) == int((FOLDER / "tokens.crc").read_text())


@pytest.mark.parametrize("name", [name for name in RESULTS if name != "rfrf"])
def test_a_detector(name, load, same_rounding):
    expected, depth = RESULTS[name], FOLDER / "depth.png" if name == "depth" else None
    predict = partial(load(name).predict, FOLDER / "scene.png", depth=depth)
    if same_rounding:
        found = predict(masks=True)
        assert found.class_name == expected["class_name"]
        assert found.xyxy == pytest.approx(np.array(expected["xyxy"]), abs=0.05)
        assert found.confidence == pytest.approx(expected["confidence"], abs=0.001)
        assert [crop.area for crop in found.crops] == pytest.approx(expected["area"], rel=0.01)
    found = predict(confidence=0.1)
    alike = np.array(expected["class_name"])[:, None] == found.class_name
    alike &= np.abs(np.subtract.outer(expected["confidence"], found.confidence)) < 0.15
    overlap = boxes.iou(boxes.as_boxes(expected["xyxy"]), found.xyxy) * alike
    # A weak detection sits on a flat maximum, which other rounding moves.
    least = np.where(np.array(expected["confidence"]) > 0.5, 0.75, 0.3)
    assert (overlap.max(1) < least).sum() <= 1


def test_a_segmenter(load):
    painted = load("rfrf").predict(FOLDER / "scene.png")
    assert (painted == np.array(Image.open(FOLDER / "rfrf.png"))).mean() > 0.995


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("default-base", {"backbone": "base", "use_depth": False, "object_size": None}),
        ("full-classic", {"mirror": False, "window": 5, "object_size": None}),
        ("grouped-dinov2", {"window": 3, "object_size": pytest.approx((24, 48), rel=0.15)}),
        ("depth", {"use_depth": True}),
    ],
)
def test_the_settings_that_it_did_not_keep_are_inferred(name, expected, load):
    assert {key: getattr(load(name).settings, key) for key in expected} == expected
