import cv2
import numpy as np

from houghforest.field.smoothing import Smoothing

FREQUENCIES = np.array([5000, 100])


def disc(radius):
    return cv2.circle(np.zeros((90, 90), np.uint8), (45, 45), radius, 1, -1).astype(int)


def test_exact_labels_leave_the_edges_alone():
    speckled = np.random.default_rng(0).integers(0, 2, (40, 40))
    for maps in [(speckled, speckled)], []:
        assert np.array_equal(Smoothing.learn(FREQUENCIES, maps)(speckled), speckled)


def test_labels_that_spill_over_are_imitated():
    brush = Smoothing.learn(FREQUENCIES, [(disc(25), disc(20))] * 10)
    assert (brush(disc(30)) != disc(35)).sum() < (disc(30) != disc(35)).sum() / 3
