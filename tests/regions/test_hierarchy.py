import itertools
from collections import defaultdict

import cv2
import numpy as np
import pytest
from scipy import ndimage

from houghforest.regions import descriptors, relations
from houghforest.regions.basins import find_borders, flood, to_lab
from houghforest.regions.hierarchy import build_hierarchy
from houghforest.regions.textons import WORDS, Textons, filter_responses


@pytest.fixture(scope="module")
def lab():
    blobs = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    return to_lab(cv2.resize(blobs, (83, 61), interpolation=cv2.INTER_CUBIC))


@pytest.fixture(scope="module")
def hierarchy(lab):
    return build_hierarchy(lab, finest_area=150)


@pytest.fixture(scope="module")
def masks(hierarchy):
    return hierarchy.parts.toarray().astype(bool)[:, hierarchy.finest]


def textons_of(lab):
    responses = filter_responses(lab)
    return Textons.learn(responses.reshape(-1, responses.shape[2]), np.random.default_rng(0))


def test_basins_are_connected_and_large_enough():
    basins = flood(np.random.default_rng(0).random((30, 40), np.float32), least_area=9)
    assert np.bincount(basins.ravel()).min() >= 9
    assert basins.max() > 20
    assert all(ndimage.label(basins == basin)[1] == 1 for basin in range(basins.max() + 1))


def test_borders_match_a_walk_over_the_pixels():
    contours = np.random.default_rng(1).random((20, 25), np.float32)
    basins, walked = flood(contours, 6), defaultdict(list)
    for (y, x), (down, across) in itertools.product(np.ndindex(20, 25), [(0, 1), (1, 0)]):
        there = min(y + down, 19), min(x + across, 24)
        if basins[y, x] != basins[there]:
            pair = tuple(sorted([basins[y, x], basins[there]]))
            walked[pair].append((contours[y, x] + contours[there]) / 2)
    borders = find_borders(basins, contours)
    assert len(borders.pairs) == len(walked)
    for pair, length, strength in zip(*borders, strict=True):
        assert length == len(walked[tuple(pair)])
        assert strength == pytest.approx(np.mean(walked[tuple(pair)]), rel=1e-5)


def test_regions_are_distinct_connected_and_nested(hierarchy, masks):
    assert 25 < hierarchy.finest.max() < 83 * 61 / 150
    assert len({mask.tobytes() for mask in masks}) == len(masks)
    assert all(ndimage.label(mask)[1] == 1 for mask in masks)
    for earlier, later in itertools.combinations(masks, 2):
        assert not (earlier & later).any() or later[earlier].all()


def test_a_plain_shape_is_one_of_the_regions():
    image = np.full((80, 80, 3), 40, np.uint8)
    cv2.circle(image, (40, 40), 20, (200, 60, 60), -1)
    hierarchy, disc = build_hierarchy(to_lab(image)), image[..., 0] == 200
    masks = hierarchy.parts.toarray().astype(bool)[:, hierarchy.finest]
    assert max((mask & disc).sum() / (mask | disc).sum() for mask in masks) > 0.9


def test_geometry_matches_the_pixels(hierarchy, masks):
    for mask, area, box, centroid, covariance in zip(
        masks, hierarchy.areas, hierarchy.boxes, *hierarchy.ellipses, strict=True
    ):
        points = np.argwhere(mask)[:, ::-1]
        assert area == len(points)
        assert box.tolist() == [*points.min(0), *points.max(0) + 1]
        np.testing.assert_allclose(centroid, points.mean(0) + 0.5)
        np.testing.assert_allclose(covariance, np.cov(points.T, ddof=0) + np.eye(2) / 12, atol=1e-6)


def test_relations_match_the_masks(hierarchy, masks):
    def naive(one, other):
        if (one == other).all():
            return relations.SAME
        if (one & other).any():
            return relations.PART_OF if other[one].all() else relations.WHOLE_OF
        return relations.TOUCHING if (ndimage.binary_dilation(one) & other).any() else relations.FAR

    assert relations.relate(hierarchy).tolist() == [[naive(a, b) for b in masks] for a in masks]


def test_texton_histograms_match_each_regions_pixels(hierarchy, masks, lab):
    textons = textons_of(lab)
    words = textons.name(filter_responses(lab))
    described = descriptors.describe(hierarchy, lab, textons)
    assert described.shape == (len(masks), 410)
    for mask, row in zip(masks, described, strict=True):
        counts = np.bincount(words[mask[::2, ::2]], minlength=WORDS)
        np.testing.assert_allclose(row[30:280] ** 2, counts / counts.sum(), atol=1e-6)


def test_contour_energy_follows_the_direction_of_stripes():
    stripes = np.tile(np.repeat(np.uint8([0, 255]), 4), (64, 8))
    for image, orientation in [(stripes, 0), (stripes.T, 4)]:
        lab = to_lab(np.dstack([image] * 3))
        energy = descriptors.describe(build_hierarchy(lab), lab, textons_of(lab))[-1, 280:408] ** 2
        assert energy.reshape(16, 8).sum(0)[orientation] == pytest.approx(1, abs=1e-3)


def test_mean_features_match_an_enlarged_grid(hierarchy, masks):
    grid = np.random.default_rng(0).normal(size=(5, 7, 4)).astype(np.float32)
    enlarged = cv2.resize(grid, (83, 61))
    expected = [enlarged[mask].mean(0) for mask in masks]
    np.testing.assert_allclose(descriptors.mean_features(hierarchy, grid), expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (40, 40)])
@pytest.mark.parametrize("brightest", [0, 255])
def test_blank_noisy_and_tiny_images_have_regions(shape, brightest):
    lab = to_lab(np.random.default_rng(0).integers(0, brightest + 1, (*shape, 3), np.uint8))
    hierarchy = build_hierarchy(lab)
    assert np.isfinite(descriptors.describe(hierarchy, lab, textons_of(lab))).all()
    assert relations.relate(hierarchy).shape == (len(hierarchy),) * 2
