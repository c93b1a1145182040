import tracemalloc

import numpy as np
import pytest
import tifffile

from houghforest.data import Raster, boxes
from houghforest.io.images import read_image
from houghforest.report.pictures import PAPER
from houghforest.report.viewing import at_zoom, close_ups


@pytest.mark.parametrize("bands", [1, 2, 3, 5])
@pytest.mark.parametrize(("dtype", "top"), [("u2", 4095), ("f4", 0.01)])
def test_deep_images_use_the_whole_range(bands, dtype, top):
    ramp = np.linspace(0, top, 1600 * bands).reshape(40, 40, bands).astype(dtype)
    rgb = at_zoom(Raster(ramp), 1)
    assert (rgb.shape, rgb.dtype, rgb.min()) == ((40, 40, 3), np.uint8, 0) and rgb.max() > 250


@pytest.mark.parametrize(
    "factor", [np.uint8(1), np.uint16(257), np.float32(1), np.float32(1 / 255)]
)
def test_a_dark_8_bit_picture_is_shown_as_it_is_in_any_type(factor):
    dark = np.random.default_rng(0).integers(0, 20, (40, 40, 3), np.uint8)
    assert np.array_equal(at_zoom(Raster(dark * factor), 1), dark)


def test_an_image_without_any_data_is_black():
    assert not at_zoom(Raster(np.full((1, 1, 1), np.nan)), 1).any()


def test_a_close_up_at_the_corner_keeps_the_object_in_the_middle():
    rgb, xyxy = np.zeros((50, 50, 3), np.uint8), boxes.as_boxes([0, 0, 20, 20])
    rgb[:20, :20] = 255
    (view,) = close_ups(Raster(rgb), xyxy, 72)
    assert view.pixels(xyxy).tolist() == [[16, 16, 56, 56]]
    assert (view.rgb[16:52, 16:52] == 255).all() and tuple(view.rgb[5, 5]) == PAPER


def test_a_close_up_of_dark_ground_stays_dark():
    pixels = np.random.default_rng(0).integers(100, 110, (100, 100, 1), np.uint16)
    pixels[:20, :20] = 4000
    bright, ground = close_ups(Raster(pixels), boxes.as_boxes([5, 5, 15, 15, 60, 60, 70, 70]), 36)
    assert bright.rgb.min() == 255 and ground.rgb.max() <= 1


def test_close_ups_of_a_huge_image_take_little_memory_whatever_their_boxes(tmp_path):
    side, path = 20_480, tmp_path / "huge.tif"
    tiles = (np.full((512, 512), 200, np.uint8) if i in (0, 820) else None for i in range(1600))
    tifffile.imwrite(path, tiles, shape=(side, side), dtype="u1", tile=(512, 512))
    xyxy = boxes.as_boxes([[10_400, 10_400, 10_500, 10_500], [0, 0, side, side]])
    tracemalloc.start()
    small, whole = close_ups(read_image(path), xyxy, 144)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < side**2 / 10
    assert small.rgb.min() >= 200 and whole.rgb[73, 73, 0] >= 100 and not whole.rgb[50, 50].any()
