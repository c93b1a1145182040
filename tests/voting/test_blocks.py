from types import SimpleNamespace

import numpy as np
import pytest

from houghforest.voting.published.blocks import COMPONENTS, BlockReader

ROWS, COLUMNS, TREES, SPACING = 9, 12, 3, 2


@pytest.fixture
def reader():
    random = np.random.default_rng(0)
    merged = random.integers(0, 8, 50, np.uint16)
    return BlockReader(merged, random.standard_normal((TREES, 8, COMPONENTS), np.float32), SPACING)


@pytest.fixture
def leaves():
    return np.random.default_rng(1).integers(0, 50, (ROWS, COLUMNS, TREES), np.int32)


def windows(reader, leaves, valid, cells):
    leaf_map = SimpleNamespace(grid=SimpleNamespace(valid=valid), leaves=leaves.reshape(-1, TREES))
    return reader.windows(leaf_map, 0, cells)


def test_a_group_is_the_components_of_each_blocks_histograms(reader, leaves):
    padded = np.pad(reader.merged[leaves], [(1, 1), (1, 1), (0, 0)], "edge")

    def block(y, x):
        y, x = np.clip(y, 0, ROWS - 1), np.clip(x, 0, COLUMNS - 1)
        own = padded[y : y + 3, x : x + 3].reshape(9, TREES)
        counts = np.array([np.bincount(tree, minlength=8) for tree in own.T])
        return np.tensordot(counts, reader.basis)

    steps = -SPACING, 0, SPACING
    naive = [
        np.concatenate([block(y + down, x + across) for down in steps for across in steps])
        for y, x in np.ndindex(ROWS, COLUMNS)
    ]
    found = windows(reader, leaves, np.ones((ROWS, COLUMNS), bool), np.arange(ROWS * COLUMNS))
    assert found == pytest.approx(np.array(naive), abs=1e-4)


def test_cells_without_data_have_no_say(reader, leaves):
    valid = np.ones((ROWS, COLUMNS), bool)
    valid[:, 7:] = False
    other, cells = np.where(valid[..., None], leaves, 0), np.flatnonzero(valid)
    assert np.array_equal(*(windows(reader, x, valid, cells) for x in (leaves, other)))
