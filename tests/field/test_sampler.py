import itertools
from collections import Counter

import numpy as np
import pytest

from houghforest.field.sampler import Chain, Field, Labelling, log_posterior, most_probable


def random_field(nodes, countable, seed, strength=0.5, tables=1):
    rng = np.random.default_rng(seed)
    edges = rng.permuted(list(itertools.combinations(range(nodes), 2)), axis=1)
    classes = len(countable)
    return Field(
        unary=rng.normal(size=(1, nodes, classes)).repeat(tables, 0),
        edges=edges,
        pair=rng.normal(0, strength, (1, len(edges), classes, classes)).repeat(tables, 0),
        together=rng.normal(0, strength, (1, len(edges), classes)).repeat(tables, 0),
        cut_cost=rng.uniform(0, 4, len(edges)),
        countable=np.array(countable),
        groups=rng.integers(0, 2, nodes),
    )


def name(labelling):
    """A state, whatever its owners' numbers."""
    owners = labelling.owners.tolist()
    return tuple(labelling.classes.tolist()), tuple(owners.index(owner) for owner in owners)


def every_state(nodes, countable):
    states = [([], [])]
    for node in range(nodes):
        fresh = [(y, len(countable) + node if many else y) for y, many in enumerate(countable)]
        states = [
            ([*classes, label], [*owners, owner])
            for classes, owners in states
            for label, owner in {*fresh, *zip(classes, owners, strict=True)}
        ]
    return [Labelling(np.array(classes), np.array(owners)) for classes, owners in states]


def naive_log_posterior(field, labelling):
    classes, owners = labelling
    total = sum(field.unary[0, node, label] for node, label in enumerate(classes))
    for edge, (i, j) in enumerate(field.edges):
        total += field.pair[0, edge, classes[i], classes[j]]
        total += field.together[0, edge, classes[i]] * (owners[i] == owners[j])
    return total


@pytest.mark.parametrize(
    ("nodes", "countable", "temperature"),
    [
        (5, [False, False, False], 1),
        (6, [False, True], 1),
        (5, [False, True, True], 0.6),
        (5, [True], 1),
    ],
)
def test_visits_follow_the_exact_posterior(nodes, countable, temperature):
    field = random_field(nodes, countable, seed=nodes)
    states = every_state(nodes, countable)
    exact = np.exp([naive_log_posterior(field, state) / temperature for state in states])
    exact /= exact.sum()
    chain, visits, sweeps = Chain(field, np.random.default_rng(0)), Counter(), 60_000
    for _ in range(sweeps):
        chain.sweep(temperature)
        visits[name(chain.labelling)] += 1
    seen = np.array([visits[name(state)] for state in states]) / sweeps
    assert seen.sum() == pytest.approx(1)
    assert np.abs(seen - exact).sum() / 2 < 0.05


@pytest.mark.parametrize("seed", range(5))
def test_cooling_finds_the_most_probable_state(seed):
    field = random_field(5, [False, True], seed)
    best = max(naive_log_posterior(field, state) for state in every_state(5, [False, True]))
    found = most_probable(field, np.random.default_rng(0), restarts=10)
    assert log_posterior(field, found) == pytest.approx(best)


def test_a_mean_of_ratios_over_identical_trees_is_the_plain_ratio():
    chains = [
        Chain(random_field(6, [False, True], 0, tables=tables), np.random.default_rng(1))
        for tables in (1, 3)
    ]
    for _ in range(50):
        for chain in chains:
            chain.sweep()
        assert name(chains[0].labelling) == name(chains[1].labelling)


def test_a_lone_node_takes_its_best_class():
    field = Field.potts(np.array([[0.0, 2.0]]), np.zeros((0, 2), int), np.zeros(0))
    assert most_probable(field, np.random.default_rng(0)).classes.tolist() == [1]
