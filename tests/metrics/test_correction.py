import numpy as np
import pytest

from houghforest.metrics.correction import Correction, crowding


def collection(random, mean, size=2000):
    """Skewed counts, and a model that misses a varying share and adds false alarms."""
    true = random.negative_binomial(1.5, 1.5 / (1.5 + mean), size)
    found = random.binomial(true, random.beta(6, 1.5, size)) + random.poisson(0.1 * mean, size)
    return found, true


@pytest.mark.parametrize("checked", [5, 10, 20])
@pytest.mark.parametrize("mean", [0.2, 3, 60])
def test_the_interval_holds_the_truth(mean, checked):
    random = np.random.default_rng(0)
    found, true = collection(random, mean)
    held = []
    for _ in range(400):
        sample, others = np.split(random.permutation(len(true)), [checked])
        low, high = Correction(found[sample], true[sample], found[others]).interval
        held.append(low <= true[others].sum() <= high)
    assert np.mean(held) >= 0.95


def test_it_is_far_narrower_than_counting_the_sample_by_hand():
    found, true = collection(np.random.default_rng(0), 60)
    low, high = Correction(found[:20], true[:20], found[20:]).interval
    by_hand = 2 * 2.09 * true.std() / np.sqrt(20) * len(true)
    assert high - low < 0.6 * by_hand


def test_a_flawless_sample_allows_for_misses_as_the_rule_of_three_does():
    ones = np.ones(20, int)
    low, high = Correction(ones, ones, np.ones(2000, int)).interval
    assert low < 2000 and 3 / 20 <= high / 2000 - 1 < 4 / 20


def test_a_seldom_seen_class_may_hide_in_crowds_and_a_well_known_one_may_not():
    training = np.array([[12, 1, 0]] * 29 + [[12, 1, 1]])
    none = np.zeros(20, int)
    _, known, rare = (Correction(none, none, none, c).interval[1] for c in crowding(training))
    assert rare > 2.5 * known


def test_objects_that_the_model_never_finds_are_estimated_from_the_sample_alone():
    correction = Correction(np.zeros(10, int), np.full(10, 3), np.zeros(100, int))
    assert correction.estimates.sum() == pytest.approx(300)


def test_checking_as_many_more_as_advised_halves_the_interval():
    random = np.random.default_rng(1)
    found, true = collection(random, 60)
    ratios = []
    for _ in range(100):
        f, t = np.array([found, true])[:, random.permutation(len(true))]
        first = Correction(f[:20], t[:20], f[20:])
        size = 20 + first.more_to_halve
        second = Correction(f[:size], t[:size], f[size:])
        ratios.append(np.ptp(second.interval) / np.ptp(first.interval))
    assert np.median(ratios) == pytest.approx(0.5, abs=0.1)
