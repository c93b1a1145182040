from dataclasses import replace

import numpy as np

from houghforest.data import Crop, Detections, Raster, boxes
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


def squares(*corners):
    crops = [Crop(x, y, np.ones((60, 60), bool)) for x, y in corners]
    xyxy, ones = boxes.as_boxes([crop.box for crop in crops]), np.ones(len(crops), int)
    return Detections(xyxy, 0 * ones, ones, ("cell",), (640, 480), crops)


def test_masks_that_touch_differ_in_shade_and_a_lone_one_does_not():
    corners = (0, 0), (60, 0), (30, 60), (300, 300)
    picture = draw(Raster(np.full((480, 640, 3), 128, np.uint8)), squares(*corners))
    first, second, third, lone = (picture[y + 30, x + 30].astype(int) for x, y in corners)
    gaps = [abs(a - b).sum() for a, b in [(first, second), (first, third), (second, third)]]
    assert min(gaps) > 30 and (lone == first).all()


def test_each_object_bears_its_own_number():
    def centre(numbers, *corners):
        return draw(black, squares(*corners), numbers)[110:150, 110:150]

    black = Raster(np.zeros((480, 640, 3), np.uint8))
    one, two = centre(True, (100, 100), (300, 0)), centre(True, (300, 0), (100, 100))
    assert centre(False, (100, 100)).max() < 100 < one.max() and (one != two).any()
    np.testing.assert_array_equal(one, centre(True, (100, 100)))
