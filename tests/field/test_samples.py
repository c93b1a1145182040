import numpy as np
import pytest

from houghforest.data import VOID, Crop, boxes
from houghforest.field.samples import box_vectors, samples_from_label_image, samples_from_objects
from houghforest.regions.basins import to_lab
from houghforest.regions.hierarchy import build_hierarchy


@pytest.fixture(scope="module")
def thirds():
    """Three upright stripes of 30 pixels."""
    image = np.uint8([[[250, 0, 0], [0, 250, 0], [0, 0, 250]]]).repeat(30, 1).repeat(60, 0)
    return build_hierarchy(to_lab(image))


def stripe(number):
    return Crop(30 * number, 0, np.ones((60, 30), bool))


def stripes_of(hierarchy, regions):
    return set((hierarchy.ellipses[0][regions, 0] // 30).tolist())


def test_void_regions_are_left_out(thirds):
    labels = np.array([[2, VOID, 0]]).repeat(30, 1).repeat(60, 0)
    samples = samples_from_label_image(thirds, labels, 3)
    assert stripes_of(thirds, samples.regions[samples.classes == 2]) == {0}
    assert stripes_of(thirds, samples.regions[samples.classes == 0]) == {2}
    assert set(samples.classes) == {0, 2}


def test_a_stroke_labels_the_regions_that_it_runs_through_and_a_patch_no_more(thirds):
    labels = np.full((60, 90), VOID)
    labels[:, 14:16], labels[:, 58:] = 1, 0
    samples = samples_from_label_image(thirds, labels, 2)
    assert stripes_of(thirds, samples.regions[samples.classes == 1]) == {0}
    assert stripes_of(thirds, samples.regions[samples.classes == 0]) == {2}


def test_a_region_is_a_sample_of_each_class_that_covers_it(thirds):
    xyxy = boxes.as_boxes([stripe(0).box] * 2)
    samples = samples_from_objects(thirds, xyxy, np.array([0, 1]), [stripe(0)] * 2, [stripe(1)])
    background, first, second = (samples.regions[samples.classes == label] for label in range(3))
    assert first.tolist() == second.tolist()
    assert stripes_of(thirds, first) == {0}
    assert stripes_of(thirds, background) == {2}
    assert (samples.boxes[samples.classes > 0] == xyxy[0]).all()


def test_an_image_without_objects_is_all_background(thirds):
    samples = samples_from_objects(thirds, boxes.as_boxes(), np.zeros(0, int), [], [])
    assert samples.classes.tolist() == [0] * len(thirds)


def test_box_vectors_are_in_units_of_the_ellipse():
    box, centroid, covariance = boxes.as_boxes([0, 0, 40, 20]), [[10, 12]], [np.diag([25.0, 1])]
    vector = box_vectors(box, np.array(centroid), np.array(covariance))
    np.testing.assert_allclose(vector, [[1, -1, 4, 10]])
    tripled = box_vectors(3 * box, 3 * np.array(centroid), 9 * np.array(covariance))
    np.testing.assert_allclose(tripled, vector)


def test_box_vectors_do_not_jump_near_a_circle():
    nudges = np.random.default_rng(0).normal(0, 0.01, (20, 2, 2))
    covariances = 16 * np.eye(2) + nudges + nudges.swapaxes(1, 2)
    vectors = box_vectors(boxes.as_boxes([[0, 0, 40, 20]] * 20), np.zeros((20, 2)), covariances)
    assert np.ptp(vectors, axis=0).max() < 0.02
