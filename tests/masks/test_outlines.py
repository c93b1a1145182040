from dataclasses import replace

import cv2
import numpy as np
import pytest

from houghforest.data import Crop, Detections, Raster, boxes
from houghforest.masks.exclusive import CHECKED, share_out
from houghforest.masks.figure import shape_lattice
from houghforest.masks.lattice import Lattice, TokenView
from houghforest.masks.outliner import FieldOutliner
from houghforest.masks.training import TrainingMask, learn_prior
from houghforest.runtime import Workers
from houghforest.tiling.intensity import Intensity
from houghforest.tiling.results import Candidates, TileResult, Votes, encode
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid, Picture, cell_centres

CELL, CLASSES = 12, ("disc", "wedge")


def see(image, xyxy):
    """The picture, and tokens that are its mean colours and vote for the nearest box."""
    height, width, _ = image.shape
    tile = Tile((0, 0, width, height), (width // CELL, height // CELL))
    colours = cv2.resize(image, tile.size, interpolation=cv2.INTER_AREA) / np.float32(40)
    centres, cells = cell_centres(tile.size), tile.to_cells(boxes.widened(xyxy, 1))
    nearest = np.linalg.norm(centres[:, None] - boxes.centres(cells), axis=2).argmin(1)
    found = Candidates(None, None, None, Votes(None, encode(centres, cells[nearest])))
    grid = Grid(colours, None, np.ones(tile.size[::-1], bool))
    return Picture(Raster(image), Intensity()), TileResult(tile, grid, found)


def taught(dataset, *, outlined):
    masks = []
    for sample in dataset:
        objects = sample.objects if outlined else replace(sample.objects, outlines=None)
        picture, result = see(sample.read().pixels, objects.xyxy)
        view = TokenView.of(result)
        masks += [TrainingMask.of(picture, objects, i, view) for i in range(len(objects))]
    return learn_prior(masks, len(CLASSES), Workers(1))


def shared_out(prior, image, found, wanted=None, masks=True, voted=None):
    outliner, (picture, result) = FieldOutliner(prior), see(image, found.xyxy[:voted])
    wanted = np.ones(len(found), bool) if wanted is None else wanted
    results, thresholds = [outliner.condense(result)], np.full(2, 0.3)
    return share_out(outliner, picture, found, results, thresholds, wanted, masks, Workers(1))


def masks_of(*given):
    return shared_out(*given).mask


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


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize(("class_id", "is_object"), [(0, False), (1, True)])
def test_a_box_inside_an_object_is_a_duplicate_unless_it_is_a_small_thing_of_another_class(
    prior, masks, class_id, is_object
):
    image = cv2.circle(np.full((144, 144, 3), 110, np.uint8), (72, 72), 50, (215, 70, 60), -1)
    xyxy = boxes.as_boxes([[22, 22, 123, 123], [50, 50, 80, 80]])
    found = Detections(xyxy, np.array([0, class_id]), np.array([0.9, 0.6]), CLASSES, (144, 144))
    found = shared_out(prior, image, found, masks=masks, voted=1)
    assert found.confidence[0] == 0.9 and (found.confidence[1] >= CHECKED) == is_object
    if masks:
        assert found.mask.sum(0).max() == 1 and found.crops[0].area > 6500
        assert found.crops[1].area > 300 if is_object else not found.crops[1].area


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
