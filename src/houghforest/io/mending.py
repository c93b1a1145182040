"""From sheets to samples: boxes put in order and clipped, and each change counted."""

import math
import pickle
import re
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from typing import NoReturn

import numpy as np

from houghforest.data import Detections, Sample
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.data.boxes import as_boxes, sides
from houghforest.errors import InputError
from houghforest.io.limits import MAX_COORDINATE
from houghforest.io.sheet import Row, Sheet, tidy_name

_ROBOFLOW_COPY = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]{20,}")
# Fractions are written to a few digits, so a box on the border may cross it by this many pixels.
_ROUNDING = 0.05


def mended_samples(sheets: list[Sheet], classes: tuple[str, ...]) -> list[Sample]:
    """Mends all the boxes of the dataset at once, and gives each sample its slice of them."""
    rows = [row for sheet in sheets for row in sheet.rows]
    tidy = cache(tidy_name)
    position = {name: index for index, name in enumerate(classes)}
    owner = np.repeat(np.arange(len(sheets)), [len(sheet.rows) for sheet in sheets])
    class_id = np.array([position[tidy(row.name)] for row in rows], np.int64)
    drawn = np.fromiter(chain.from_iterable(row.box for row in rows), float).reshape(-1, 4)
    sizes = np.array([sheet.size for sheet in sheets], float).reshape(-1, 2)[owner]

    def note(kind: str, which: Bools) -> None:
        for i in np.flatnonzero(which).tolist():
            corners = ", ".join(f"{value:g}" for value in rows[i].box)
            sheets[owner[i]].note(kind, f"{rows[i].name} at {corners}")

    boxes, keep = _mended(drawn, sizes, note)
    twins = keep & _repeats(np.column_stack([owner, class_id, boxes]), rows)
    note("duplicate box", twins)
    kept = np.flatnonzero(keep & ~twins)
    boxes, class_id = boxes[kept], class_id[kept]
    confidence = np.nan_to_num([row.confidence for row in rows], nan=1.0)[kept]
    crowd = np.array([row.crowd for row in rows], bool)[kept]
    outlines = [rows[i].outline for i in kept.tolist()]
    ends: Ints = np.searchsorted(owner[kept], np.arange(len(sheets) + 1))
    samples = []
    for sheet, own in zip(sheets, map(slice, ends.tolist(), ends[1:].tolist()), strict=False):
        shapes = outlines[own] if any(outlines[own]) else None
        objects = Detections(
            boxes[own], class_id[own], confidence[own], classes, sheet.size, shapes
        )
        samples.append(_sample(sheet, objects, crowd[own]))
    return samples


def _mended(
    drawn: Floats, sizes: Floats, note: Callable[[str, Bools], None]
) -> tuple[Floats, Bools]:
    """The boxes in order and clipped, and which of them still enclose anything."""
    finite = np.abs(drawn).max(1) <= MAX_COORDINATE
    drawn = np.where(finite[:, None], drawn, 0)
    first, second = drawn[:, :2], drawn[:, 2:]
    ordered = np.hstack([np.minimum(first, second), np.maximum(first, second)])
    boxes = ordered.clip(0, np.tile(np.where(sizes > 0, sizes, np.inf), 2))
    solid, keep = sides(ordered).min(1) > 0, sides(boxes).min(1) > 0
    note("invalid box", ~finite)
    note("empty box", finite & ~solid)
    note("box outside the image", solid & ~keep)
    note("swapped corners", keep & (first > second).any(1))
    note("clipped box", keep & (np.abs(boxes - ordered) > _ROUNDING).any(1))
    return boxes, keep


def _repeats(keys: Floats, rows: list[Row]) -> Bools:
    """Which objects repeat an earlier one. Two that cross may share a box, but not an outline."""
    # Only rows with equal digests can be equal, and only those few are compared in full.
    digest = keys @ np.sqrt([2, 3, 5, 7, 11, 13])
    _, group, members = np.unique(digest, return_inverse=True, return_counts=True)
    repeats, seen = np.zeros(len(keys), bool), set()
    for i in np.flatnonzero(members[group] > 1).tolist():
        key = keys[i].tobytes(), rows[i].crowd, pickle.dumps(rows[i].outline)
        repeats[i] = key in seen
        seen.add(key)
    return repeats


def _sample(sheet: Sheet, objects: Detections, crowd: Bools) -> Sample:
    read = sheet.read
    if sheet.fault or read is None:
        read = partial(_refuse, f"{sheet.name}: {sheet.fault and sheet.fault.detail}")
    source = _ROBOFLOW_COPY.search(sheet.name) if ".rf." in sheet.name else None
    return Sample(
        name=sheet.name,
        read=read,
        objects=objects,
        crowd=crowd,
        ignore=as_boxes([box for box in sheet.ignore if math.isfinite(sum(box))]),
        split=sheet.split,
        group=source[1] if source else "",
        path=sheet.path,
        read_classes=sheet.read_classes,
        usable=not sheet.fault,
    )


def _refuse(message: str) -> NoReturn:
    raise InputError(message)
