import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import houghforest as hf
from houghforest.data import Crop


class Scripted(hf.Detector):
    """A model that knows the labels, and doubts the last object of each image."""

    jobs, training_images, classes, thresholds, model = 1, (), (), None, None

    def __init__(self, dataset):
        self.classes, self.labels = dataset.classes, {s.name: s.objects for s in dataset}
        self.thresholds = dict.fromkeys(self.classes, 0.5)
        self.model = SimpleNamespace(thresholds=[0.5] * len(self.classes))
        self.model.record = SimpleNamespace(taught_images=())
        self.check = self.prepare = self.on_threads = lambda *_: self
        self.trained_on = lambda *_: False

    def predict(self, image, *, confidence, masks, scale):
        if image.name not in self.labels:
            raise hf.InputError(f"{image.name} has too few bands")
        truth = self.labels[image.name]
        doubted = replace(truth, confidence=np.append(np.full(len(truth) - 1, 0.9), 0.2))
        return doubted[doubted.confidence >= confidence]


@pytest.fixture
def dataset(scenes):
    return scenes(4, objects=(4, 4))


def test_ap_sees_every_detection_and_counts_see_the_threshold(dataset):
    result = hf.evaluate(Scripted(dataset), dataset, masks=True)
    figures = json.loads(json.dumps(result.to_dict()))
    assert [figures[key] for key in ("ap50", "ap", "mask_ap50", "mask_ap", "voc_ap")] == [1] * 5
    assert (figures["count_error"], figures["count_bias"], figures["recall"]) == (0.25, -0.25, 0.75)
    assert figures["calibration_error"] == pytest.approx(0.75 * 0.1 + 0.25 * 0.8)
    assert figures["per_class"]["disc"]["objects"] == 8
    assert "<td>all</td><td>16</td><td>12</td>" in result._repr_html_()


def test_the_area_error_is_that_of_the_objects_that_are_counted(dataset):
    model = Scripted(dataset)
    for name, truth in model.labels.items():
        boxes = [Crop(crop.x, crop.y, np.ones_like(crop.pixels)) for crop in truth.crops]
        model.labels[name] = replace(truth, outlines=boxes)
    result = hf.evaluate(model, dataset, masks=True)
    disc, square = result.per_class.values()
    assert disc["area_error"] == disc["area_bias"] == pytest.approx(4 / np.pi - 1, abs=0.01)
    assert square["area_error"] == 0 and "area error" in result.table()[0]
    assert "area_error" not in replace(result, thresholds={"disc": 1, "square": 1}).overall


def test_thresholds_that_were_set_count_and_are_recorded(dataset):
    model, seen = Scripted(dataset), []
    for name in "disc", "square":
        model.thresholds[name] = 0.1
        result = hf.evaluate(model, dataset)
        seen.append((result.confidence, result.counts.recall))
    assert seen == [({"disc": 0.1}, 14 / 16), (0.1, 1)]


def test_only_the_test_split_is_scored(dataset):
    splits = [replace(s, split="test" if i else "train") for i, s in enumerate(dataset)]
    assert len(hf.evaluate(Scripted(dataset), replace(dataset, samples=splits)).matches) == 3


def test_an_unreadable_image_is_reported_and_the_rest_are_scored(dataset):
    def broken():
        raise hf.InputError("a.png is cut short")

    damaged = replace(dataset, samples=[dataset[0], replace(dataset[1], read=broken), dataset[2]])
    with pytest.warns(hf.InputWarning, match="cut short"):
        result = hf.evaluate(Scripted(dataset), damaged)
    assert (result.ap, len(result.matches), result.problems[0].file) == (1, 2, dataset[1].name)


def test_an_image_that_the_model_refuses_is_reported_likewise(dataset):
    with pytest.warns(hf.InputWarning, match="too few bands"):
        result = hf.evaluate(Scripted(dataset[:3]), dataset)
    assert (result.ap, len(result.matches), result.problems[0].file) == (1, 3, dataset[3].name)


def test_a_class_that_the_model_lacks_scores_zero_with_a_warning(dataset, scenes):
    with pytest.warns(hf.InputWarning, match="wedge"):
        result = hf.evaluate(
            Scripted(dataset), scenes(4, objects=(4, 4), classes=("disc", "wedge"))
        )
    assert {name: s["ap"] for name, s in result.per_class.items()} == {"disc": 1, "wedge": 0}


def test_labels_that_cannot_be_scored_are_refused(dataset, scenes):
    model = Scripted(dataset)
    with pytest.raises(hf.InputError, match="labels wedge, but the model knows disc, square"):
        hf.evaluate(model, scenes(1, classes=("wedge",)))
    with pytest.raises(hf.InputError, match="no labelled objects"):
        hf.evaluate(model, scenes(1, objects=(0, 0)))
    plain = [replace(s, objects=replace(s.objects, outlines=None)) for s in dataset]
    with pytest.raises(hf.InputError, match="no outlines"):
        hf.evaluate(model, replace(dataset, samples=plain), masks=True)
