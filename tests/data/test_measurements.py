import numpy as np
import pytest
from skimage.draw import ellipse, polygon
from skimage.measure import regionprops

from houghforest.data import Crop, Detections, PixelSize, Raster, boxes
from houghforest.data.measurements import band_columns, measure, shape_of
from houghforest.io.rings import turned_box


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


@pytest.mark.parametrize("degrees", [0, 30, -60, 90])
def test_the_tightest_box_of_a_turned_bar_is_that_bar(degrees):
    ring = turned_box((40, 85, 160, 115), -degrees) - 0.5
    pixels = np.zeros((200, 200), bool)
    pixels[polygon(ring[:, 1], ring[:, 0])] = True
    shape = shape_of(Crop.around(pixels))
    slack = 1.5 if degrees % 90 else 1e-4
    assert (shape.rect_length, shape.rect_breadth) == pytest.approx((120, 30), abs=slack)
    assert shape.rect_angle == pytest.approx(degrees, abs=0.5)


def test_the_tightest_box_is_measured_in_the_world():
    shape = shape_of(Crop(5, 5, np.ones((10, 20), bool)), (1e-7, 4e-7))
    assert shape[-3:] == pytest.approx((40e-7, 20e-7, 90), rel=1e-5)


def test_bands_are_measured_in_raw_values_inside_the_mask_and_without_missing_data():
    pixels = np.random.default_rng(0).integers(0, 4096, (200, 200, 2)).astype(np.uint16)
    valid, crop = np.indices((200, 200))[1] < 120, oval(20, 50, degrees=30)
    found = objects([crop.box] * 3, [crop, None, Crop(150, 0, np.ones((2, 2), bool))])
    (reference,) = regionprops((found.mask[0] & valid).astype(int), pixels)
    columns = band_columns(found, Raster(pixels, valid))
    mean, sd = reference.intensity_mean[1], reference.intensity_std[1]
    second = [columns[f"band2_{name}"] for name in ("mean", "sum", "sd")]
    expected = [[value, np.nan, np.nan] for value in (mean, mean * reference.area, sd)]
    np.testing.assert_allclose(second, expected)
