from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from houghforest.data.arrays import normalised
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid
from houghforest.training.familiarity import Familiarity


def grid(pixels=None, gist=()):
    pixels = np.zeros((56, 56, 3)) if pixels is None else pixels.clip(0, 255)
    gist = normalised(np.array(gist, np.float32))
    return Grid(np.zeros((4, 4, 1)), pixels.astype(np.uint8), np.ones((4, 4), bool), gist=gist)


def learned(grids):
    tiles = [(image, Tile((0, 0, 56, 56), (4, 4))) for image in range(len(grids))]
    return Familiarity.learn(SimpleNamespace(tiles=tiles, grids=grids))


def marks(familiarity, grids):
    return [familiarity.is_unfamiliar([familiarity.measure(each)]) for each in grids]


def street(level):
    """A scene of some brightness, with a black door and a lamp."""
    pixels = level + np.random.default_rng(level).normal(0, 8, (56, 56, 1)).repeat(3, 2)
    pixels[:8, :8], pixels[-4:, -4:] = 0, 240
    return pixels


def test_bad_exposure_is_noticed_although_training_had_day_and_night():
    familiarity = learned([grid(street(level)) for level in range(15, 220, 7)])
    good, dark, burnt = street(100), street(100) / 5, street(80) * 3
    assert marks(familiarity, map(grid, [good, dark, burnt])) == [False, True, True]
    # A model with ranges for the first four measures is judged by those.
    older = replace(familiarity, least=familiarity.least[:4], most=familiarity.most[:4])
    assert marks(older, map(grid, [good, burnt])) == [False, False]


def gists(count, spread, seed):
    noise = np.random.default_rng(seed).normal(0, spread / 20, (count, 400))
    return [grid(gist=np.eye(400)[0] + row) for row in noise]


def test_one_odd_training_image_does_not_hide_other_content():
    familiarity = learned([*gists(29, 0.3, 0), *gists(1, 9, 1)])
    assert not any(marks(familiarity, gists(20, 0.3, 2)))
    assert all(marks(familiarity, gists(20, 9, 3)))


@pytest.mark.parametrize("count", [5, 30])
def test_images_as_varied_as_those_of_training_are_familiar(count):
    assert not any(marks(learned(gists(count, 1.5, 0)), gists(20, 1.5, 1)))
