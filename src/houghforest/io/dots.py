"""Dots that lie on a labelled box, and so are no objects of their own."""

from collections import defaultdict

import numpy as np

from houghforest.data import boxes
from houghforest.data.marks import is_reserved
from houghforest.io.sheet import Sheet
from houghforest.metrics.overlap import touching

CENTRAL = 0.25
"""A dot within this share of a box's sides from its centre marks the same object."""


def drop_dots_on_boxes(sheets: list[Sheet]) -> None:
    """Drops the one dot that repeats a box, and the classes whose dots are all keypoints.

    A class of keypoints, such as eyes, has no box, and each of its dots is in another's box.
    """
    inside: dict[Sheet, set[int]] = defaultdict(set)
    repeats: dict[Sheet, set[int]] = defaultdict(set)
    for sheet in sheets:
        if not (dots := [i for i, row in enumerate(sheet.rows) if row.is_dot]):
            continue
        solid = [row for row in sheet.rows if not (row.is_dot or is_reserved(row.name))]
        points = boxes.as_boxes([sheet.rows[i].box for i in dots])
        xyxy = boxes.as_boxes([row.box for row in solid])
        dot, box, _ = touching(boxes.widened(points, 1e-3), xyxy)
        offsets = np.abs(points[dot, :2] - boxes.centres(xyxy)[box]) / boxes.sides(xyxy)[box]
        taken = set()
        for offset, i, j in sorted(zip(offsets.max(1), dot, box, strict=True)):
            inside[sheet].add(dots[i])
            same = offset <= CENTRAL and sheet.rows[dots[i]].name == solid[j].name
            if same and j not in taken and dots[i] not in repeats[sheet]:
                taken.add(j)
                repeats[sheet].add(dots[i])
    if not inside:
        return
    objects = {row.name for s in sheets for i, row in enumerate(s.rows) if i not in inside[s]}
    for sheet in sheets:
        rows, sheet.rows = sheet.rows, []
        for i, row in enumerate(rows):
            if row.name not in objects:
                sheet.note("keypoint", f"every {row.name} is in a box, so it is taken for a part")
            elif i in repeats[sheet]:
                sheet.note("dot on a box", f"marks the same {row.name}, which counts once")
            else:
                sheet.rows.append(row)
