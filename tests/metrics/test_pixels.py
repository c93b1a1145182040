import numpy as np
import pytest

from houghforest.data import VOID
from houghforest.metrics.pixels import PixelScores


def test_measures_of_a_worked_example():
    images = [
        (np.array([[0, 0, 0, VOID]]), np.array([[0, 0, 1, 1]])),
        (np.array([[1, 1], [0, 0]]), np.array([[1, VOID], [0, 2]])),
    ]
    scores = PixelScores.of(("road", "car", "absent"), images)
    assert scores.pixel_accuracy == pytest.approx(4 / 7)
    assert scores.accuracies == pytest.approx({"road": 3 / 5, "car": 1 / 2})
    assert scores.class_accuracy == pytest.approx(0.55)
    assert scores.mean_iou == pytest.approx((3 / 5 + 1 / 3) / 2)


def test_nothing_labelled_scores_zero():
    scores = PixelScores.of(("road",), [(np.full((2, 2), VOID), np.zeros((2, 2), int))])
    assert (scores.pixel_accuracy, scores.class_accuracy, scores.mean_iou) == (0, 0, 0)
