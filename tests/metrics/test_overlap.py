import numpy as np
import pytest

from houghforest.data import boxes
from houghforest.metrics.overlap import best_overlap, neighbours


@pytest.mark.parametrize("seed", range(3))
def test_sparse_overlaps_equal_the_table_of_all_pairs(seed):
    random = np.random.default_rng(seed)
    first, second = (
        boxes.from_centres(random.uniform(0, 200, (n, 2)), random.uniform(1, 12, (n, 2)))
        for n in (600, 300)
    )
    table, (best, which) = boxes.iou(first, second), best_overlap(first, second)
    assert best == pytest.approx(table.max(1))
    assert np.array_equal(which, np.where(best > 0, table.argmax(1), -1))
    touching = [np.flatnonzero(row).tolist() for row in boxes.iou(first, first)]
    assert [each.tolist() for each in neighbours(first)] == touching
