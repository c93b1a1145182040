import pytest

from houghforest.metrics.counting import calibration_error, confusion, count, reliability
from houghforest.metrics.matching import match

ROW = [[x, 0, x + 9, 9] for x in range(0, 100, 10)]


def test_errors_in_two_images_cancel_in_the_bias_but_not_in_the_error(found, labelled):
    counts = count([match(found(ROW[:n]), labelled(ROW[:4])) for n in (3, 5)])
    assert (counts.error, counts.bias) == (0.25, 0)
    assert (counts.precision, counts.recall) == (7 / 8, 7 / 8)


def test_the_error_weighs_each_object_alike(found, labelled):
    counts = count([match(found(ROW[:6]), labelled(ROW[:n])) for n in (6, 6, 0)])
    assert (counts.error, counts.median_error) == (0.5, 0)


def test_finding_nothing_is_an_error_of_everything_however_many_images_are_empty(found, labelled):
    assert count([match(found([]), labelled(ROW[:n])) for n in (2, 0, 0, 1)]).error == 1


def test_errors_in_two_classes_do_not_cancel(found, labelled):
    counts = count([match(found(ROW[:2], class_id=1), labelled(ROW[:2]))])
    assert (counts.error, counts.of("a").error, counts.of("a").bias) == (2, 1, -1)


def test_only_detections_above_the_threshold_and_in_the_labelled_area_count(found, labelled):
    matches = match(found(ROW[:3], [0.9, 0.2, 0.9]), labelled(ROW[:1], ignore=ROW[2]))
    assert count([matches], {"a": 0.5, "b": 0.1}).found.tolist() == [[1, 0]]


def test_reliability_sets_confidence_beside_the_share_that_is_right(found, labelled):
    detections = found(ROW[:7], [1, 0.9, 0.55, 0.55, 0.55, 0.55, 0.01])
    bins = reliability([match(detections, labelled(ROW[:3]))])
    assert bins == [pytest.approx((0.55, 0.25, 4)), pytest.approx((0.95, 1, 2))]
    assert calibration_error(bins) == pytest.approx((4 * 0.3 + 2 * 0.05) / 6)


def test_confusion_has_mix_ups_misses_and_false_alarms(found, labelled):
    detections = found([ROW[0], ROW[1], ROW[2], ROW[5]], [0.9, 0.9, 0.1, 0.9], [0, 1, 0, 1])
    matches = match(detections, labelled(ROW[:4]))
    assert confusion([matches], {"a": 0.5, "b": 0.5}).tolist() == [[1, 1, 2], [0, 0, 0], [0, 1, 0]]


def test_confusion_agrees_with_the_counts_where_two_classes_claim_one_object(found, labelled):
    matches = [match(found([ROW[0]] * 2, [0.9, 0.6], [1, 0]), labelled(ROW[:1]))]
    assert confusion(matches).tolist() == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert count(matches).hits.tolist() == [[1, 0]]
