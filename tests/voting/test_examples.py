import numpy as np
import pytest

from houghforest.data import boxes
from houghforest.features.views import Grid
from houghforest.runtime import Workers
from houghforest.voting import network
from houghforest.voting.examples import (
    BACKGROUND,
    FOLDS,
    UNUSED,
    Cells,
    Example,
    Labels,
    decode,
    encode,
)

VALID = np.ones((8, 12), bool)


def labels(xyxy, ignore=(), fold=0):
    count, folds = len(xyxy), np.full(VALID.shape, fold)
    ids = np.zeros(count, int), np.arange(count)
    return Labels(boxes.as_boxes(xyxy), *ids, boxes.as_boxes(ignore), folds)


def test_box_vectors_decode_to_their_boxes():
    random = np.random.default_rng(0)
    points = random.uniform(0, 30, (50, 2))
    xyxy = boxes.from_centres(random.uniform(0, 30, (50, 2)), random.uniform(0.1, 20, (50, 2)))
    assert decode(points, encode(points, xyxy)) == pytest.approx(xyxy)


def test_a_tiny_box_inside_a_large_one_still_gets_a_cell():
    owners = labels([[0, 0, 8, 8], [2.9, 3.9, 3.1, 4.1]]).owners(VALID).reshape(VALID.shape)
    assert (owners[3:5, 2:4] == 1).all()
    assert owners[0, 0] == 0
    assert (owners[:, 8:] == BACKGROUND).all()


def test_ignored_and_invalid_cells_are_unused_but_objects_in_ignored_areas_count():
    valid = VALID.copy()
    valid[:, -1] = False
    owners = labels([[1, 1, 3, 3]], ignore=[[0, 0, 4, 8]]).owners(valid).reshape(VALID.shape)
    assert owners[2].tolist() == [UNUSED, 0, 0, UNUSED, *[BACKGROUND] * 7, UNUSED]


def test_a_tree_never_draws_from_its_own_fold():
    grid = Grid(np.zeros((*VALID.shape, 2), np.float32), np.zeros((*VALID.shape, 3)), VALID)
    cells = Cells.of([Example(grid, labels([[1, 1, 5, 5]], fold=k)) for k in range(FOLDS)], 1)
    for tree, drawn in enumerate(cells.draw(30, np.random.default_rng(0).spawn(2 * FOLDS))):
        assert set(cells.folds[drawn]) == set(range(FOLDS)) - {tree % FOLDS}
        assert np.bincount(cells.classes[drawn]).tolist() == [30, 30]


def test_network_learns_a_curve_and_its_members_do_not_see_their_fold():
    random = np.random.default_rng(0)
    rows = random.normal(3, 1, (900, 16)).astype(np.float32)
    folds = np.arange(900) % FOLDS
    classes = np.where(folds == 0, 2, np.abs(rows[:, 0] - 3) > 0.7)
    rows[:, 1] = 3 * (folds == 0)
    targets = np.eye(3, dtype=np.float32)[classes]
    net = network.Network.train(rows, targets, np.ones(900), folds, 300, Workers(1), random)
    unseen = net(rows, folds).argmax(1)
    assert (unseen == classes)[folds > 0].mean() > 0.8
    assert not (unseen == 2)[folds == 0].any()
    assert (net(rows).argmax(1) == classes).mean() > 0.8
