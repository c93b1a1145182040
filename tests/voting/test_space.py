from types import SimpleNamespace

import numpy as np
import pytest

from houghforest.data import boxes
from houghforest.voting.cells import Cells, Tree
from houghforest.voting.leaves import ABSENT, mean_votes
from houghforest.voting.published.codebook import AREA_POWER, Codebook, LeafVotes, Voters
from houghforest.voting.published.fusion import USUAL_WEIGHT, WEIGHTS, choose_weights, fuse
from houghforest.voting.published.space import Shapes, smooth

SQUARE_AND_WIDE = Shapes(np.array([16.0]), np.array([0, 0]), np.array([0, np.log(4)]))


def test_casting_equals_adding_up_each_vote():
    random = np.random.default_rng(0)
    starts = np.array([0, 5, 5, 17, 30], np.int32)
    moves = np.c_[random.uniform(-9, 9, (30, 2)), random.random(30)].astype(np.float32)
    votes = LeafVotes(starts, random.integers(0, 2, 30, np.uint16), moves)
    leaves = np.c_[random.integers(0, 4, 50), random.integers(ABSENT, 4, (50, 2))].astype(np.int32)
    voters = Voters(random.integers(0, (20, 12), (50, 2)) + 0.5, leaves, 4, 1.3)
    book = Codebook(random.random((4, 6), np.float32), (votes,))

    naive = np.zeros((2, 12, 20), np.float32)
    for point, own in zip(voters.points, leaves, strict=True):
        for leaf in own[own != ABSENT]:
            for vote in range(*starts[leaf : leaf + 2]):
                x, y = np.floor(point + moves[vote, :2]).astype(int)
                if 0 <= x < 20 and 0 <= y < 12:
                    naive[votes.planes[vote], y, x] += 4 * moves[vote, 2] / sum(own != ABSENT)
    (heights,) = book.cast(voters, SQUARE_AND_WIDE, (20, 12))
    assert heights == pytest.approx(smooth(naive, 1.3) / 16 ** (2 * AREA_POWER), abs=1e-7)
    means = [book.means[own[own != ABSENT], :2].mean(0) for own in leaves]
    assert mean_votes(book.means, leaves).shares == pytest.approx(np.array(means), abs=1e-6)


def test_a_leaf_of_left_and_right_edges_keeps_both_and_aspect_stretches_them():
    sides = np.log([16 * 2**0.5, 16 / 2**0.5])
    vectors = np.array([[0.9, 0, *sides]] * 3 + [[-0.9, 0, *sides], [0, 0, 0, 0]], np.float32)
    classes, zeros = np.array([1, 1, 1, 1, 0]), np.zeros(5, int)
    cells = Cells(np.array([0, 5]), classes, vectors, zeros, np.ones(5), zeros)
    book = Codebook.of(
        cells, Tree(SimpleNamespace(leaf_count=1), np.arange(5), zeros), SQUARE_AND_WIDE
    )
    (votes,) = book.votes
    assert book.means[0, :2] == pytest.approx([0.2, 0.8])
    assert votes.planes.tolist() == [0, 0, 1, 1]
    assert votes.moves[:, 0] == pytest.approx([-7.2, 7.2, -14.4, 14.4])
    assert votes.moves[1, 2] == pytest.approx(3 * votes.moves[0, 2])


def test_a_peak_is_placed_between_bins_and_takes_its_planes_aspect():
    y, x = np.indices((30, 40)) + 0.5
    bump = np.exp(-((x - 20.8) ** 2 + (y - 11.3) ** 2) / 8)
    xyxy, class_id, _ = SQUARE_AND_WIDE.peaks(0, np.stack([bump / 4, bump], dtype=np.float32))
    assert class_id.tolist() == [0]
    assert boxes.centres(xyxy)[0] == pytest.approx([20.8, 11.3], abs=0.05)
    assert boxes.sides(xyxy)[0] == pytest.approx([32, 8], rel=0.01)


def test_fusion_is_a_weighted_geometric_mean():
    one, two = np.array([4.0, 9, 0]), np.array([1.0, 4, 0])
    for weight, fused in (0, one), (1, two), (0.5, [2, 6, 0]):
        assert fuse(one, two, weight) == pytest.approx(fused)


def test_a_class_takes_its_own_best_weight_unless_it_has_few_objects():
    best = np.array([0.1, 0.9, 0.0])
    precisions = 0.9 - 0.5 * np.abs(WEIGHTS[:, None] - best)
    common, other, rare = choose_weights(precisions, np.array([200, 200, 1]))
    assert (common, other) == (0.1, 0.9)
    assert rare == pytest.approx(USUAL_WEIGHT, abs=0.11)
