import itertools

import numpy as np
import pytest

from houghforest.data import boxes
from houghforest.field.samples import RegionSamples
from houghforest.field.statistics import LeafStatistics
from houghforest.regions.relations import FAR, PART_OF, SAME, TOUCHING, WHOLE_OF

TREES, LEAVES_A_TREE, CLASSES = 3, 4, 4


def random_leaves(rng, count):
    return np.int32(
        rng.integers(0, LEAVES_A_TREE, (count, TREES)) + LEAVES_A_TREE * np.arange(TREES)
    )


def random_image(rng, regions):
    upper = np.triu(rng.choice([FAR, TOUCHING, PART_OF], (regions, regions)), 1)
    relations = upper + np.where(upper == PART_OF, WHOLE_OF, upper).T + SAME * np.eye(regions)
    count = regions + 2
    xyxy = boxes.from_centres(rng.uniform(0, 9, (count, 2)), rng.uniform(4, 9, (count, 2)))
    labels = rng.integers(0, regions, count), rng.integers(0, CLASSES, count), np.ones(count)
    return RegionSamples(*labels, xyxy, xyxy), relations.astype(np.uint8)


@pytest.fixture
def images():
    return [random_image(np.random.default_rng(regions), regions) for regions in (9, 1, 14)]


@pytest.fixture
def statistics(images):
    rng, count = np.random.default_rng(0), sum(len(samples.regions) for samples, _ in images)
    return LeafStatistics.gather(images, random_leaves(rng, count), rng.uniform(0.5, 2, count))


def dense_tables(images, statistics):
    """Psi and Xi as the paper stores them, over every pair of leaves."""
    leaves = TREES * LEAVES_A_TREE
    psi = np.zeros((leaves, leaves, SAME + 1, CLASSES, CLASSES))
    xi = np.zeros(psi.shape[:-1])
    for (samples, relations), start in zip(images, statistics.image_start, strict=False):
        overlap = boxes.iou(samples.boxes, samples.boxes)
        for i, j in itertools.product(range(len(samples.regions)), repeat=2):
            relation = relations[samples.regions[i], samples.regions[j]]
            cell = *statistics.leaves[[start + i, start + j]], relation, samples.classes[i]
            weight = statistics.weights[start + i] * statistics.weights[start + j]
            psi[(*cell, samples.classes[j])] += weight
            xi[cell] += weight * overlap[i, j] * (samples.classes[i] == samples.classes[j])
    return psi, xi


def test_pair_counts_match_dense_tables(images, statistics):
    rng = np.random.default_rng(1)
    leaves, edges = random_leaves(rng, 7), rng.integers(0, 7, (60, 2))
    relations, classes = rng.integers(0, WHOLE_OF, 60).astype(np.uint8), np.array([3, 0, 1])
    cell = leaves[edges[:, 0]].T, leaves[edges[:, 1]].T, relations
    psi, xi = (table[cell][..., classes] for table in dense_tables(images, statistics))
    psi = psi[:, :, classes]
    assert xi.any()
    by_tree = statistics.pair_counts(leaves, edges, relations, classes, by_tree=True)
    pooled = statistics.pair_counts(leaves, edges, relations, classes)
    for dense, each, summed in zip((psi, xi), by_tree, pooled, strict=True):
        np.testing.assert_allclose(each, dense, rtol=1e-4)
        np.testing.assert_allclose(summed[0], dense.sum(0), rtol=1e-4)


def test_class_counts_sum_the_weights_in_each_leaf(statistics):
    counts = statistics.class_counts(TREES * LEAVES_A_TREE, CLASSES)
    for leaf, label in np.ndindex(counts.shape):
        there = (statistics.leaves == leaf).any(1) & (statistics.classes == label)
        assert counts[leaf, label] == pytest.approx(statistics.weights[there].sum())


@pytest.mark.parametrize("name", [name for name in LeafStatistics._fields if name != "boxes"])
def test_damaged_arrays_are_refused(statistics, name):
    limits = TREES * LEAVES_A_TREE, CLASSES, TREES
    statistics.check(*limits)
    array = getattr(statistics, name)
    for damaged in array[:-1], array.astype(np.float64), -np.ones_like(array):
        with pytest.raises(ValueError, match="leaf statistics"):
            statistics._replace(**{name: damaged}).check(*limits)
