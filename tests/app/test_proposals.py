import cv2
import numpy as np
import pytest

from houghforest.app import choice
from houghforest.app.assistant import Assistant
from houghforest.app.labels import IGNORE, REJECTED, Labels, box_of, shape
from houghforest.app.proposals import SHOWN, blended, distinct, undecided
from houghforest.data import Detections, Raster, boxes
from houghforest.runtime import Runtime

CLASSES = "disc", "square"
ROW = boxes.as_boxes([[20 * i, 0, 20 * i + 10, 10] for i in range(5)])


def found(xyxy, confidence, class_id=0, classes=CLASSES):
    class_id = np.broadcast_to(class_id, len(xyxy))
    return Detections(boxes.as_boxes(xyxy), class_id, np.array(confidence), classes, (100, 100))


def assistant_for(pixels, labels):
    read = lambda number: Raster(pixels[number])  # noqa: E731
    return Assistant(read, len(pixels), lambda: labels, lambda: CLASSES, lambda: None, Runtime(1))


def shown(assistant, number, view=None):
    more = True
    while more:
        shapes, more = assistant.proposals(number, view)
    return [each for each in shapes if each["score"] >= SHOWN]


def test_a_part_of_an_object_goes_but_a_small_object_on_it_stays():
    xyxy = [[0, 0, 50, 50], [0, 0, 20, 20], [30, 30, 40, 40]]
    assert distinct(found(xyxy, [0.9, 0.8, 0.7], [0, 0, 1])).confidence.tolist() == [0.9, 0.7]


def test_nothing_is_proposed_where_a_person_has_decided():
    shapes = [shape("disc", "rectangle", ROW[0]), shape("disc", "point", [25, 5])]
    shapes += [shape(IGNORE, "rectangle", [38, 0, 55, 20])]
    shapes += [shape("disc", "rectangle", ROW[3]) | {"aside": REJECTED}]
    assert undecided(found(ROW, [0.9] * 5), Labels(shapes)).xyxy.tolist() == ROW[4:].tolist()


def test_the_full_model_takes_over_except_for_a_class_that_it_lacks():
    quick, full = found(ROW[:2], [0.9, 0.9], [0, 1]), found(ROW[2:3], [0.9], classes=("disc",))
    for images, expected in (1, [0, 20]), (30, [20, 40]):
        both = blended(quick, full, images)
        assert sorted(both.xyxy[both.confidence > SHOWN, 0]) == expected


def test_dots_teach_dots(truth):
    objects = truth[0].objects
    centres = boxes.centres(objects.xyxy)
    dots = [shape(name, "point", at) for name, at in zip(objects.class_name, centres, strict=True)]
    shapes = shown(assistant_for([truth[0].read().pixels], {0: Labels(dots[:2])}), 0)
    assert {each["shape_type"] for each in shapes} == {"point"}
    assert np.allclose(sorted(s["points"][0] for s in shapes), sorted(centres[2:].tolist()), atol=3)


def test_a_rejection_teaches_against_its_like():
    pixels = np.random.default_rng(0).normal(110, 5, (192, 256, 3)).astype(np.uint8)
    centres = np.array([(x, y) for y in (50, 140) for x in (45, 128, 210)])
    for x, y in centres.tolist():
        cv2.circle(pixels, (x, y), 18, (215, 70 if y < 100 else 120, 60), -1)
    xyxy = boxes.from_centres(centres + 0.5, 37)
    discs = [shape("disc", "rectangle", box) for box in xyxy]
    assistant = assistant_for([pixels], labels := {})

    def belief(shapes):
        labels[0] = Labels(shapes)
        shown(assistant, 0)
        seen, _ = assistant.found(0)
        return (seen.confidence * (boxes.iou(xyxy[[2, 5]], seen.xyxy) > 0.5)).max(1)

    _, orange = belief(discs[:2])
    rejected = [each | {"aside": REJECTED} for each in discs[3:5]]
    _, after_one = belief([*discs[:2], rejected[0]])
    red, after_two = belief([*discs[:2], *rejected])
    assert after_one < 0.9 * orange and after_two < 0.5 * min(after_one, red)
    assert min(orange, red) > SHOWN


def test_slow_prompts_are_spread_over_several_answers(truth, monkeypatch):
    monkeypatch.setattr("houghforest.app.assistant.SECONDS", 0)
    labels = {0: Labels(Labels.of(truth[0]).shapes[:2])}
    assistant = assistant_for([truth[0].read().pixels], labels)
    assert assistant.found(0)[1] and len(assistant.quick().examples[0].scene.candidates) <= 3
    assert len(shown(assistant, 0)) == 4


def test_a_mosaic_is_searched_where_the_user_looks(truth):
    pixels, objects = np.full((192, 9000, 3), 110, np.uint8), truth[0].objects
    pixels[:, :256] = pixels[:, 8000:8256] = truth[0].read().pixels
    assistant = assistant_for([pixels], {0: Labels(Labels.of(truth[0]).shapes)})
    xyxy = boxes.as_boxes(list(map(box_of, shown(assistant, 0, (7900, 0, 8400, 192)))))
    assert boxes.iou(objects.xyxy + np.array([8000, 0] * 2), xyxy).max(1).min() > 0.7


@pytest.mark.parametrize("labelled, expected", [([0], [10, 20]), ([10], [0, 20])])
def test_the_next_images_are_typical_of_the_kinds_without_labels(labelled, expected):
    free = np.array([0, 0.1, -0.1, 0.2, 10, 10.1, 9.9, 10.2, 20, 20.1, 19.9, 27])[:, None]
    picks = choice.chosen(list(free), list(np.array(labelled, float)[:, None]), 2)
    assert sorted(free[picks, 0].round()) == expected


@pytest.mark.parametrize("size", [(2, 2), (5, 90)])
def test_blank_and_tiny_images_and_stray_shapes_break_nothing(size):
    corners = [0, 0, 1, 1], [0, 0, *size[::-1]], [1, 0, 1, 2], [900, 900, 950, 950]
    shapes = [shape("disc", "rectangle", box) for box in corners]
    labels = {0: Labels([*shapes, shape("square", "point", [-5, 1])])}
    assistant = assistant_for([np.zeros((*size, 1), np.uint16)], labels)
    assert all(0 <= each["score"] <= 1 for each in assistant.proposals(0)[0])
    assert assistant.quick() and assistant.next_image(0) is None
