import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from houghforest.data import Detections, Sample, boxes
from houghforest.metrics.matching import match
from houghforest.training.calibration import ENSEMBLE_RELIEF, Calibration
from houghforest.training.summary import _suspects
from houghforest.training.unlabelled import unlabelled_objects


def verdicts(scores, labelled):
    """Detections in a row, far apart, of which `labelled` have a label."""
    xyxy = boxes.as_boxes([[20 * i, 0, 20 * i + 10, 10] for i in range(len(scores))])
    found = Detections(xyxy, np.zeros(len(scores), int), scores, ("a",), (20 * len(scores), 10))
    labels = replace(found, confidence=np.ones(len(scores)))[labelled]
    return [match(found, Sample("row", None, labels, np.zeros(len(labels), bool)), overlaps=[0.5])]


def test_confidence_is_the_chance_of_being_right_and_the_threshold_counts_right():
    random = np.random.default_rng(0)
    scores = np.exp(random.normal(0, 1.5, 3000))
    chance = scores**2 / (scores**2 + 4)
    right = random.random(3000) < chance
    calibration = Calibration.learn(verdicts(scores, right), 1)
    confidence = calibration(scores, np.zeros(3000, int))
    assert np.abs(confidence - chance).max() < 0.06
    passing = confidence >= calibration.thresholds[0] / ENSEMBLE_RELIEF
    assert passing.sum() == pytest.approx(right.sum(), rel=0.01)


def test_calibration_survives_without_any_hit():
    calibration = Calibration.learn(verdicts(np.array([0.1, 0.2]), np.zeros(2, bool)), 1)
    assert np.diff(calibration(np.array([0.1, 0.2, 9]), np.zeros(3, int))).min() > 0


@pytest.mark.parametrize("seed", range(3))
def test_half_labelled_objects_are_noticed(seed):
    scores, real = np.linspace(1, 0.01, 1500), np.arange(1500) < 1000
    labelled = real & (np.random.default_rng(seed).random(1500) < 0.5)
    (found,) = unlabelled_objects(dict(enumerate(verdicts(scores, labelled)))).values()
    assert len(found) == pytest.approx(500, rel=0.2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("power", [0.1, 2, 4])
def test_a_weak_model_is_not_mistaken_for_missing_labels(seed, power):
    scores = np.linspace(1, 0.01, 1500)
    labelled = np.random.default_rng(seed).random(1500) < scores**power
    assert not unlabelled_objects(dict(enumerate(verdicts(scores, labelled))))


def test_dots_are_judged_by_distance_whatever_the_size_that_they_were_given():
    (own,) = verdicts(np.linspace(1, 0.8, 200), np.arange(200) % 2 == 0)
    # Each dot has a large box. One small detection is on it, and one just past its radius.
    labels = own.sample.objects.as_dots(17)
    found = replace(own.found, xyxy=own.found.xyxy - np.arange(200)[:, None] % 2 * [2, 0, 2, 0])
    matches = match(found, replace(own.sample, objects=labels))
    assert matches.hit.sum() == 100 and not unlabelled_objects({0: matches})
    assert not _suspects(matches, boxes.as_boxes())


def test_ten_thousand_objects_in_one_image_need_no_table_of_all_pairs():
    corners = 20.0 * np.indices((100, 100)).reshape(2, -1).T
    xyxy, count = np.hstack([corners, corners + 10]), len(corners)
    found = Detections(xyxy, np.zeros(count, int), np.full(count, 0.9), ("a",), (2000, 2000))
    tracemalloc.start()
    matches = match(found, Sample("grid", None, found[1:], np.zeros(count - 1, bool)))
    assert not unlabelled_objects({0: matches})
    assert [suspect.kind for suspect in _suspects(matches, boxes.as_boxes())] == ["missing label"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count**2 / 2
