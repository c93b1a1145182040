import numpy as np
import pytest

from houghforest.data import boxes
from houghforest.tiling.results import decode, encode
from houghforest.tiling.views import Grid
from houghforest.training.folds import FOLDS
from houghforest.training.labels import BACKGROUND, UNUSED, Example, ViewLabels
from houghforest.voting.cells import Cells
from houghforest.voting.parts import learn_parts

VALID = np.ones((8, 12), bool)


def labels(xyxy, ignore=(), fold=0):
    count, folds = len(xyxy), np.full(VALID.shape, fold)
    ids = np.zeros(count, int), np.arange(count)
    return ViewLabels(boxes.as_boxes(xyxy), *ids, boxes.as_boxes(ignore), folds)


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


def test_the_parts_of_a_fold_are_fitted_without_it():
    random = np.random.default_rng(0)

    def example(fold):
        features = random.standard_normal((*VALID.shape, 12), np.float32)
        return Example(Grid(features, None, VALID), labels([[1, 1, 7, 7]], fold=fold))

    others = [example(1), example(2)]
    before, after = (learn_parts([example(0), *others]) for _ in range(2))
    unchanged = [np.array_equal(a.basis, b.basis) for a, b in zip(before, after, strict=True)]
    assert unchanged == [True, False, False]
