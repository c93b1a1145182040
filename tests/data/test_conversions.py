import subprocess
import sys
from dataclasses import replace

import numpy as np

from houghforest.data import PixelSize


def test_supervision_gets_the_same_boxes_masks_and_names(scenes):
    objects = scenes(1)[0].objects
    converted = objects.to_supervision()
    np.testing.assert_array_equal(converted.xyxy, objects.xyxy)
    assert converted.area.tolist() == [crop.area for crop in objects.crops]
    assert converted["class_name"].tolist() == objects.class_name
    assert len(objects[:0].to_supervision()) == 0


def test_a_data_frame_has_a_row_for_each_object_in_the_given_unit(scenes):
    objects = scenes(1)[0].objects
    frame = objects.to_pandas(PixelSize(0.5, 0.5, "mm"))
    assert frame["class"].tolist() == objects.class_name
    assert frame["area"].tolist() == [crop.area / 4 for crop in objects.crops]


def test_neither_library_is_imported_until_it_is_asked_for():
    script = "import sys, houghforest.data; assert not {'pandas', 'supervision'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_notebook_shows_counts_and_names_as_text(scenes):
    objects = replace(scenes(1, objects=(3, 3))[0].objects, classes=("<b>", "square"))
    page = objects._repr_html_()
    assert "&lt;b&gt;: 2, square: 1" in page and "<b>" not in page
