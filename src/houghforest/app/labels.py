"""The labels of one image, as the shapes of LabelMe, and what a learner takes from them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from houghforest.data import Crop, Detections, Polygons, Sample, boxes, marks
from houghforest.data.arrays import Floats
from houghforest.io.rings import extent, mask_ring
from houghforest.io.sheet import tidy_name

Shape = dict[str, Any]

REJECTED, SUGGESTED = "_rejected_", "_suggested_"
"""Kinds of shape that are no labels. Such a shape has its kind under the key `aside`."""
LABELLED, IGNORE = marks.LABELLED[0], marks.IGNORE[0]


class Object(NamedTuple):
    """A labelled object, and the one or more shapes that draw it. A dot's box has no size."""

    name: str
    box: list[float]
    shapes: list[Shape]


@dataclass(frozen=True)
class Labels:
    """The shapes, and whether every object of the image is among them."""

    shapes: Sequence[Shape] = ()
    finished: bool = False

    @cached_property
    def objects(self) -> list[Object]:
        """Shapes that share a label and a `group_id` are one object."""
        groups = defaultdict(list)
        for number, shape in enumerate(self.shapes):
            if kind_of(shape) == "object":
                group = shape.get("group_id")
                key = number if group in (None, "") else str(group)
                groups[tidy_name(shape["label"]), key].append(shape)
        return [
            Object(name, extent(list(map(box_of, own))), own) for (name, _), own in groups.items()
        ]

    @property
    def counts(self) -> Counter[str]:
        return Counter(each.name for each in self.objects)

    @property
    def teaches_background(self) -> bool:
        return self.finished or bool(len(self.boxes(LABELLED)))

    def boxes(self, kind: str) -> Floats:
        """Those of the shapes of one `kind_of`."""
        return boxes.as_boxes([box_of(shape) for shape in self.shapes if kind_of(shape) == kind])

    def edited(
        self, remove: Sequence[Shape] = (), add: Sequence[Shape] = (), finished: bool | None = None
    ) -> "Labels":
        """An edit names only what it changes, so edits from elsewhere stay. It can be repeated."""
        gone, kept = set(map(_identity, remove)), {}
        for shape in (*(s for s in self.shapes if _identity(s) not in gone), *add):
            kept[_identity(shape)] = shape
        return Labels(list(kept.values()), self.finished if finished is None else finished)

    @classmethod
    def of(cls, sample: Sample) -> "Labels":
        """Labels that were read from any format."""
        objects, shapes = sample.objects, []
        is_dot, points = objects.is_dot, objects.points
        for number, rings in enumerate(_rings(objects)):
            name = objects.classes[objects.class_id[number]]
            own = [shape(name, "polygon", ring) for ring in rings]
            own += [shape(name, "point", points[number])] if is_dot[number] else []
            for part in own or [shape(name, "rectangle", objects.xyxy[number])]:
                flags = {"difficult": True} if sample.crowd[number] else {}
                shapes.append(part | {"group_id": number if own[1:] else None, "flags": flags})
        whole, finished = [0, 0, *objects.size], True
        for area in sample.ignore:
            if area.tolist() == whole:
                finished = False
            else:
                shapes.append(shape(IGNORE, "rectangle", area))
        return cls(shapes, finished)


def shape(label: str, shape_type: str, points: Any) -> Shape:
    """A new shape."""
    points = np.reshape(points, (-1, 2)).astype(float).round(2).tolist()
    return {"label": label, "points": points, "shape_type": shape_type}


def kind_of(shape: Shape) -> str:
    """`"object"`, `LABELLED`, `IGNORE`, `REJECTED` or `SUGGESTED`."""
    name = shape["label"].strip().lower()
    if name in marks.LABELLED:
        return LABELLED
    ignored = name in (*marks.IGNORE, "__ignore__", "_background_")
    return shape.get("aside") or (IGNORE if ignored else "object")


def box_of(shape: Shape) -> list[float]:
    """The box around a shape."""
    points = np.array(shape["points"], float)
    if shape.get("shape_type") == "circle":
        radius = np.hypot(*(points[-1] - points[0]))
        return extent([points[0] - radius, points[0] + radius])
    return extent(points)


def _identity(shape: Shape) -> tuple[object, ...]:
    points = tuple(map(tuple, shape["points"]))
    return shape["label"], shape.get("shape_type"), shape.get("aside"), shape.get("mask"), points


def _rings(objects: Detections) -> list[Sequence[Any]]:
    rings: list[Sequence[Any]] = []
    for outline in objects.outlines or [None] * len(objects):
        if isinstance(outline, Polygons):
            rings.append(outline.rings)
        else:
            crop: Crop | None = outline and outline.crop(objects.size)
            rings.append([mask_ring(crop)] if crop and crop.area else [])
    return rings
