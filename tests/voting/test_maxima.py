import numpy as np
import pytest

from houghforest.data import boxes
from houghforest.voting import maxima


def random_boxes(random, count):
    return boxes.from_centres(random.uniform(0, 20, (count, 2)), random.uniform(1, 8, (count, 2)))


def naive_peaks(votes, weights):
    explained, found = np.zeros(len(votes), bool), []
    for seed in np.argsort(-weights):
        if explained[seed]:
            continue
        box = votes[seed]
        for shift in range(maxima.SHIFTS + 1):
            middles = boxes.centres(votes)[:, 0]
            overlap = boxes.iou(box[None], votes)[0] * (box[0] <= middles) * (middles < box[2])
            explained |= overlap > maxima.EXPLAINED
            if shift < maxima.SHIFTS:
                box = np.average(votes, 0, weights * overlap**4)
        found.append([*box, weights @ overlap**2])
    return np.array(found)


def naive_suppress(xyxy, scores, classes):
    overlap, result = boxes.iou(xyxy, xyxy), np.zeros(len(scores))
    same = overlap > maxima.SAME
    inside = boxes.intersections(xyxy, xyxy) / np.minimum.outer(*[boxes.areas(xyxy)] * 2)
    alike = ~same * np.exp(-(overlap**2) / maxima.SOFTNESS) * (1 - maxima.NESTED * inside**4)
    factors = np.where(classes[:, None] == classes, alike, np.where(same, maxima.OTHER_CLASS, 1))
    for i in np.argsort(-scores):
        lowered = scores[i] * factors[i]
        result[i] = lowered[result > lowered].min(initial=scores[i])
    return result


@pytest.mark.parametrize("seed", range(4))
def test_peaks_equal_plain_mean_shift(seed):
    random = np.random.default_rng(seed)
    votes, weights = random_boxes(random, 150), random.random(150)
    found = np.column_stack(maxima.peaks(votes, weights))
    assert found == pytest.approx(naive_peaks(votes, weights), abs=1e-3)


def test_two_clusters_of_votes_give_two_peaks():
    truth = boxes.as_boxes([[0, 0, 4, 8], [3, 0, 7, 8]])
    votes = truth.repeat(50, 0) + np.random.default_rng(0).normal(0, 0.15, (100, 4))
    xyxy, heights = maxima.peaks(votes, np.ones(100))
    assert np.sort(xyxy, 0) == pytest.approx(truth, abs=0.1)
    assert (heights > 35).all()


@pytest.mark.parametrize("seed", range(4))
def test_suppression_equals_all_pairs_and_ignores_weaker_boxes(seed):
    random = np.random.default_rng(seed)
    xyxy, scores, classes = (
        random_boxes(random, 400),
        random.random(400),
        random.integers(0, 2, 400),
    )
    result = maxima.suppress(xyxy, scores, classes)
    assert result == pytest.approx(naive_suppress(xyxy, scores, classes), abs=1e-5)
    strong = scores > 0.5
    assert (maxima.suppress(xyxy[strong], scores[strong], classes[strong]) == result[strong]).all()


def test_no_votes_give_no_peaks():
    xyxy, heights = maxima.peaks(boxes.as_boxes(), np.zeros(0))
    assert xyxy.shape == (0, 4)
    assert len(maxima.distinct(xyxy, heights, 0.5)) == 0
