import numpy as np
import pytest

from houghforest.data import boxes
from houghforest.tiling.suppression import distinct
from houghforest.voting.peaks import EXPLAINED, SHIFTS, peaks


def random_boxes(random, count):
    return boxes.from_centres(random.uniform(0, 20, (count, 2)), random.uniform(1, 8, (count, 2)))


def naive_peaks(votes, weights):
    explained, found = np.zeros(len(votes), bool), []
    for seed in np.argsort(-weights):
        if explained[seed]:
            continue
        box = votes[seed]
        for shift in range(SHIFTS + 1):
            middles = boxes.centres(votes)[:, 0]
            overlap = boxes.iou(box[None], votes)[0] * (box[0] <= middles) * (middles < box[2])
            explained |= overlap > EXPLAINED
            if shift < SHIFTS:
                box = np.average(votes, 0, weights * overlap**4)
        found.append([*box, weights @ overlap**2])
    return np.array(found)


@pytest.mark.parametrize("seed", range(4))
def test_peaks_equal_plain_mean_shift(seed):
    random = np.random.default_rng(seed)
    votes, weights = random_boxes(random, 150), random.random(150)
    found = np.column_stack(peaks(votes, weights))
    assert found == pytest.approx(naive_peaks(votes, weights), abs=1e-3)


def test_two_clusters_of_votes_give_two_peaks():
    truth = boxes.as_boxes([[0, 0, 4, 8], [3, 0, 7, 8]])
    votes = truth.repeat(50, 0) + np.random.default_rng(0).normal(0, 0.15, (100, 4))
    xyxy, heights = peaks(votes, np.ones(100))
    assert np.sort(xyxy, 0) == pytest.approx(truth, abs=0.1)
    assert (heights > 35).all()


def test_no_votes_give_no_peaks():
    xyxy, heights = peaks(boxes.as_boxes(), np.zeros(0))
    assert xyxy.shape == (0, 4)
    assert len(distinct(xyxy, heights, 0.5)) == 0
