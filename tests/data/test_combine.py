from dataclasses import replace
from pathlib import Path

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
