import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from houghforest import InputError
from houghforest.data import Detections, boxes
from houghforest.tiling.pyramid import Layout
from houghforest.tiling.scale import Resolution

CELL = 4


def pyramid(*sizes):
    xyxy = boxes.as_boxes([[0, 0, size, size] for size in sizes])
    labels = Detections(xyxy, np.zeros(len(xyxy), int), np.ones(len(xyxy)), ("a",), (640, 480))
    return Layout(Resolution(6000, 9, 16), 1.26, 200).scale([labels], CELL)


def levels_for(scale, size):
    tiles, box = scale.tiles((640, 480)), boxes.as_boxes([0, 0, size, size])
    return {tile.level for tile in tiles if scale.suits(tile.to_cells(box), tile.level)[0][0]}


@given(st.floats(40, 160))
def test_one_training_size_is_widened_to_half_and_twice(size):
    assert 1 <= len(levels_for(pyramid(80, 80), size)) <= 2


def test_the_levels_reach_all_the_training_sizes():
    scale = pyramid(20, 80, 80, 80, 400)
    assert all(levels_for(scale, size) for size in (20, 400))
    assert not levels_for(scale, 10)


def test_stated_sizes_replace_the_learned_ones():
    scale = pyramid(80).searching((200, 300))
    assert [bool(levels_for(scale, size)) for size in (80, 200, 300)] == [False, True, True]
    assert len(pyramid(80).searching((63, 63)).levels) == 1
    with pytest.raises(InputError, match="find nothing under"):
        pyramid(80).searching((1, 50))


def test_a_tiny_image_still_gets_a_tile():
    scale = pyramid(80)
    assert [tile.level for tile in scale.tiles((5, 3))] == [0]
