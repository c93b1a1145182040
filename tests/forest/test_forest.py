from itertools import pairwise

import numpy as np
import pytest

from houghforest.forest import Coordinates, Directions, Forest, Growth, Targets, Trial, grow
from houghforest.forest.directions import fit_direction
from houghforest.forest.targets import BINS, best_threshold
from houghforest.jit import random_state
from houghforest.runtime import Workers

FAMILIES = pytest.mark.parametrize("family", [Coordinates, Directions])


def problem(seed, count=1500):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 9)).astype(np.float32)
    classes = (rows[:, 0] > 0) * (1 + (rows[:, 1] > 0))
    return rows, Targets.of(classes, rows[:, 2:4])


def forest_of(proposals, targets, jobs=1, **growth):
    samples = np.arange(len(targets.classes))
    randoms = np.random.default_rng(0).spawn(3)
    trees = Workers(jobs).map(
        lambda random: grow(proposals, targets, samples, Growth(**growth), random), randoms
    )
    return Forest.join(trees)


def naive_leaves(forest, proposals, samples):
    def walk(sample, link):
        while link >= 0:
            response = proposals.respond(sample, forest.terms, forest.weights, link)
            link = forest.children[link, int(response >= forest.thresholds[link])]
        return ~link

    return [[walk(sample, root) for root in forest.roots] for sample in samples]


def naive_impurity(labels, vectors):
    groups = [vectors[labels == label] for label in np.unique(labels)]
    if vectors.shape[1]:
        return sum(((group - group.mean(0)) ** 2).sum() for group in groups)
    return -sum(len(group) * np.log(len(group) / len(labels)) for group in groups)


@pytest.mark.parametrize("width", [0, 3])
@pytest.mark.parametrize("seed", range(5))
def test_threshold_is_the_best_of_the_bin_borders(seed, width):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 3, 200, np.int32)
    vectors = random.normal(size=(200, width)).astype(np.float32)
    responses = (labels + vectors.sum(1) + random.normal(size=200)).astype(np.float32)
    gains = {}
    for border in np.linspace(responses.min(), responses.max(), BINS + 1)[1:-1]:
        sides = responses < border, responses >= border
        if min(map(np.sum, sides)) >= 10:
            after = sum(naive_impurity(labels[side], vectors[side]) for side in sides)
            gains[border] = naive_impurity(labels, vectors) - after
    n = np.arange(201)
    tally = np.empty((BINS, 3, 1 + width), np.float32)
    found = best_threshold(responses, labels, vectors, tally, n * np.log(n.clip(1)), 10.0)
    assert found == pytest.approx((max(gains.values()), max(gains, key=gains.get)), rel=1e-3)


def test_direction_is_the_ridge_solution():
    rows, _ = problem(0, 301)
    target = (rows @ np.arange(9) + 5).astype(np.float32)[:, None]
    trial = Trial(np.arange(301, dtype=np.int32), np.zeros(301, np.int32), 1, target)
    weights = np.empty(9, np.float32)
    fit_direction(rows, trial, 1.0, 30.0, 9, random_state(np.random.default_rng(0)), weights)
    centred = rows - rows.mean(0)
    scatter = centred.T @ centred + 30 * np.eye(9)
    expected = np.linalg.solve(scatter, centred.T @ target[:, 0])
    assert abs(weights @ expected) / np.linalg.norm(expected) == pytest.approx(1, abs=1e-5)


@FAMILIES
def test_descent_equals_a_walk_node_by_node(family):
    rows, targets = problem(1)
    forest, fresh = forest_of(family(rows), targets, tests=4), family(problem(2, 300)[0])
    samples = np.arange(300)[::-1]
    assert forest.leaves(fresh, samples).tolist() == naive_leaves(forest, fresh, samples)


@FAMILIES
def test_leaves_are_pure_and_their_boxes_agree(family):
    rows, targets = problem(3)
    leaves = forest_of(family(rows), targets, tests=8, leaf=8).leaves(family(rows), np.arange(1500))
    for reached in leaves.T:
        groups = [np.flatnonzero(reached == leaf) for leaf in np.unique(reached)]
        assert min(map(len, groups)) >= 8
        assert sum(np.bincount(targets.classes[g]).max() for g in groups) > 0.93 * 1500
        objects = [g[targets.classes[g] > 0] for g in groups]
        spread = sum(naive_impurity(targets.classes[g], targets.vectors[g]) for g in objects)
        assert spread < 0.3 * 2 * (targets.classes > 0).sum()
    assert all(a.max() < b.min() for a, b in pairwise(leaves.T))


@FAMILIES
def test_threads_do_not_change_trees(family):
    rows, targets = problem(4)
    one, four = (forest_of(family(rows), targets, jobs, tests=4) for jobs in (1, 4))
    assert all(map(np.array_equal, one, four))


@FAMILIES
@pytest.mark.parametrize("count", [0, 1, 100])
def test_samples_that_cannot_be_told_apart_give_a_single_leaf(family, count):
    proposals = family(np.ones((count, 4), np.float32))
    forest = forest_of(proposals, Targets.of(np.arange(count) % 2), tests=2)
    assert forest.leaves(proposals, np.arange(count)).tolist() == [[0, 1, 2]] * count


def test_check_refuses_what_a_walk_could_not_survive():
    rows, targets = problem(5)
    forest = forest_of(Coordinates(rows), targets, depth=3)
    assert forest.leaf_count <= 3 * 8
    forest.check((1, 0), range(9))
    for broken in (
        forest._replace(children=np.zeros_like(forest.children)),
        forest._replace(roots=forest.roots + 99),
        forest._replace(terms=forest.terms + 9),
        forest._replace(thresholds=forest.thresholds[1:]),
    ):
        with pytest.raises(ValueError, match=r"forest|feature"):
            broken.check((1, 0), range(9))
