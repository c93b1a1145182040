from dataclasses import replace

import numpy as np
import pytest

from houghforest.data import Dataset, Detections, Raster, Sample, boxes
from houghforest.dots.contrast import SIDES, SURROUND, contrasts
from houghforest.dots.refitting import PULL, refitted
from houghforest.dots.sizing import has_bare_dots, with_sizes
from houghforest.metrics.matching import match
from houghforest.runtime import Runtime
from houghforest.training.images import TrainingImages
from houghforest.training.training_set import TrainingSet

RUNTIME = Runtime(jobs=1)


def dotted(dataset, boxed=0):
    """All but the first `boxed` images have dots."""
    dots = [replace(sample, objects=sample.objects.as_dots()) for sample in dataset[boxed:]]
    return replace(dataset, samples=[*dataset[:boxed], *dots])


def images_of(dataset):
    return TrainingImages.read(dataset, None, RUNTIME, np.random.default_rng(0))


def sized(dataset, budget=0, runtime=RUNTIME):
    result = with_sizes(images_of(dataset), budget, runtime, np.random.default_rng(0))
    assert not has_bare_dots(result.dataset)
    return corners(result.dataset), result.drawn


def corners(dataset):
    return np.concatenate([sample.objects.xyxy for sample in dataset])


def one_image(pixels, xyxy):
    count, size = len(xyxy := boxes.as_boxes(xyxy)), pixels.shape[1::-1]
    objects = Detections(xyxy, np.zeros(count, int), np.ones(count), ("spot",), size)
    return Dataset([Sample("a", lambda: Raster(pixels), objects, np.zeros(count, bool))], ("spot",))


def test_contrast_is_the_difference_between_a_box_and_its_surround():
    pixels = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    point, picture = np.array([101.0, 97.0]), images_of(one_image(pixels, [])).picture(0)
    inner, outer = np.zeros((2, 200, 200), bool)
    for mask, factor in (inner, 1), (outer, SURROUND):
        x0, y0, x1, y1 = boxes.from_centres(point, factor * SIDES[7, 1]).round().astype(int)
        mask[y0:y1, x0:x1] = True
    step = pixels[inner].mean(0) - pixels[outer & ~inner].mean(0)
    naive = np.sqrt(np.mean(step**2))
    assert contrasts(picture, point[None])[0, 7, 1] == pytest.approx(naive, rel=0.05)


@pytest.mark.parametrize("side", [(10, 14), (26, 42), (90, 120)])
def test_sizes_come_from_the_image_without_a_network(scenes, side):
    truth = scenes(4, size=(400, 300), side=side)
    xyxy, drawn = sized(dotted(truth))
    assert drawn == 0 and boxes.paired_iou(xyxy, corners(truth)).mean() > 0.6


def test_learned_regions_give_each_dot_its_own_box_on_any_number_of_threads(scenes):
    truth = scenes(2, side=(16, 50))
    xyxy, drawn = sized(dotted(truth), budget=5)
    assert drawn == len(xyxy) and boxes.paired_iou(xyxy, corners(truth)).min() > 0.8
    assert np.array_equal(xyxy, sized(dotted(truth), 5, Runtime(jobs=2))[0])


def test_boxes_stay_and_teach_the_size_of_their_class(scenes):
    tight = scenes(6, size=(400, 300), side=(20, 24))
    grown = [replace(x.objects, xyxy=boxes.widened(x.objects.xyxy, 60)) for x in tight]
    loose = [replace(x, objects=y) for x, y in zip(tight, grown, strict=True)]
    loose = replace(tight, samples=loose)
    xyxy, count = sized(dotted(loose, boxed=2))[0], len(corners(loose[:2]))
    assert np.array_equal(xyxy[:count], boxes.clip(corners(loose[:2]), (400, 300)))
    assert np.median(boxes.sides(xyxy[count:])) == pytest.approx(60, rel=0.15)


def test_small_objects_far_apart_in_a_mosaic_are_seen_closely():
    pixels, truth = np.full((3000, 4000, 3), 90, np.uint8), []
    for x, y in (0, 0), (700, 2100), (3980, 1500):
        pixels[y : y + 20, x : x + 20] = 220
        truth.append([x, y, x + 20, y + 20])
    xyxy, drawn = sized(dotted(one_image(pixels, truth)), budget=5)
    assert drawn == 3 and boxes.paired_iou(xyxy, boxes.as_boxes(truth)).min() > 0.7


def test_dots_on_a_blank_image_still_get_boxes():
    dots = dotted(one_image(np.zeros((40, 30, 1), np.uint8), [[0, 0, 0, 0], [30, 40, 30, 40]]))
    assert (boxes.sides(sized(dots)[0]) > 1).all()


def test_a_class_without_outlines_gets_one_size():
    pixels = np.zeros((256, 256, 3), np.uint8)
    pixels[:, 100:] = 255
    on_edge = [[100, y, 100, y] for y in range(64, 200, 24)]
    xyxy, drawn = sized(dotted(one_image(pixels, on_edge)), budget=5)
    assert drawn == 0 and np.ptp(boxes.sides(xyxy)[:, 0]) < 1e-6


def test_thumbnails_show_the_boxes_that_the_dots_were_given(scenes):
    images = with_sizes(images_of(dotted(scenes(2))), 0, RUNTIME, np.random.default_rng(0))
    for own, fresh in zip(images.surveys, images_of(images.dataset).surveys, strict=True):
        assert len(own.thumbnails) and np.array_equal(own.thumbnails, fresh.thumbnails)


def test_only_the_box_of_a_dot_that_was_found_moves_towards_its_detection():
    xyxy = boxes.as_boxes([[x, 10, x + 20, 30] for x in (0, 40, 80, 120)])
    (sample,) = dataset = one_image(np.zeros((50, 150, 1), np.uint8), xyxy)
    dots = np.where([[False], [True], [True], [False]], boxes.centres(xyxy), np.nan)
    sample = replace(sample, objects=replace(sample.objects, dots=dots), crowd=np.arange(4) == 0)
    training = TrainingSet(images_of(replace(dataset, samples=[sample])), None, [])
    found = replace(sample.objects, xyxy=xyxy + 2, dots=None)[[0, 1, 3]]
    truth = replace(sample, objects=training.images.objects[0], crowd=np.zeros(3, bool))
    (moved,) = refitted(training, {0: match(found, truth)}).images.dataset
    assert (moved.objects.xyxy - xyxy).mean(1) == pytest.approx([0, 2 * PULL, 0, 0], rel=0.1)
    assert np.array_equal(moved.objects.dots, dots, equal_nan=True)
    assert refitted(training, {0: match(found[2], truth)}) is training
