import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from houghforest.data import boxes
from houghforest.heads import strips as sampling
from houghforest.heads.strips import ACROSS, ALONG, CHANNELS, CUES

REACH = 0.4


def some_boxes(random, size, count=6):
    centres = random.uniform(-1, size + 1, (count, 2))
    return boxes.from_centres(centres, random.uniform(0.2, size, (count, 2)))


def naive_read(image, x, y):
    places = np.broadcast_arrays(y - 0.5, x - 0.5)
    planes = np.moveaxis(image, 2, 0)
    read = [map_coordinates(plane, places, float, order=1, mode="nearest") for plane in planes]
    return np.stack(read, axis=-1)


def naive_strips(image, box, inward, points, along=lambda place: place):
    (x0, y0, x1, y1), (width, height) = box, boxes.sides(box)
    inward, shares = inward[:, None], (np.arange(points) + 0.5) / points
    xs, ys = along(x0 + shares * width), along(y0 + shares * height)
    left, right = (x0 + inward * width, ys), (x1 - inward * width, ys)
    top, bottom = (xs, y0 + inward * height), (xs, y1 - inward * height)
    return np.stack([naive_read(image, *edge) for edge in (left, top, right, bottom)])


def naive_cues(image, box):
    half_step = REACH / (ACROSS - 1)
    inward = np.linspace(-REACH - half_step, REACH + half_step, 2 * ACROSS + 1)
    crop = naive_strips(image, box, inward, 2 * ALONG, lambda place: np.floor(place) + 0.5)
    outside = crop[:, : ACROSS // 2].mean((0, 1, 2))
    contrast = crop[:, -ACROSS // 2 :, ALONG // 2 : -ALONG // 2].mean((0, 1, 2)) - outside
    energy = contrast @ contrast + sampling.FAINT
    likeness = ((crop - outside) @ contrast / energy).clip(-0.5, 1.5)
    brightness = (crop - outside).mean(3)
    across, along = (np.abs(np.diff(crop, axis=axis)).sum(3) ** 0.5 for axis in (1, 2))
    brightness, change = brightness / (np.abs(brightness[:, :-1]).mean() + 4), across.mean() + 0.4

    def paired(plane, steps):
        pairs = (plane[..., ::2] + plane[..., 1::2]) / 2
        return [pairs[:, step::2][:, :ACROSS] for step in range(steps)]

    cues = [*paired(likeness, 3), *paired(brightness, 3), *paired(across / change, 2)]
    cues += [along[:, 1::2, ::2] / change, np.abs(np.diff(likeness))[:, 1::2, ::2]]
    cues += [crop.mean(3)[:, 1::2, ::2] / 64 - 2, np.ones((4, ACROSS, ALONG))]
    return np.stack(cues, axis=-1)


def test_lattice_is_a_bilinear_mean_and_repeats_the_border():
    random = np.random.default_rng(0)
    maps, xyxy = random.normal(size=(7, 9, 2)).astype(np.float32), some_boxes(random, 9)
    offsets = np.linspace(-0.7, 0.7, 4)
    for box, found in zip(xyxy, sampling.lattice(maps, xyxy, offsets), strict=True):
        x, y = (boxes.centres(box) + offsets[:, None] * boxes.sides(box)).T
        assert found == pytest.approx(naive_read(maps, x, y[:, None]).mean((0, 1)), abs=1e-4)


def test_each_edge_reads_its_own_channels_and_spreading_is_the_transpose():
    random = np.random.default_rng(1)
    maps, xyxy = random.normal(size=(7, 9, 4 * CHANNELS)).astype(np.float32), some_boxes(random, 9)
    strips = np.empty((len(xyxy), 4, ACROSS, ALONG, CHANNELS), np.float32)
    sampling.read_strips(maps, xyxy, REACH, strips)
    for box, found in zip(xyxy, strips, strict=True):
        every = naive_strips(maps, box, np.linspace(-REACH, REACH, ACROSS), ALONG)
        own = [np.split(every[edge], 4, axis=-1)[edge] for edge in range(4)]
        assert found == pytest.approx(np.array(own), abs=1e-4)
    values = random.normal(size=strips.shape).astype(np.float32)
    spread = sampling.spread_strips(values, xyxy, REACH, 7, 9)
    assert np.vdot(spread, maps) == pytest.approx(np.vdot(values, strips), abs=0.01)


@pytest.mark.parametrize("bands", [1, 3, 5])
def test_cues_equal_their_definition(bands):
    random = np.random.default_rng(bands)
    image = random.integers(0, 90, (40, 50, bands), np.uint8)
    image[10:28, 15:35] += 120
    xyxy = np.vstack([[14.3, 9.1, 36.2, 30.4], some_boxes(random, 40)])
    strips = np.empty((len(xyxy), 4, ACROSS, ALONG, CHANNELS + CUES), np.float32)
    sampling.read_cues(image, xyxy, REACH, strips)
    expected = np.array([naive_cues(image, box) for box in xyxy])
    assert np.abs(strips[..., CHANNELS:] - expected).max() < 0.01


def test_boxes_that_are_not_numbers_stay_inside_the_maps():
    xyxy = boxes.as_boxes([[np.nan] * 4, [-np.inf, 0, np.inf, 1e300]])
    assert (sampling.lattice(np.ones((3, 3, 1), np.float32), xyxy, np.zeros(1)) == 1).all()
