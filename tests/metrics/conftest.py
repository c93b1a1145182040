import numpy as np
import pytest

from houghforest.data import Detections, Sample, boxes


@pytest.fixture
def found():
    def make(xyxy, confidence=1.0, class_id=0, classes=("a", "b")):
        xyxy = boxes.as_boxes(xyxy)
        ones = np.ones(len(xyxy), int)
        return Detections(xyxy, ones * class_id, ones * np.array(confidence), classes, (100, 100))

    return make


@pytest.fixture
def labelled(found):
    def make(xyxy, crowd=False, ignore=(), **settings):
        objects = found(xyxy, **settings)
        crowd = np.ones(len(objects), bool) & crowd
        return Sample("image", None, objects, crowd, boxes.as_boxes(ignore))

    return make
