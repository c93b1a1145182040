from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from houghforest.data import VOID, Dataset, Detections, Sample, boxes
from houghforest.data.marks import apply_marks, outside

CLASSES = ("_Labelled_", "cell", "_ignore_", "debris")


def marked(xyxy, class_id):
    drawn = Detections(
        boxes.as_boxes(xyxy), np.array(class_id), np.ones(len(xyxy)), CLASSES, (9, 9)
    )
    return Sample("image", None, drawn, np.zeros(len(xyxy), bool))


def test_marks_become_ignore_regions_and_leave_the_classes():
    partly = marked([[0, 0, 5, 9], [1, 1, 2, 2], [3, 3, 4, 4], [1, 5, 2, 6]], [0, 1, 2, 3])
    fully = marked([[1, 1, 2, 2]], [3])
    dataset = apply_marks(Dataset([partly, fully], CLASSES, (5, 6, 7, 8)))
    assert (dataset.classes, dataset.category_ids) == (("cell", "debris"), (6, 8))
    assert dataset[0].objects.class_name == ["cell", "debris"]
    assert dataset[0].ignore.tolist() == [[3, 3, 4, 4], [5, 0, 9, 9]]
    assert dataset[1].objects.class_name == ["debris"] and not len(dataset[1].ignore)


def test_in_a_label_image_a_marks_pixels_are_void_and_the_others_keep_their_class():
    painted = replace(marked([], np.zeros(0, int)), read_classes=lambda: np.array([[1, 2, 3]]))
    dataset = apply_marks(Dataset([painted], CLASSES))
    assert dataset[0].read_classes().tolist() == [[0, VOID, 1]]


def test_a_dataset_without_marks_is_unchanged(scenes):
    dataset = replace(scenes(1), category_ids=(1, 2))
    assert apply_marks(dataset) is dataset


span = st.lists(st.integers(0, 12), min_size=2, max_size=2, unique=True).map(sorted)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(span, span), min_size=1, max_size=5))
def test_the_outside_covers_every_other_pixel_once(spans):
    inside, covered = np.zeros((2, 12, 12), int)
    areas = boxes.as_boxes([(x0, y0, x1, y1) for (x0, x1), (y0, y1) in spans])
    for plane, xyxy in (inside, areas), (covered, outside(areas, (12, 12))):
        for x0, y0, x1, y1 in xyxy.astype(int):
            plane[y0:y1, x0:x1] += 1
    np.testing.assert_array_equal(covered, inside == 0)
