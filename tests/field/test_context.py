import numpy as np

from houghforest.field.context import FIRST_WEIGHTS, POOLS, fit_weights
from houghforest.field.samples import thinned

WHOLES = list(POOLS).index("wholes")


def fitted(variant):
    """Only the wholes know the class, and the last class has no samples."""
    random = np.random.default_rng(0)
    truth, terms = random.integers(2, size=2000), random.normal(size=(2000, 3, len(FIRST_WEIGHTS)))
    terms[np.arange(2000), truth, WHOLES] += 2
    return fit_weights(np.float32(terms), truth, np.ones(2000), variant)


def test_the_relation_that_informs_gets_the_weight_and_an_unseen_class_no_shift():
    weights, shifts = fitted(3)
    assert weights[WHOLES] > 1
    assert np.abs(np.delete(weights, WHOLES)).max() < 0.2
    assert shifts[2] == 0


def test_a_variant_is_deaf_to_relations_that_it_does_not_know():
    assert fitted(2)[0][WHOLES] == 0


def test_thinning_keeps_the_total_weight():
    random = np.random.default_rng(0)
    weights = random.exponential(size=50_000)
    kept = thinned(weights, 5000, random)
    assert np.count_nonzero(kept) < 5300
    np.testing.assert_allclose(kept.sum(), weights.sum(), rtol=0.05)
