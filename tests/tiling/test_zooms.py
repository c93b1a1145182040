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
from houghforest.tiling.zooms import COARSER, FINER, Zooms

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
    tiles = [part for tile in first for part in EAGER.again(tile, squares(9, []), SCALE)[1:]]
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
    assert bool(Rescan().again(tile, found, SCALE)[1:]) == expected


def test_the_zooms_suit_the_objects_and_the_budget(training):
    labels = [sample.objects for sample in training]
    alike = [replace(x, xyxy=boxes.from_centres(x.xyxy[:, :2], np.full(2, 30))) for x in labels]
    assert Zooms.learn(labels, SCALE, 1400 * 14**2).zooms == (FINER, COARSER)
    assert Zooms.learn(labels, SCALE, 700 * 14**2).zooms == (COARSER,)
    assert Zooms.learn(alike, SCALE, 1400 * 14**2) is None


@pytest.mark.parametrize("settings", [{"effort": "fast"}, {"object_size": (16, 70)}])
def test_a_fast_model_and_a_pyramid_have_none(settings):
    assert not method_for(Settings(**settings)).zoom_pixels


def test_a_finer_zoom_sees_only_the_likely_objects():
    again = Zooms((2, 0.5)).again
    _, finer, coarser = again(TILE, squares(20, [0.5]), SCALE)
    assert (finer.window, finer.size) == ((0, 0, 80, 80), (16, 16))
    assert (coarser.window, coarser.size) == (TILE.window, (20, 20))
    assert [tile.zoom for tile in again(TILE, squares(20, [0.01]), SCALE)] == [1, 0.5]


def test_confidence_is_the_mean_over_the_zooms_that_saw_the_place():
    def found(*rows):
        return replace(squares(1, [x[4] for x in rows]), xyxy=boxes.as_boxes([x[:4] for x in rows]))

    first = found([0, 0, 20, 20, 0.9], [50, 50, 70, 70, 0.8], [200, 200, 220, 220, 0.7])
    finer = Tile((0, 0, 100, 100), (20, 20), zoom=2)
    fused = Zooms((2,), blurred=0).fuse({1: first, 2: found([0, 0, 24, 20, 0.3])}, [TILE, finer])
    assert fused.confidence == pytest.approx([0.6, 0.4, 0.7])
    assert fused.xyxy == pytest.approx(np.array([[0, 0, 21, 20], *first.xyxy[1:]]))


def test_a_zoom_has_little_say_in_an_object_that_is_tiny_there():
    tiles, zooms = [TILE, Tile(TILE.window, (20, 20), zoom=0.5)], Zooms((0.5,))
    small, large = (
        zooms.fuse({1: squares(x, [0.8]), 0.5: squares(x, [])}, tiles) for x in (25, 200)
    )
    assert (*small.confidence, *large.confidence) == pytest.approx((0.72, 0.4), abs=0.01)


@pytest.mark.parametrize("zooms", [Zooms((FINER, COARSER)), EAGER])
def test_each_object_is_found_once_whatever_its_size(zooms, varied, scenes):
    varied = hf.Detector.of(replace(varied.model, zooms=zooms))
    (sample,) = scenes(1, 9, size=(420, 200), classes=("disc",), objects=(12, 12), side=(12, 60))
    found, truth = varied.predict(sample.read(), masks=True, scale=1), sample.objects
    overlap = boxes.iou(truth.xyxy, found.xyxy)
    assert len(found) == len(truth) and overlap.max(1).min() > 0.6
    masks = found.mask[overlap.argmax(1)]
    assert ((masks & truth.mask).sum((1, 2)) / (masks | truth.mask).sum((1, 2))).min() > 0.7
    assert varied.explain(sample.read(), found[0]).sources
