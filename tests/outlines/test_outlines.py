from dataclasses import replace

import cv2
import numpy as np
import pytest

from houghforest.data import Crop, Detections, boxes
from houghforest.outlines.figure import shape_lattice
from houghforest.outlines.groups import outline
from houghforest.outlines.lattice import Lattice, TokenView
from houghforest.outlines.neighbourhood import Picture
from houghforest.outlines.teaching import Lesson, learn_prior
from houghforest.runtime import Workers

CELL, CLASSES = 12, ("disc", "wedge")


def see(image, xyxy):
    """The picture, and tokens that are its mean colours and vote for the nearest box."""
    size = image.shape[1::-1]
    lattice = Lattice(np.array([0.0, 0, *size]), (size[0] // CELL, size[1] // CELL))
    colours = cv2.resize(image, lattice.size, interpolation=cv2.INTER_AREA) / np.float32(40)
    centres = np.dstack(np.meshgrid(*lattice.centres()))
    nearest = np.linalg.norm(centres[:, :, None] - boxes.centres(xyxy), axis=3).argmin(2)
    picture = Picture(size, lambda window: image[window[1] : window[3], window[0] : window[2]])
    return picture, TokenView(lattice.extent, colours, xyxy[nearest])


def taught(dataset, *, outlined):
    lessons = []
    for sample in dataset:
        objects = sample.objects if outlined else replace(sample.objects, outlines=None)
        picture, view = see(sample.read().pixels, objects.xyxy)
        lessons += [Lesson.of(picture, objects, i, view) for i in range(len(objects))]
    return learn_prior(lessons, len(CLASSES), Workers(1))


def masks_of(prior, image, found, wanted=None):
    picture, view = see(image, found.xyxy)
    wanted = np.ones(len(found), bool) if wanted is None else wanted
    crops = outline(prior, picture, found, [prior.read(view)] * len(found), wanted, Workers(1))
    return replace(found[wanted], outlines=crops).mask


def ious(first, second):
    return (first & second).sum((1, 2)) / (first | second).sum((1, 2))


@pytest.fixture(scope="module")
def prior(scenes):
    return taught(scenes(5, classes=CLASSES), outlined=False)


def test_boxes_alone_teach_each_class_its_shape(prior):
    disc, wedge = prior.shapes
    assert wedge[24, 5] > 0.6 > 0.2 > wedge[8, 21]
    assert disc[8, 21] > 0.6 > 0.3 > disc[25, 4]


def test_outlines_in_the_labels_are_learned_as_drawn(scenes):
    def left_halves(sample):
        crops = [
            Crop(c.x, c.y, c.pixels[:, : c.pixels.shape[1] // 2]) for c in sample.objects.crops
        ]
        return replace(sample, objects=replace(sample.objects, outlines=crops))

    disc = taught(map(left_halves, scenes(5, classes=CLASSES)), outlined=True).shapes[0]
    assert disc[15, 8] > 0.9 > 0.3 > disc[15, 22]


def test_masks_follow_edges_finer_than_the_tokens(prior, scenes):
    sample = scenes(1, seed=1, classes=CLASSES, objects=(5, 5))[0]
    masks = masks_of(prior, sample.read().pixels, sample.objects)
    assert ious(masks, sample.objects.mask).min() > 0.9


def test_touching_objects_of_one_colour_are_parted(prior):
    image, truth = np.full((96, 144, 3), 110, np.uint8), np.zeros((2, 96, 144), np.uint8)
    for plane, x in zip(truth, (50, 88), strict=True):
        cv2.circle(plane, (x, 48), 22, 1, -1)
    image[truth.any(0)] = 215, 70, 60
    xyxy = boxes.as_boxes([Crop.around(plane).box for plane in truth])
    found = Detections(xyxy, np.zeros(2, int), np.array([0.9, 0.5]), CLASSES, (144, 96))
    assert ious(masks_of(prior, image, found), truth > 0).min() > 0.85


@pytest.mark.parametrize("seed", range(4))
def test_masks_never_overlap_or_depend_on_which_are_wanted(prior, scenes, seed):
    rng, sample = np.random.default_rng(seed), scenes(1, seed, classes=CLASSES)[0]
    xyxy = rng.choice(sample.objects.xyxy, 14) + rng.normal(0, 7, (14, 4))
    xyxy = boxes.clip(np.sort(xyxy.reshape(-1, 2, 2), axis=1).reshape(-1, 4), sample.objects.size)
    confidence = np.sort(rng.random(14))[::-1]
    found = Detections(xyxy, rng.integers(0, 2, 14), confidence, CLASSES, sample.objects.size)
    every = masks_of(prior, sample.read().pixels, found)
    assert every.sum(0).max() == 1
    for wanted in confidence > 0.6, rng.random(14) < 0.3:
        assert np.array_equal(masks_of(prior, sample.read().pixels, found, wanted), every[wanted])


def test_a_box_without_area_in_a_corner_is_handled(prior):
    found = Detections(
        boxes.as_boxes([24, 24, 24, 24]), np.zeros(1, int), np.ones(1), CLASSES, (24, 24)
    )
    assert masks_of(prior, np.zeros((24, 24, 3), np.uint8), found).sum() <= 4


def test_resampling_keeps_image_coordinates():
    source, target = (
        Lattice(np.array([3.0, 5, 83, 65]), (8, 5)),
        shape_lattice(np.array([30, 25, 50, 40])),
    )
    there, here = (np.dstack(np.meshgrid(*each.centres())) for each in (source, target))
    np.testing.assert_allclose(target.resample(there, source), here, atol=0.25)
    np.testing.assert_allclose(source.at(there, here.reshape(-1, 2)), here.reshape(-1, 2))
