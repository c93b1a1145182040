"""The labelled objects of a class, the most doubtful first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from houghforest.app.labels import Labels, Shape
from houghforest.app.quick.learner import Doubt
from houghforest.data import boxes
from houghforest.io.inputs import ImageFile
from houghforest.training.summary import Suspect

NOTABLE = 0.5
"""A smaller doubt is not explained."""
ODD_SIZE = 8.0
"""A size this many median deviations from its class's is wholly doubtful."""


class Reviewed(NamedTuple):
    """An object, and the strongest reason to doubt its label."""

    image: int
    box: list[float]
    shapes: list[Shape]
    doubt: float
    why: str


def review(
    name: str,
    labels: Mapping[int, Labels],
    images: Sequence[ImageFile],
    quick: Mapping[tuple[int, tuple[float, ...]], Doubt],
    suspects: Sequence[Suspect],
) -> list[Reviewed]:
    """By what the quick and the full model make of each object held out, and by its size."""
    own = [(n, each) for n, some in labels.items() for each in some.objects if each.name == name]
    if not own:
        return []
    sizes = boxes.log_sizes(boxes.as_boxes([each.box for _, each in own]))
    sizes -= np.median(sizes)
    odd = np.abs(sizes) / (ODD_SIZE * max(np.median(np.abs(sizes)), 0.1))
    disputed = defaultdict(list)
    for suspect in suspects:
        if suspect.kind != "missing label":
            disputed[PurePosixPath(suspect.image).name].append(suspect)
    reviewed = []
    for (number, (_, box, shapes)), size, oddness in zip(own, sizes, odd, strict=True):
        drawn = box[:2] != box[2:]
        doubts = [Doubt(min(oddness, 1) * drawn, f"unusually {'large' if size > 0 else 'small'}")]
        doubts += filter(None, [quick.get((number, tuple(box)))])
        for suspect in disputed[images[number].path.name]:
            own_box, other = boxes.as_boxes(box), boxes.as_boxes(suspect.xyxy)
            # A dot takes the size of the box that it is compared with.
            own_box = own_box if drawn else boxes.from_centres(own_box[:, :2], boxes.sides(other))
            if boxes.iou(other, own_box) > 0.5:
                lost = suspect.kind == "not found"
                why = "the model misses it" if lost else f"looks like {suspect.class_name}"
                doubts.append(Doubt(0.8 if lost else suspect.confidence, why))
        doubt, why = max(doubts)
        reviewed.append(Reviewed(number, box, shapes, float(doubt), why * bool(doubt > NOTABLE)))
    return sorted(reviewed, key=lambda each: -each.doubt)
