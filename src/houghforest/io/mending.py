"""From sheets to samples: boxes put in order and clipped, and each change counted."""

import pickle
import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from typing import NoReturn

import numpy as np

from houghforest.data import Detections, Sample
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.data.boxes import as_boxes, centres, clip, from_centres, sides
from houghforest.data.marks import is_reserved
from houghforest.errors import InputError
from houghforest.io.limits import MAX_COORDINATE
from houghforest.io.sheet import NO_BACKGROUND, Row, Sheet, tidy_name

_ROBOFLOW_COPY = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]{20,}")
# Fractions are written to a few digits, so a box on the border may cross it by this many pixels.
_ROUNDING = 0.05
# A click on an object at the border may land this many pixels beyond it.
_STRAY_DOT = 3


def mended_samples(sheets: list[Sheet], classes: tuple[str, ...]) -> list[Sample]:
    """Mends all the boxes of the dataset at once, and gives each sample its slice of them."""
    rows = [row for sheet in sheets for row in sheet.rows]
    tidy = cache(tidy_name)
    position = {name: index for index, name in enumerate(classes)}
    owner = np.repeat(np.arange(len(sheets)), [len(sheet.rows) for sheet in sheets])
    class_id = np.array([position[tidy(row.name)] for row in rows], np.int64)
    drawn = np.fromiter(chain.from_iterable(row.box for row in rows), float).reshape(-1, 4)
    sizes = np.array([sheet.size for sheet in sheets], float).reshape(-1, 2)[owner]

    is_dot = np.array([row.is_dot for row in rows], bool)

    def which(chosen: Bools) -> Iterator[tuple[Sheet, Row, str]]:
        for i in np.flatnonzero(chosen).tolist():
            corners = ", ".join(f"{value:g}" for value in rows[i].box[: 2 if is_dot[i] else 4])
            yield sheets[owner[i]], rows[i], f"{rows[i].name} at {corners}"

    boxes, keep, faults = _mended(drawn, sizes, is_dot)
    twins = keep & _repeats(np.column_stack([owner, class_id, boxes]), rows)
    for sheet, row, _ in which(faults["empty box"]):
        sheet.unread.append(row)
    # Where every box misses the image, they were drawn in some other frame.
    missed = faults["box outside the image"] | faults["dot outside the image"]
    astray = missed & ~np.isin(owner, owner[keep])
    blind = {sheet for sheet, _, _ in which(faults["invalid box"] | astray)}
    for sheet in blind:
        sheet.ignore.append((0, 0, *sheet.size))
    faults |= {"duplicate box": twins & ~is_dot, "duplicate dot": twins & is_dot}
    for kind, chosen in faults.items():
        for sheet, _, text in which(chosen):
            lost = sheet in blind and kind.endswith(("invalid box", "outside the image"))
            sheet.note(kind, f"{text}; {NO_BACKGROUND}" if lost else text)
    kept = np.flatnonzero(keep & ~twins)
    boxes, class_id = boxes[kept], class_id[kept]
    dots = np.where(is_dot[kept, None], boxes[:, :2], np.nan)
    confidence = np.nan_to_num([row.confidence for row in rows], nan=1.0)[kept]
    crowd = np.array([row.crowd for row in rows], bool)[kept]
    outlines = [rows[i].outline for i in kept.tolist()]
    ends: Ints = np.searchsorted(owner[kept], np.arange(len(sheets) + 1))
    longest = _longest_sides(boxes[~crowd], class_id[~crowd], classes)
    samples = []
    for sheet, own in zip(sheets, map(slice, ends.tolist(), ends[1:].tolist()), strict=False):
        shapes = outlines[own] if any(outlines[own]) else None
        points = None if np.isnan(dots[own]).all() else dots[own]
        objects = Detections(
            boxes[own], class_id[own], confidence[own], classes, sheet.size, shapes, dots=points
        )
        samples.append(_sample(sheet, objects, crowd[own], _ignored(sheet, longest)))
    return samples


def _mended(drawn: Floats, sizes: Floats, is_dot: Bools) -> tuple[Floats, Bools, dict[str, Bools]]:
    """The boxes in order and clipped, which still enclose anything, and which have each fault."""
    finite = np.abs(drawn).max(1) <= MAX_COORDINATE
    drawn = np.where(finite[:, None], drawn, 0)
    first, second = drawn[:, :2], drawn[:, 2:]
    ordered = np.hstack([np.minimum(first, second), np.maximum(first, second)])
    boxes = ordered.clip(0, np.tile(np.where(sizes > 0, sizes, np.inf), 2))
    solid, keep = sides(ordered).min(1) > 0, sides(boxes).min(1) > 0
    on_image = (np.abs(boxes - ordered) <= _STRAY_DOT).all(1)
    faults = {
        "invalid box": ~finite,
        "empty box": finite & ~solid & ~is_dot,
        "dot outside the image": is_dot & ~on_image,
        "box outside the image": solid & ~keep,
        "swapped corners": keep & (first > second).any(1),
        "clipped box": keep & (np.abs(boxes - ordered) > _ROUNDING).any(1),
    }
    return boxes, keep | (is_dot & on_image), faults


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


def _longest_sides(boxes: Floats, class_id: Ints, classes: tuple[str, ...]) -> dict[str, float]:
    """The longest side of any box, for each class that has boxes."""
    longest = np.zeros(len(classes))
    np.maximum.at(longest, class_id, sides(boxes).max(1))
    pairs = zip(classes, longest.tolist(), strict=True)
    return {name: side for name, side in pairs if side and not is_reserved(name)}


def _ignored(sheet: Sheet, longest: dict[str, float]) -> Floats:
    """The areas that the labels exclude, and all those that an object without a box may cover."""
    marked, shapes = as_boxes(sheet.ignore), sheet.unread
    if sheet.unplaced or (shapes and not longest) or not np.isfinite(marked).all():
        return as_boxes([0, 0, *sheet.size])
    if not shapes:
        return marked
    names, places = [tidy_name(row.name) for row in shapes], as_boxes([row.box for row in shapes])
    # A shape may be anywhere on its object, which so reaches up to its whole length either way.
    reach = np.array([longest.get(name, np.nan) for name in names])
    side = np.fmax(2 * np.nan_to_num(reach, nan=max(longest.values())), abs(sides(places)).max(1))
    areas = from_centres(centres(places), side[:, None])
    areas = clip(areas, sheet.size) if all(sheet.size) else areas
    return np.concatenate([marked, areas[sides(areas).min(1) > 0]])


def _sample(sheet: Sheet, objects: Detections, crowd: Bools, ignore: Floats) -> Sample:
    read = sheet.read
    if sheet.fault or read is None:
        read = partial(_refuse, f"{sheet.name}: {sheet.fault and sheet.fault.detail}")
    source = _ROBOFLOW_COPY.search(sheet.name) if ".rf." in sheet.name else None
    return Sample(
        name=sheet.name,
        read=read,
        objects=objects,
        crowd=crowd,
        ignore=ignore,
        split=sheet.split,
        group=source[1] if source else sheet.group,
        path=sheet.path,
        read_classes=sheet.read_classes,
        usable=not sheet.fault,
    )


def _refuse(message: str) -> NoReturn:
    raise InputError(message)
