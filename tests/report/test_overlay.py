from dataclasses import replace

import numpy as np

from houghforest.report.overlay import draw
from houghforest.report.pictures import class_colour


def test_a_box_is_drawn_on_its_object_in_the_colour_of_its_class(scenes):
    sample = scenes(1, size=(640, 480))[0]
    picture = draw(sample.read(), replace(sample.objects, outlines=None))
    assert picture.shape[0] > 480 and picture.shape[1] == 640
    for (x0, y0, _, _), class_id in zip(sample.objects.xyxy, sample.objects.class_id, strict=True):
        assert tuple(picture[int(y0) + 9, int(x0)]) == class_colour(class_id)


def test_a_mask_changes_its_own_pixels_and_the_image_is_left_alone(scenes):
    sample = scenes(1, size=(640, 480))[0]
    before = sample.read().pixels.copy()
    changed = (draw(sample.read(), sample.objects)[:480] != before).any(2)
    inside = sample.objects.mask.any(0)
    assert changed[inside].all() and changed[~inside].sum() < 0.2 * inside.sum()
    np.testing.assert_array_equal(sample.read().pixels, before)
