import numpy as np

from benchmarks.poster import uiuc
from houghforest.data import Detections, boxes


def detections(*windows):
    """From `row, column, width`, strongest first."""
    xyxy = boxes.as_boxes([[x, y, x + w, y + 0.4 * w] for y, x, w in windows])
    return Detections(xyxy, np.zeros(len(xyxy), int), -np.arange(len(xyxy)), ("car",), (400, 300))


def test_a_detection_must_lie_in_the_ellipsoid_of_a_free_car(tmp_path):
    (tmp_path / "truth.txt").write_text("0: (48,-6) (50,200)\n1: (60,20,200)\n")
    single, large = uiuc.read_windows(tmp_path / "truth.txt").values()

    def recall(truth, *windows):
        return uiuc.recall_at_equal_error([detections(*windows)], [truth], truth is large)

    assert recall(single, (57, -6, 100), (50, 224, 100)) == 1
    assert recall(single, (59, -6, 100), (50, 226, 100)) == 0
    assert recall(single, (48, -6, 100), (48, -5, 100), (50, 200, 100)) == 0.5
    assert recall(large, (68, 40, 160)) == 1
    assert recall(large, (72, 50, 140)) == 0
