from dataclasses import replace

import numpy as np
import pytest

import houghforest as hf
from houghforest.data import boxes
from houghforest.networks.dinov2 import Backbone
from houghforest.networks.weights import BASE, FILE, RELEASES
from houghforest.pipeline.efforts import EFFORTS
from houghforest.pipeline.fit import extract_features
from houghforest.pipeline.methods import method_for, suited
from houghforest.runtime import Runtime
from houghforest.settings import Settings


def with_classes(dataset, count):
    """Of six declared classes, `count` have objects."""
    names, samples = tuple("abcdef"), []
    for number, sample in enumerate(dataset):
        class_id = np.full(len(sample.objects), number % count)
        objects = replace(sample.objects, class_id=class_id, classes=names)
        samples.append(replace(sample, objects=objects))
    return replace(dataset, samples=samples, classes=names)


@pytest.mark.parametrize(
    ("classes", "settings", "expected"),
    [
        (4, {}, "small"),
        (4, {"backbone": "small"}, "small"),
        (4, {"effort": "fast"}, "small"),
        (4, {"method": "combined"}, "small"),
        (1, {"backbone": "base"}, "base"),
        (1, {"effort": "best"}, "base"),
    ],
)
def test_the_choice(classes, settings, expected, scenes):
    chosen = suited(Settings(**settings), with_classes(scenes(4), classes))
    assert method_for(chosen).networks[0].release == RELEASES[expected]


@pytest.mark.parametrize(("confusing", "size"), [(False, "small"), (True, "base")])
def test_the_base_backbone_takes_over_where_the_small_one_confuses_classes(
    confusing, size, scenes, monkeypatch
):
    cheap = EFFORTS["fast"]._replace(backbone=Backbone(taps=(2,)))
    monkeypatch.setitem(EFFORTS, "balanced", cheap)
    dataset = with_classes(scenes(9), 2) if confusing else scenes(9)
    _, features, _ = extract_features(dataset, Settings(), Runtime(), np.random.default_rng(0))
    assert features.backbone.release == RELEASES[size]


@pytest.mark.parametrize(("classes", "size"), [(4, "small"), (1, "base")])
def test_the_users_own_weights_decide(classes, size, scenes, tmp_path):
    with (tmp_path / FILE).open("wb") as file:
        file.truncate(RELEASES[size].megabytes * 10**6)
    assert suited(Settings(), with_classes(scenes(4), classes), tmp_path).backbone == size


@pytest.mark.parametrize("settings", [{"backbone": "huge"}, {"backbone": "base", "method": "hfrf"}])
def test_a_senseless_choice_is_refused(settings):
    with pytest.raises(hf.InputError, match="backbone"):
        hf.Detector(**settings)


def test_the_base_backbone_trains_saves_and_finds(scenes, tmp_path):
    hf.Detector(effort="fast", backbone="base").fit(scenes(6)).save(tmp_path / "model")
    model, (sample,) = hf.load(tmp_path / "model"), scenes(1, 1)
    found = model.predict(sample.read())
    assert model.describe()["backbone"] == BASE.repository
    assert found.counts == sample.objects.counts
    assert boxes.iou(sample.objects.xyxy, found.xyxy).max(1).min() > 0.7
