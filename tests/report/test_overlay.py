from dataclasses import replace

import numpy as np
import pytest

from houghforest.data import Raster
from houghforest.report.overlay import draw
from houghforest.report.pictures import PAPER, as_rgb, class_colour, close_up, in_view


def test_a_box_is_drawn_on_its_object_in_the_colour_of_its_class(scenes):
    sample = scenes(1, size=(640, 480))[0]
    picture = draw(sample.read(), replace(sample.objects, outlines=None))
    assert picture.shape[0] > 480 and picture.shape[1] == 640
    for (x0, y0, _, _), class_id in zip(sample.objects.xyxy, sample.objects.class_id, strict=True):
        assert tuple(picture[int(y0) + 9, int(x0)]) == class_colour(class_id)


def test_a_mask_changes_its_own_pixels_and_the_image_is_left_alone(scenes):
    sample = scenes(1, size=(640, 480))[0]
    before = sample.read().pixels.copy()
    changed = (draw(sample.read(), sample.objects, legend=False) != before).any(2)
    inside = sample.objects.mask.any(0)
    assert changed[inside].all() and changed[~inside].sum() < 0.2 * inside.sum()
    np.testing.assert_array_equal(sample.read().pixels, before)


@pytest.mark.parametrize("bands", [1, 2, 3, 5])
@pytest.mark.parametrize(("dtype", "top"), [("u1", 40), ("u2", 4095), ("f4", 0.01)])
def test_dim_and_deep_images_use_the_whole_range(bands, dtype, top):
    ramp = np.linspace(0, top, 1600 * bands).reshape(40, 40, bands).astype(dtype)
    rgb = as_rgb(Raster(ramp))
    assert (rgb.shape, rgb.dtype, rgb.min()) == ((40, 40, 3), np.uint8, 0) and rgb.max() > 250


def test_an_image_without_any_data_is_black():
    assert not as_rgb(Raster(np.full((1, 1, 1), np.nan))).any()


def test_a_close_up_at_the_corner_keeps_the_object_in_the_middle():
    rgb, box = np.zeros((50, 50, 3), np.uint8), np.array([0.0, 0, 20, 20])
    rgb[:20, :20] = 255
    view, window = close_up(rgb, box, 80, context=2)
    assert in_view(box, window).tolist() == [0.25, 0.25, 0.75, 0.75]
    assert (view[24:56, 24:56] == 255).all() and tuple(view[5, 5]) == PAPER
