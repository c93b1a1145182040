import math

import numpy as np
import pytest

from houghforest.field import bounds

DRAWS = 400_000


def test_leaf_margin_matches_routing_at_random():
    rng = np.random.default_rng(0)
    routing_margin = rng.choice([0.4, 0.2], DRAWS)
    routed, labelled = rng.random(DRAWS) < 0.5 + routing_margin, rng.random(DRAWS) < 0.5 + 0.4
    assert np.mean(routed == labelled) - 0.5 == pytest.approx(
        bounds.leaf_margin(0.4, 0.2), abs=3e-3
    )


def test_pair_margin_matches_two_independent_regions():
    both = (np.random.default_rng(0).random((2, DRAWS)) < 0.8).all(0)
    assert both.mean() - 0.5 == pytest.approx(bounds.pair_margin(0.3), abs=3e-3)
    with pytest.raises(ValueError, match=r"0\.207"):
        bounds.pair_margin(0.2)


@pytest.mark.parametrize("margin", [0.02, 0.05, 0.1])
def test_independent_votes_err_less_often_than_the_bounds(margin):
    rng = np.random.default_rng(0)
    for votes, rate in [
        (300, bounds.region_rate(margin, trees=10, leaf_size=30)),
        (45, bounds.pair_rate(margin, trees=10, leaf_size=30)),
    ]:
        wrong = np.mean(rng.binomial(votes, 0.5 + margin, DRAWS) <= votes / 2)
        assert math.exp(-rate) / 20 < wrong <= math.exp(-rate)


@pytest.mark.parametrize("rates", [(0.5, 0.2, 1.0), (2.0, 1.0, 0.3), (4.0, 0.7, 2.0)])
def test_theorems_match_products_of_exponentials(rates):
    draws = np.random.default_rng(0).exponential(1 / np.array(rates), (DRAWS, 3))
    two, three = np.mean(draws[:, :2].prod(1) >= 1), np.mean(draws.prod(1) >= 1)
    assert bounds.class_error(*rates[:2]) == pytest.approx(two, abs=3e-3)
    assert bounds.instance_error(*rates) == pytest.approx(three, abs=3e-3)


def test_no_margin_bounds_nothing():
    assert bounds.class_error(0, 3) == 1
    assert bounds.instance_error(2, 3, 0) == pytest.approx(1)
