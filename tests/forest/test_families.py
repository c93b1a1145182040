import numpy as np
import pytest

from houghforest.forest import Coordinates, Forest, Growth, Targets, grow
from houghforest.forest.differences import PixelDifferences
from houghforest.forest.histograms import NO_LEAF, TEAM, LeafHistograms, cut, pack

SIDE = 4


def path(forest, root, respond):
    """The sides taken from the root, and the leaf reached."""
    link, sides = root, []
    while link >= 0:
        sides.append(int(respond(link) >= forest.thresholds[link]))
        link = forest.children[link, sides[-1]]
    return tuple(sides), ~link


def tree_on(family, classes, seed=0):
    samples, random = np.arange(len(classes)), np.random.default_rng(seed)
    return grow(family, Targets.of(classes), samples, Growth(8, 5, tests=200), random)


@pytest.fixture(scope="module")
def patches():
    """Patches of two images of unequal width, copied out, and the family that reads them."""
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, (30, width, 2), np.uint8) for width in (21, 34)]
    corners = [random.integers(0, (x.shape[1] - SIDE + 1, 27), (300, 2)) for x in images]
    pairs = zip(images, corners, strict=True)
    copies = [image[y : y + SIDE, x : x + SIDE] for image, own in pairs for x, y in own]
    return np.array(copies, int), PixelDifferences.of(images, corners, SIDE)


def test_pixel_differences_route_patches_as_their_copies_do(patches):
    copies, family = patches
    classes = copies[:, 0, 1, 1] > copies[:, 3, 2, 1]
    tree = tree_on(family, classes)
    leaves = tree.leaves(family, np.arange(len(copies)))[:, 0]

    def naive(patch):
        flat, terms = patch.reshape(SIDE, -1), tree.terms
        return path(tree, tree.roots[0], lambda n: flat[*terms[n, :2]] - flat[*terms[n, 2:]])[1]

    assert leaves.tolist() == list(map(naive, copies))
    assert (tree.terms[:, 1] % 2 == tree.terms[:, 3] % 2).all()
    majority = np.bincount(leaves, classes) / np.bincount(leaves) > 0.5
    assert np.mean(majority[leaves] == classes) > 0.9


def test_nothing_outside_a_patch_or_its_image_can_be_read(patches):
    copies, family = patches
    tree = tree_on(family, copies[:, 0, 0, 0] > 128)
    PixelDifferences.check(tree, SIDE, 2)
    tree.terms[0, 2] = SIDE
    with pytest.raises(ValueError, match="outside its patch"):
        PixelDifferences.check(tree, SIDE, 2)
    with pytest.raises(ValueError, match="inside its image"):
        PixelDifferences.of([np.zeros((6, 6, 2), np.uint8)], [np.array([[3, 0]])], SIDE)


@pytest.mark.parametrize(("places", "oblique"), [(9, True), (49, True), (169, False)])
def test_leaf_histogram_tests_equal_dense_histograms(places, oblique):
    random = np.random.default_rng(places)
    names = np.array([0, 1, 2, 255, 256, 0x4000, NO_LEAF - 1])
    leaves = random.choice(names, (400, places, TEAM))
    leaves[random.random((400, places)) < 0.2] = NO_LEAF
    family = LeafHistograms.of(pack(leaves), NO_LEAF, oblique)
    tree = tree_on(family, (leaves[..., 1:3] == 256).mean((1, 2)) > 0.11)
    reached = tree.leaves(family, np.arange(400))[:, 0]

    def naive(window, shift):
        known = window[window[:, 0] != NO_LEAF]
        return lambda n: (known == tree.terms[n]).mean(0) @ tree.weights[n] + shift

    # A response may equal its threshold, where rounding decides.
    for window, leaf in zip(leaves, reached, strict=True):
        assert leaf in [path(tree, tree.roots[0], naive(window, x))[1] for x in (-1e-6, 1e-6)]
    assert tree.leaf_count > 2
    assert np.count_nonzero(tree.weights, axis=1).max() == (TEAM if oblique else 1)


@pytest.mark.parametrize("depth", [1, 3, 20])
def test_cutting_merges_the_leaves_whose_paths_begin_alike(depth):
    rows = np.random.default_rng(0).random((500, 3), np.float32)
    family = Coordinates(rows)
    forest = Forest.join([tree_on(family, rows.sum(1) > 1.5, seed) for seed in range(2)])
    merged = cut(forest, depth)
    for root in forest.roots:
        walks = [path(forest, root, lambda n, row=row: row[forest.terms[n, 0]]) for row in rows]
        pairs = {(sides[:depth], merged[leaf]) for sides, leaf in walks}
        assert len({start for start, _ in pairs}) == len(pairs)
        assert sorted(number for _, number in pairs) == list(range(len(pairs)))
