from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from houghforest.features.channels import ORIENTATIONS, extremes, plain_channels
from houghforest.features.classic import CELL, ClassicFeatures
from houghforest.features.depth import Depth
from houghforest.runtime import Workers
from houghforest.tiling.views import View


def noise(rows=6, columns=9, bands=3, depth=None):
    pixels = np.random.default_rng(0).integers(0, 256, (rows * CELL, columns * CELL, bands), "u1")
    return View(pixels, np.ones((rows, columns), bool), depth)


@pytest.mark.parametrize("shape", [(4, 4), (12, 36), (44, 8)])
def test_extremes_equal_plain_minimum_and_maximum_filters(shape):
    random = np.random.default_rng(0)
    groups = [random.integers(0, 256, (*shape, count), np.uint8) for count in (3, 1, 9)]
    filters = ndimage.minimum_filter, ndimage.maximum_filter
    both = np.stack([f(np.dstack(groups), (5, 5, 1), mode="nearest") for f in filters], axis=3)
    naive = np.pad(both.reshape(*shape, -1)[::2, ::2], [(3, 3), (3, 3), (0, 0)], mode="edge")
    assert np.array_equal(extremes(groups, 3), naive)


@pytest.mark.parametrize("orientation", range(ORIENTATIONS))
def test_stripes_fill_the_bin_of_their_orientation(orientation):
    y, x = np.indices((40, 40))
    angle = orientation * np.pi / ORIENTATIONS
    grey = 128 + 80 * np.sin((x * np.cos(angle) + y * np.sin(angle)) / 2)
    bins = plain_channels(np.dstack([grey] * 3).astype(np.uint8))[2][10:30, 10:30].mean((0, 1))
    assert bins[orientation] > 0.8 * bins.sum()


def trained_on(view):
    training = SimpleNamespace(views=lambda _: [view])
    return ClassicFeatures.train(training, Workers(1), None, use_depth=False)


@pytest.mark.parametrize(("bands", "channels"), [(3, 32), (5, 36)])
def test_every_cell_gets_the_classic_channels(bands, channels):
    features, (grid,) = trained_on(noise(bands=bands))
    assert features.widths(bands, CELL).patches == grid.channels.shape[2] == channels
    assert grid.features.shape == (6, 9, channels)
    with pytest.raises(ValueError, match="does not fit"):
        features.widths(bands + 1, CELL)


def test_a_patch_that_reaches_into_missing_data_is_not_used():
    view = noise()
    view.valid[:, :2] = False
    _, (grid,) = trained_on(view)
    assert grid.valid.all(0).tolist() == [False] * 4 + [True] * 5


def test_a_missing_reading_is_neither_near_nor_an_edge():
    readings = np.full((24, 36), 800, np.float32)
    readings[8:16, 8:16], readings[:4] = np.nan, 0
    view = noise(depth=readings)
    known, level, *slopes = np.moveaxis(Depth.learn([view]).channels(view), 2, 0)
    assert np.array_equal(known > 0, readings > 0)
    assert (level == 128).all()
    assert not np.any(slopes)
    assert np.isfinite(Depth(800).cells(view)).all()


def test_the_unit_of_depth_does_not_matter():
    metres = np.random.default_rng(0).uniform(1, 3, (24, 36)).astype(np.float32)
    views = noise(depth=metres), noise(depth=metres * 1024)
    assert np.array_equal(*(Depth.learn([view]).channels(view) for view in views))


def test_views_without_a_reading_teach_no_depth():
    assert Depth.learn([noise(), noise(depth=np.full((24, 36), np.nan, np.float32))]) is None
