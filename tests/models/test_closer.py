from dataclasses import replace

import numpy as np
import pytest

import houghforest as hf
from houghforest.data import boxes
from houghforest.features.scale import Scale
from houghforest.features.views import Frame
from houghforest.models import closer

SCALE = Scale(10.0, (500.0,) * 3, False, (1.0, 3.0), 40, 6)
FRAME = Frame((0, 0, 400, 400), (40, 40), (-np.inf, -np.inf, np.inf, np.inf))


@pytest.fixture(scope="module")
def training(scenes):
    sides = (16, 22), (24, 36), (50, 70)
    parts = [scenes(2, i, classes=("disc",), side=side) for i, side in enumerate(sides)]
    return replace(parts[0], samples=[x for part in parts for x in part])


@pytest.fixture(scope="module")
def varied(training):
    return hf.Detector().fit(training)


def squares(side, confidences):
    xyxy = np.tile([0.0, 0, side, side], (len(confidences), 1))
    return hf.Detections(xyxy, np.zeros(len(xyxy), int), np.array(confidences), ("a",), (400, 400))


@pytest.mark.parametrize("seed", range(5))
def test_every_point_has_exactly_one_closer_frame(seed):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(20, 1500, 2).tolist())
    first = [frame for frame in SCALE.frames(size, SCALE.step) if frame.level == 0]
    frames = [part for frame in first for part in closer.closer_frames(frame, SCALE)]
    points = random.uniform(0, size, (2000, 2))
    assert (sum(frame.owns(points) for frame in frames) == 1).all()
    for frame in frames:
        own = points[frame.owns(points)]
        assert (own >= frame.window[:2]).all() and (own <= frame.window[2:]).all()
        assert frame.step == pytest.approx(SCALE.step / closer.ZOOM, rel=0.2)


@pytest.mark.parametrize(
    ("found", "frame", "expected"),
    [
        (squares(20, [0.4] * 5), FRAME, True),
        (squares(20, [0.95] * 50), FRAME, False),
        (squares(60, [0.4] * 5), FRAME, False),
        (squares(20, [0.01] * 10), FRAME, False),
        (squares(20, [0.4] * 5), FRAME._replace(level=1), False),
        (squares(6, [0.4] * 5), FRAME._replace(window=(0, 0, 120, 120)), False),
    ],
    ids=["small and unsure", "sure", "large", "empty", "coarse level", "enlarged already"],
)
def test_which_frames_are_doubtful(found, frame, expected):
    assert closer.is_doubtful(found, frame, 14) == expected


def test_only_classes_of_many_sizes_get_a_closer_look(varied):
    model, objects = varied.trained, varied.trained.objects
    assert closer.can_look_closer(model)
    alike = boxes.from_centres(boxes.centres(objects.xyxy), np.full(2, 30)).astype(np.float32)
    for change in (
        {"objects": replace(objects, xyxy=alike)},
        {"scale": replace(model.scale, follows_image=True)},
        {"settings": model.settings._replace(effort="fast")},
    ):
        assert not closer.can_look_closer(replace(model, **change))


def test_a_pyramid_gets_none(varied, training):
    model = hf.Detector(effort="fast", object_size=(16, 70)).fit(training).trained
    assert not closer.can_look_closer(replace(model, settings=varied.settings))


def test_a_closer_look_finds_each_object_once_whatever_its_size(varied, scenes, monkeypatch):
    monkeypatch.setattr(closer, "is_doubtful", lambda *_: True)
    (sample,) = scenes(1, 9, size=(420, 200), classes=("disc",), objects=(12, 12), side=(12, 60))
    found, truth = varied.predict(sample.read(), masks=True, scale=1), sample.objects
    overlap = boxes.iou(truth.xyxy, found.xyxy)
    assert len(found) == len(truth) and overlap.max(1).min() > 0.6
    masks = found.mask[overlap.argmax(1)]
    assert ((masks & truth.mask).sum((1, 2)) / (masks | truth.mask).sum((1, 2))).min() > 0.7
    assert varied.explain(sample.read(), found[0]).sources
