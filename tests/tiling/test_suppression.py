import numpy as np
import pytest

from houghforest.data import boxes
from houghforest.tiling.suppression import Suppression

RULE = Suppression()


def naive_suppress(xyxy, scores, classes):
    overlap, result = boxes.iou(xyxy, xyxy), np.zeros(len(scores))
    same = overlap > RULE.same
    inside = boxes.intersections(xyxy, xyxy) / np.minimum.outer(*[boxes.areas(xyxy)] * 2)
    alike = ~same * np.exp(-(overlap**2) / RULE.softness) * (1 - RULE.nested * inside**4)
    factors = np.where(classes[:, None] == classes, alike, np.where(same, RULE.other_class, 1))
    for i in np.argsort(-scores):
        lowered = scores[i] * factors[i]
        result[i] = lowered[result > lowered].min(initial=scores[i])
    return result


@pytest.mark.parametrize("seed", range(4))
def test_suppression_equals_all_pairs_and_ignores_weaker_boxes(seed):
    random = np.random.default_rng(seed)
    xyxy, scores, classes = (
        boxes.from_centres(random.uniform(0, 20, (400, 2)), random.uniform(1, 8, (400, 2))),
        random.random(400),
        random.integers(0, 2, 400),
    )
    result = RULE.scores(xyxy, scores, classes)
    assert result == pytest.approx(naive_suppress(xyxy, scores, classes), abs=1e-5)
    strong = scores > 0.5
    assert (RULE.scores(xyxy[strong], scores[strong], classes[strong]) == result[strong]).all()
