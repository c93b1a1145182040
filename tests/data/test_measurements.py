import numpy as np
import pytest
from skimage.draw import ellipse
from skimage.measure import regionprops

from houghforest.data import Crop, Detections, PixelSize, boxes
from houghforest.data.measurements import measure, shape_of


def oval(rows, columns, degrees=0):
    pixels = np.zeros((200, 200), bool)
    pixels[ellipse(100, 100, rows, columns, rotation=np.radians(degrees))] = True
    return Crop.around(pixels)


def objects(xyxy, outlines=None):
    ones = np.ones(len(xyxy))
    return Detections(
        boxes.as_boxes(xyxy), 0 * ones.astype(int), ones, ("a",), (200, 200), outlines
    )


def test_a_shape_agrees_with_scikit_image():
    crop = oval(20, 50, degrees=30)
    shape, (reference,) = shape_of(crop), regionprops(crop.pixels.astype(int))
    assert shape.area == reference.area
    assert shape.perimeter == pytest.approx(reference.perimeter_crofton)
    assert shape.length == pytest.approx(reference.axis_major_length, rel=0.001)
    assert shape.breadth == pytest.approx(reference.axis_minor_length, rel=0.001)
    assert shape.angle == pytest.approx(30, abs=0.5)


def test_a_disc_seen_through_oblong_pixels_is_a_disc_in_the_world():
    crop = oval(40, 80)
    row = measure(objects([crop.box], [crop]), PixelSize(0.5, 1, "µm"))
    assert row["unit"] == "µm" and row["length_px"] == pytest.approx(160, rel=0.01)
    for name in "length", "breadth", "diameter", "width", "height":
        assert row[name] == pytest.approx(80, rel=0.02)
    assert row["perimeter"] == pytest.approx(80 * np.pi, rel=0.01)
    assert row["circularity"] == pytest.approx(1, abs=0.02)


def test_objects_at_the_edge_are_marked():
    row = measure(objects([[0, 50, 20, 70], [50, 50, 70, 70], [100, 100, 150, 197]]))
    assert row["on_border"].tolist() == [True, False, True]
    assert row["x_px"].tolist() == [10, 60, 125] and np.isnan(row["x"]).all()


def test_missing_and_tiny_masks_and_empty_results_keep_the_columns():
    row = measure(objects([[0, 0, 1, 1]] * 2, [None, Crop(0, 0, np.ones((1, 1), bool))]))
    np.testing.assert_array_equal(row["area_px"], [np.nan, 1])
    assert list(measure(objects([], []), PixelSize(1, 1, "m"))) == list(row)
