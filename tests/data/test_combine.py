from dataclasses import replace
from pathlib import Path

import numpy as np

from houghforest.data import VOID
from houghforest.data.combine import combine


def test_classes_are_matched_by_name_and_image_names_stay_unique(scenes):
    first, second = scenes(2), scenes(2, classes=("wedge", "disc"))
    both = combine([first, second])
    assert both.classes == ("disc", "square", "wedge")
    assert [s.objects.class_name for s in both] == [s.objects.class_name for s in (*first, *second)]
    assert len({sample.name for sample in both}) == 4


def test_an_image_that_is_labelled_twice_keeps_its_later_labels(scenes):
    old, new = (
        replace(dataset, samples=[replace(dataset[0], path=Path(path))])
        for dataset, path in [
            (scenes(1, objects=(2, 2)), "a.png"),
            (scenes(1, objects=(3, 3)), "x/../a.png"),
        ]
    )
    both = combine([old, new])
    assert [len(sample.objects) for sample in both] == [3]
    assert [problem.kind for problem in both.problems] == ["relabelled image"]


def test_label_images_are_renumbered_with_their_classes(scenes):
    first, second = scenes(1), scenes(1, classes=("wedge", "disc"))
    painted = replace(second[0], read_classes=lambda: np.array([[0, 1, VOID]]))
    both = combine([first, replace(second, samples=[painted])])
    assert both[1].read_classes().tolist() == [[2, 0, VOID]]


def test_labels_without_a_split_are_trained_on_beside_a_training_split(scenes):
    export, added = scenes(2), scenes(3, seed=1)
    export = replace(export, samples=[replace(sample, split="train") for sample in export])
    assert len(combine([export, added]).for_training()) == 5
