from dataclasses import replace

import numpy as np
import pytest

import houghforest as hf
from houghforest.data import boxes
from houghforest.pipeline.methods import method_for
from houghforest.settings import Settings
from houghforest.tiling.rescan import Rescan
from houghforest.tiling.scale import Scale
from houghforest.tiling.tiles import Tile

SCALE = Scale(14, 10.0, (500.0,) * 3, False, (1.0, 3.0), 40, 6)
TILE = Tile((0, 0, 400, 400), (40, 40))
EAGER = Rescan(least_doubt=-np.inf)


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
def test_every_point_has_exactly_one_finer_tile(seed):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(20, 1500, 2).tolist())
    first = [tile for tile in SCALE.tiles(size) if tile.level == 0]
    tiles = [part for tile in first for part in EAGER.tiles(tile, squares(9, []), SCALE)]
    points = random.uniform(0, size, (2000, 2))
    assert (sum(tile.owns(points) for tile in tiles) == 1).all()
    for tile in tiles:
        own = points[tile.owns(points)]
        assert (own >= tile.window[:2]).all() and (own <= tile.window[2:]).all()
        assert tile.step == pytest.approx(SCALE.step / EAGER.zoom, rel=0.2)


@pytest.mark.parametrize(
    ("found", "tile", "expected"),
    [
        (squares(20, [0.4] * 5), TILE, True),
        (squares(20, [0.95] * 50), TILE, False),
        (squares(60, [0.4] * 5), TILE, False),
        (squares(20, [0.01] * 10), TILE, False),
        (squares(20, [0.4] * 5), TILE._replace(level=1), False),
        (squares(6, [0.4] * 5), TILE._replace(window=(0, 0, 120, 120)), False),
    ],
    ids=["small and unsure", "sure", "large", "empty", "coarse level", "enlarged already"],
)
def test_which_tiles_are_doubtful(found, tile, expected):
    assert bool(Rescan().tiles(tile, found, SCALE)) == expected


def test_only_classes_of_many_sizes_are_rescanned(varied, training):
    labels = [sample.objects for sample in training]
    alike = [replace(x, xyxy=boxes.from_centres(x.xyxy[:, :2], np.full(2, 30))) for x in labels]
    assert varied.model.rescan == Rescan.learn(labels, SCALE) == Rescan()
    assert not Rescan.learn(alike, SCALE)
    assert not Rescan.learn(labels, replace(SCALE, follows_image=True))


@pytest.mark.parametrize("settings", [{"effort": "fast"}, {"object_size": (16, 70)}])
def test_a_fast_model_and_a_pyramid_are_not(settings):
    assert not method_for(Settings(**settings)).rescan


def test_a_rescan_finds_each_object_once_whatever_its_size(varied, scenes):
    varied = hf.Detector.of(replace(varied.model, rescan=EAGER))
    (sample,) = scenes(1, 9, size=(420, 200), classes=("disc",), objects=(12, 12), side=(12, 60))
    found, truth = varied.predict(sample.read(), masks=True, scale=1), sample.objects
    overlap = boxes.iou(truth.xyxy, found.xyxy)
    assert len(found) == len(truth) and overlap.max(1).min() > 0.6
    masks = found.mask[overlap.argmax(1)]
    assert ((masks & truth.mask).sum((1, 2)) / (masks | truth.mask).sum((1, 2))).min() > 0.7
    assert varied.explain(sample.read(), found[0]).sources
