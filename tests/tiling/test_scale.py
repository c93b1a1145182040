import numpy as np
import pytest

from houghforest.data import Detections, boxes
from houghforest.features.projection import Projection
from houghforest.tiling.scale import LARGEST_CELLS, Resolution, Scale

RESOLUTION = Resolution(600, 2.2, 8.5)


def image(size, *sides):
    xyxy = boxes.as_boxes([[0, 0, side, side] for side in sides])
    return Detections(xyxy, np.zeros(len(sides), int), np.ones(len(sides)), ("a",), size)


def learn(*labels):
    return Scale.learn(labels, RESOLUTION, 14)


def test_small_objects_get_cells_and_large_ones_save_them():
    assert 20 / learn(image((2000, 2000), 20)).step == pytest.approx(2.2, rel=0.07)
    assert 1500 / learn(image((2000, 2000), 1500)).step == pytest.approx(8.5, rel=0.07)


@pytest.mark.parametrize(
    ("size", "side", "cell"),
    [(2000, 40, 14), (200, 11, 14), (400, 14, 10), (1000, 16, 7)],
    ids=["not enlarged", "cheap", "dear", "very dear"],
)
def test_cells_share_tokens_only_where_enlarging_is_dear(size, side, cell):
    scale = Scale.learn([image((size, size), side)], RESOLUTION._replace(dear_cells=2200), 14)
    assert (scale.step, scale.cell) == (learn(image((size, size), side)).step, cell)


def test_scale_follows_the_image_only_where_objects_do():
    photos = learn(image((400, 400), 80), image((4000, 4000), 800), image((1000, 1000), 200))
    crops = learn(image((400, 400), 80), image((4000, 4000), 80), image((1000, 1000), 80))
    assert photos.expected((2000, 2000)) == pytest.approx(2 * photos.expected((1000, 1000)))
    assert crops.expected((2000, 2000)) == crops.expected((1000, 1000))


def test_crops_of_objects_make_no_size_of_image_unusual():
    scale = learn(image((40, 40), 40), image((80, 80), 80))
    least, _, greatest = scale.image_sizes
    assert not scale.follows_image
    assert least < 10 and greatest > 100_000


def test_very_large_objects_beside_small_ones_get_a_coarser_level():
    scale = learn(image((2000, 2000), 30, 30, 30, 1500))
    assert 1500 / scale.step / scale.levels[-1] <= LARGEST_CELLS


@pytest.mark.parametrize("seed", range(20))
def test_every_point_has_one_tile_that_shows_it_with_its_margin(seed):
    random = np.random.default_rng(seed)
    size = tuple(np.exp(random.uniform(0, 8.5, 2)).astype(int).tolist())
    scale = learn(image((640, 480), random.uniform(10, 200)))
    tiles = scale.tiles(size)
    points = random.uniform(0, size, (200, 2))
    assert (sum(tile.owns(points) for tile in tiles) == 1).all()
    for tile in tiles:
        assert max(tile.size) <= scale.tile
        reach = 2 * (scale.margin - 1) * tile.step
        around = boxes.clip(boxes.from_centres(points[tile.owns(points)], reach), size)
        assert (around[:, :2] >= tile.window[:2]).all()
        assert (around[:, 2:] <= tile.window[2:]).all()
        assert tile.to_image(tile.to_cells(points)) == pytest.approx(points)


def test_projection_finds_the_principal_components():
    random = np.random.default_rng(0)
    tokens = (random.normal(5, 1, (4000, 60)) / np.arange(1, 61)).astype(np.float32)
    projected = Projection.learn(tokens, 4, random)(tokens)
    assert np.abs(np.corrcoef(projected.T, tokens.T[:4])[:4, 4:].diagonal()).min() > 0.99
    assert projected.var(0) * np.arange(1, 5) == pytest.approx([1.92] * 4, rel=0.06)
