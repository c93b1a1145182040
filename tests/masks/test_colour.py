import numpy as np
import pytest

from houghforest.masks.colour import nearby_likeness, snap_to_edges


def test_nearby_likeness_matches_a_table_of_all_pairs():
    rng = np.random.default_rng(0)
    places, colours, masses = (2 * rng.random((rows, 37), np.float32) for rows in (2, 4, 3))
    apart, unlike = (((x[:, :, None] - x[:, None]) ** 2).sum(0) for x in (places, colours))
    nearness = (1 - apart).clip(0) ** 4
    near, alike = nearby_likeness(places, colours, masses)
    np.testing.assert_allclose(near, nearness @ masses.T, rtol=1e-4)
    np.testing.assert_allclose(alike, nearness / (1 + unlike) ** 2 @ masses.T, rtol=1e-4)


@pytest.mark.parametrize("radius", [1, 3])
def test_snapping_matches_a_loop_over_the_pixels(radius):
    rng = np.random.default_rng(0)
    belief, colours = rng.random((5, 9)), rng.random((5, 9, 3))
    snapped, steps = snap_to_edges(belief, colours, radius), np.arange(-radius, radius + 1)
    for y, x in np.ndindex(belief.shape):
        near = np.ix_((y + steps).clip(0, 4), (x + steps).clip(0, 8))
        likeness = 1 / (1 + ((colours[near] - colours[y, x]) ** 2).sum(2)) ** 2
        assert snapped[y, x] == pytest.approx(np.average(belief[near], weights=likeness), rel=1e-4)
