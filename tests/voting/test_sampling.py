import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from houghforest.data import boxes
from houghforest.voting import sampling


def naive_profiles(crop):
    side = len(crop)
    inner, middle = slice(side // 6, -side // 6), slice(side // 3, -side // 3)
    border = np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]]).mean(0)
    contrast = crop[middle, middle].mean((0, 1)) - border
    likeness = ((crop - border) @ contrast / (contrast @ contrast + sampling.FAINT)).clip(-0.5, 1)
    rows = []
    for picture, like in (crop, likeness), (crop.swapaxes(0, 1), likeness.T):
        across = np.abs(np.diff(picture, axis=1, append=picture[:, -1:])).sum(2) ** 0.5
        along = np.abs(np.diff(picture, axis=0, append=picture[-1:])).sum(2) ** 0.5
        steps = np.abs(np.diff(like, append=like[:, -1:]))
        unit = 2 * side**2 / (across[inner] + along[inner]).sum()
        rows += [2 * like[inner].mean(0), 2 * like[middle].mean(0), 2 * like[inner].max(0).clip(0)]
        rows += [5 * steps[middle].mean(0), unit * across[inner].mean(0)]
        rows += [unit * across[middle].mean(0), unit / 2 * across[inner].max(0)]
        rows += [unit * along[inner].mean(0)]
    return np.concatenate(rows)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_lattice_is_bilinear_and_repeats_the_border(dtype):
    random = np.random.default_rng(0)
    image = random.uniform(0, 255, (7, 9, 2)).astype(dtype)
    xyxy = boxes.from_centres(random.uniform(-1, 10, (20, 2)), random.uniform(0.2, 9, (20, 2)))
    offsets = np.linspace(-0.7, 0.7, 4)
    for box, found in zip(xyxy, sampling.lattice(image, xyxy, offsets), strict=True):
        x, y = (boxes.centres(box) - 0.5 + offsets[:, None] * boxes.sides(box)).T
        places = np.meshgrid(y, x, [0, 1], indexing="ij")
        expected = map_coordinates(image, places, float, order=1, mode="nearest")
        assert found == pytest.approx(expected, abs=1e-2)


def test_boxes_that_are_not_numbers_stay_inside_the_image():
    xyxy = boxes.as_boxes([[np.nan] * 4, [-np.inf, 0, np.inf, 1e300]])
    assert (sampling.lattice(np.ones((3, 3, 1), np.float32), xyxy, np.zeros(1)) == 1).all()


@pytest.mark.parametrize("bands", [1, 3, 5])
def test_profiles_equal_their_definition(bands):
    image = np.random.default_rng(bands).integers(0, 90, (40, 50, bands), np.uint8)
    image[10:28, 15:35] += 120
    xyxy = boxes.as_boxes([[14, 9, 36, 30], [0, 0, 20, 12]])
    expected = map(naive_profiles, sampling.lattice(image, xyxy, sampling.PROFILE_LATTICE))
    assert sampling.profiles(image, xyxy) == pytest.approx(np.array(list(expected)), abs=1e-3)
