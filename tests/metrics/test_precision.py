from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from houghforest.data import Crop, Detections, Sample, boxes
from houghforest.metrics.matching import match
from houghforest.metrics.precision import average_precision, curves

CLASSES, SIZE = ("a", "b", "c"), (80, 64)


def objects_in(random, xyxy, class_id):
    corners = xyxy.astype(int)
    crops = [Crop(x0, y0, random.random((y1 - y0, x1 - x0)) < 0.95) for x0, y0, x1, y1 in corners]
    confidence = random.random(len(xyxy)).round(2)  # coarse, so that there are ties
    return Detections(xyxy, class_id, confidence, CLASSES, SIZE, crops)


def crowded_image(random):
    count = random.choice([0, 3, 60])
    corner = random.integers(3, 35, (count, 2))
    xyxy = boxes.as_boxes(np.hstack([corner, corner + random.integers(8, 25, (count, 2))]))
    truth = objects_in(random, xyxy, random.integers(0, 2, count))
    copies = truth[random.integers(0, max(count, 1), 5 * count)]
    moved = copies.xyxy + random.integers(-2, 3, copies.xyxy.shape)
    class_id = (copies.class_id + (random.random(len(copies)) < 0.1)) % 3
    return objects_in(random, moved, class_id), Sample("", None, truth, random.random(count) < 0.1)


def as_coco(images, crowds):
    annotations = [
        {
            "image_id": image,
            "category_id": int(objects.class_id[i]),
            "bbox": [*objects.xyxy[i, :2], *boxes.sides(objects.xyxy[i])],
            "segmentation": coco_mask.encode(np.asfortranarray(mask)),
            "score": objects.confidence[i],
            "iscrowd": int(crowd[i]),
            "area": 1,
        }
        for image, (objects, crowd) in enumerate(zip(images, crowds, strict=True))
        for i, mask in enumerate(objects.mask)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": i, "width": SIZE[0], "height": SIZE[1]} for i in range(len(images))],
        "categories": [{"id": i} for i in range(len(CLASSES))],
        "annotations": [{**each, "id": i} for i, each in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_ap_equals_that_of_pycocotools_without_its_cap(seed, masks):
    random = np.random.default_rng(seed)
    pairs = [crowded_image(random) for _ in range(6)]
    truth = as_coco([s.objects for _, s in pairs], [s.crowd for _, s in pairs])
    results = as_coco([f for f, _ in pairs], [np.zeros(len(f)) for f, _ in pairs])
    reference = COCOeval(truth, results, "segm" if masks else "bbox")
    reference.params.maxDets, reference.params.areaRng = [10_000], [[0, 1e10]]
    reference.evaluate()
    reference.accumulate()
    precision = reference.eval["precision"][:, :, :2]

    ours = average_precision([match(f, sample, masks=masks) for f, sample in pairs])

    assert 0.05 < ours[1] < ours[0] < 1
    assert ours == pytest.approx((precision[0].mean(), precision.mean()), abs=1e-9)


def test_no_detections_score_zero_and_the_labels_themselves_score_one(scenes):
    dataset = scenes(3)
    assert average_precision([match(s.objects[:0], s, masks=True) for s in dataset]) == (0, 0)
    assert average_precision([match(s.objects, s, masks=True) for s in dataset]) == (1, 1)


def test_voc_ap_and_recall_at_false_alarms_on_a_worked_example(found, labelled):
    first, second, nothing = [0, 0, 9, 9], [20, 0, 29, 9], [50, 50, 60, 60]
    detections = found([first, nothing, second], [0.9, 0.8, 0.7])
    images = [match(detections, labelled([first, second])), match(found([]), labelled([]))]
    curve = curves(images)["a"]
    assert curve.voc_ap == pytest.approx((6 * 1 + 5 * 2 / 3) / 11)
    assert (curve.recall_at(0.4), curve.recall_at(0.5)) == (0.5, 1)


def test_recall_at_false_alarms_does_not_split_a_tie(found, labelled):
    detections = found([[0, 0, 9, 9], [50, 50, 60, 60]], 0.5)
    assert curves([match(detections, labelled([0, 0, 9, 9]))])["a"].recall_at(0) == 0


def test_classes_are_matched_by_name(scenes):
    sample = scenes(1)[0]
    truth = sample.objects
    renumbered = replace(truth, classes=("other", "square", "disc"), class_id=2 - truth.class_id)
    assert {n: c.ap for n, c in curves([match(renumbered, sample)]).items()} == {
        "disc": 1,
        "square": 1,
    }
