import numpy as np
import pytest

from houghforest.data import boxes
from houghforest.field import potentials
from houghforest.field.potentials import Evidence
from houghforest.field.sampler import Labelling, log_posterior, most_probable
from houghforest.field.votes import group_votes
from houghforest.regions.relations import FAR, TOUCHING

CHAIN = np.array([[0, 1], [1, 2], [2, 3]])


def evidence(belief, pairs, overlap=0.5, agreement=(0, 0, 0), countable=(False, False)):
    """Four regions in a row, with the same counts on every edge."""
    counts = np.tile(np.float32(pairs), (1, 3, 1, 1))
    return Evidence(
        classes=np.arange(2),
        countable=np.array(countable),
        belief=(chances := np.float32([[[1 - p, p] for p in belief]])),
        unary=chances,
        edges=CHAIN,
        relations=np.full(3, TOUCHING),
        pairs=counts,
        overlaps=overlap * np.einsum("teyy->tey", counts),
        agreement=np.array(agreement),
        groups=np.zeros(4, int),
    )


def best(field):
    return most_probable(field, np.random.default_rng(0))


def test_leaves_that_never_met_leave_the_forests_verdict():
    unseen = evidence([0.9, 0.4, 0.9, 0.1], np.zeros((2, 2)))
    np.testing.assert_allclose(unseen.joint(), unseen.independent(), rtol=1e-6)
    for field in potentials.weighted_field(unseen, np.ones(3)), potentials.published_field(unseen):
        assert best(field).classes.tolist() == [1, 0, 1, 0]


def test_neighbours_that_always_agreed_overrule_a_doubtful_region():
    seen = evidence([0.9, 0.4, 0.9, 0.9], 50 * np.eye(2))
    assert best(potentials.weighted_field(seen, np.ones(3))).classes.tolist() == [1, 1, 1, 1]
    assert best(potentials.weighted_field(seen, np.zeros(3))).classes.tolist() == [1, 0, 1, 1]


def test_votes_part_two_instances_that_touch():
    seen = evidence([0.99] * 4, np.diag([0, 50]), 0.8, (0.9, 0.05, 0.9), (False, True))
    a, b, c, d = best(potentials.weighted_field(seen, np.ones(3))).owners
    assert a == b != c == d


def test_the_published_field_is_the_product_of_equation_4():
    seen = evidence([0.9, 0.6, 0.7, 0.2], [[4, 1], [2, 8]], 0.7, countable=(False, True))
    joint, same = seen.joint()[0], seen.same_instance()[0, :, 1]
    assert same == pytest.approx(0.7, abs=0.01)
    product = 0.9 * 0.6 * 0.7 * 0.8 * joint[0, 1, 1] * joint[1, 1, 1] * joint[2, 1, 0]
    state = Labelling(np.array([1, 1, 1, 0]), np.array([5, 5, 6, 0]))
    found = log_posterior(potentials.published_field(seen), state)
    assert found == pytest.approx(np.log(product * same[0] * (1 - same[1])), rel=1e-5)


def test_every_near_pair_is_an_edge_and_far_ones_grow_linearly():
    relations = np.full((400, 400), FAR)
    relations[np.arange(399), np.arange(1, 400)] = TOUCHING
    edges = potentials.choose_edges(relations, np.random.default_rng(0))
    assert (np.diff(edges) == 1).sum() == 399
    assert len(edges) - 399 == pytest.approx(400 * potentials.FAR_EDGES, rel=0.1)


def test_only_a_relation_that_informs_gets_weight():
    rng = np.random.default_rng(0)
    heard = rng.normal(size=(5000, 3, 4))
    truth = (heard @ [1, 0, 2, 0] + rng.gumbel(size=(5000, 3))).argmax(1)
    assert potentials.learn_weights(heard, truth, np.ones(5000)) == pytest.approx(
        [0, 2, 0], abs=0.2
    )


def test_votes_for_one_box_start_as_one_instance():
    votes = boxes.as_boxes([[0, 0, 10, 10], [30, 0, 40, 10], [1, 0, 11, 10], [31, 1, 40, 10]])
    a, b, c, d = group_votes(boxes.iou(votes, votes), np.ones(4))
    assert a == c != b == d
    assert group_votes(boxes.iou(votes, votes), np.zeros(4)).tolist() == [0] * 4
