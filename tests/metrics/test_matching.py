from dataclasses import replace

import numpy as np

from houghforest.data import boxes
from houghforest.metrics.matching import FALSE_ALARM, IGNORED, match
from houghforest.metrics.overlap import share_within, touching

BOX = [10, 10, 30, 30]


def test_the_stronger_of_two_detections_takes_the_object(found, labelled):
    matches = match(found([BOX, [11, 10, 30, 30]], [0.4, 0.8]), labelled(BOX))
    assert matches.partner[0].tolist() == [FALSE_ALARM, 0]
    assert matches.finder.tolist() == [1]


def test_another_class_matches_only_on_request(found, labelled):
    assert not match(found(BOX, class_id=1), labelled(BOX)).hit.any()
    assert match(found(BOX, class_id=1), labelled(BOX), any_class=True).hit.all()


def test_ignore_regions_act_together_and_on_every_class(found, labelled):
    strips = [[0, 0, 100, 17], [0, 17, 17, 100]]
    detections = found([BOX, [14, 14, 40, 40]], class_id=1)
    assert match(detections, labelled([], ignore=strips)).partner[0].tolist() == [
        IGNORED,
        FALSE_ALARM,
    ]


def test_a_label_without_an_outline_is_not_judged_as_a_mask(scenes, labelled):
    detections = scenes(1)[0].objects[:1]
    matches = match(detections, labelled(detections.xyxy, classes=detections.classes), masks=True)
    assert not matches.wanted.any() and not matches.judged.any()


def random_boxes(random, count, span):
    corner = random.integers(0, span, (count, 2))
    return boxes.as_boxes(np.hstack([corner, corner + random.integers(1, 30, (count, 2))]))


def test_touching_pairs_equal_the_full_table():
    random = np.random.default_rng(0)
    first, second = random_boxes(random, 700, 400), random_boxes(random, 300, 400)
    left, right, shared = touching(first, second)
    table = np.zeros((700, 300))
    np.add.at(table, (left, right), shared)
    np.testing.assert_array_equal(table, boxes.intersections(first, second))


def test_the_share_within_regions_equals_a_count_of_pixels():
    random = np.random.default_rng(0)
    xyxy, regions = random_boxes(random, 40, 60), random_boxes(random, 12, 60)
    covered = np.zeros((90, 90))
    for x0, y0, x1, y1 in regions.astype(int):
        covered[y0:y1, x0:x1] = 1
    expected = [covered[y0:y1, x0:x1].mean() for x0, y0, x1, y1 in xyxy.astype(int)]
    np.testing.assert_allclose(share_within(xyxy, regions), expected)


def dotted(sample, radius=0):
    return replace(sample, objects=sample.objects.as_dots(radius))


def test_a_dot_is_found_within_the_radius_of_the_detection(found, labelled):
    dot = dotted(labelled([50, 50, 50, 50]))
    near, corner, long = [49, 40, 69, 60], [48, 48, 68, 68], [48, 0, 54, 96]
    assert [match(found(box), dot).hit[0] for box in (near, corner, long)] == [True, False, True]


def test_a_detection_takes_the_nearest_dot_and_only_one(found, labelled):
    dots = dotted(labelled([[14, 20, 14, 20], [22, 20, 22, 20]]))
    assert match(found([BOX] * 3, [0.9, 0.8, 0.7]), dots).partner[0].tolist() == [1, 0, FALSE_ALARM]


def test_a_set_radius_does_not_depend_on_the_size_of_the_detection(found, labelled):
    dot = dotted(labelled([50, 50, 50, 50]), radius=5)
    tiny, huge = [53, 49, 55, 51], [12, 0, 100, 100]
    assert [match(found(box), dot).hit[0] for box in (tiny, huge)] == [True, False]
