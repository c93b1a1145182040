"""The parts of an image that SAM encodes, each at a zoom that suits the objects in it."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.metrics.overlap import touching

SIDE, LARGEST_SIDE = 512, 768
"""The usual and the greatest root of a window's area. These and the next are in SAM's pixels."""

CONTEXT, MARGIN = 64, 16
"""A window reaches this far past its objects, and serves others that are this far inside it."""

SMALL, TOO_SMALL = 28, 10
"""A smaller object asks for twice the zoom. One that is too small in a window is not served."""

USUAL_ZOOM, MOST_ZOOM = 2, 4
LIKELY, WORTH = 0.08, 0.3
"""Detections from the first confidence get a finer window if those sum to the second."""

CROWD = 90
"""The most objects that a window is made for, since all pairs of its masks are compared."""


class Window(NamedTuple):
    """A box in whole pixels of the image, and SAM's pixels to each of those."""

    box: tuple[int, ...]
    zoom: float

    @property
    def cost(self) -> float:
        """As a share of a usual window's."""
        return float(boxes.areas(np.array(self.box))) * (self.zoom / SIDE) ** 2


def least_zoom(labels: Sequence[Detections], scales: Sequence[float]) -> float:
    """For images of any size: nearly that of the training images, or of their larger objects."""
    pairs = list(zip(labels, scales, strict=True))
    images = np.median([np.sqrt(np.prod(x.size, dtype=float)) / scale for x, scale in pairs])
    objects = np.quantile(np.concatenate([sizes(x.xyxy) / scale for x, scale in pairs]), 0.75)
    return float(min(0.75 * max(SIDE / images, SMALL / objects), USUAL_ZOOM))


def cover(found: Detections, least: float, windows: Sequence[Window] = ()) -> list[Window]:
    """`windows`, and more for the detections that they do not serve; the finest come first."""
    xyxy, confidence, size, windows = found.xyxy, found.confidence, found.size, list(windows)
    base = max(min(SIDE / np.sqrt(np.prod(size, dtype=float)), USUAL_ZOOM), least)
    finest = np.floor(np.log2(MOST_ZOOM / base)).clip(0)
    fitting = np.floor(np.log2(2 * LARGEST_SIDE / base / boxes.sides(xyxy).max(1, initial=1)))
    wanted = np.ceil(np.log2(SMALL / base / sizes(xyxy))).clip(0, finest)
    wanted = np.minimum(wanted, fitting)
    for level in np.unique([*wanted, *(wanted[wanted > 0] - 1)])[::-1]:
        zoom, suited = base * 2**level, (wanted == level) | (wanted == level + 1)
        counts = np.maximum(np.round(np.multiply(size, zoom / SIDE)), 1)
        waiting = np.flatnonzero(suited & (assign(found, windows) < 0))
        waiting = waiting[confidence[waiting] > LIKELY] if level > 0 else waiting
        places = (boxes.centres(xyxy[waiting]) / size * counts).astype(int) @ [1, 2**31]
        parts = (_uncrowded(found, waiting[group]) for group in groups(places).values())
        for own in chain.from_iterable(parts):
            if confidence[own].sum() >= (WORTH if level > 0 else LIKELY):
                reach = grown(xyxy[own], np.maximum(CONTEXT / zoom, 0.3 * sizes(xyxy[own])))
                box = np.r_[np.floor(reach[:, :2].min(0)), np.ceil(reach[:, 2:].max(0))]
                box = boxes.clip(box, size).astype(int)
                allowed = min(zoom, LARGEST_SIDE / np.sqrt(boxes.areas(box)))
                windows.append(Window(tuple(box.tolist()), float(allowed)))
    return windows


def _uncrowded(found: Detections, some: Ints) -> list[Ints]:
    """Halves and halves of those, until none is a crowd."""
    if found.confidence[some].sum() <= CROWD:
        return [some]
    centres = boxes.centres(found.xyxy[some])
    halves = np.array_split(some[np.argsort(centres[:, np.ptp(centres, axis=0).argmax()])], 2)
    return [part for half in halves for part in _uncrowded(found, half)]


def assign(found: Detections, windows: Sequence[Window]) -> Ints:
    """For each detection, the first window that holds it with a margin and suits it, or -1."""
    extents, zooms = boxes.as_boxes([x.box for x in windows]), np.array([x.zoom for x in windows])
    own, window, _ = touching(found.xyxy, extents)
    size, zoom = sizes(found.xyxy)[own], zooms[window]
    reach = boxes.clip(grown(found.xyxy[own], np.maximum(MARGIN / zoom, size / 4)), found.size)
    served = ((extents[window] - reach) * OUTWARDS >= 0).all(1)
    served &= (size * zoom >= TOO_SMALL) | (2 * zoom > MOST_ZOOM)
    owner = np.full(len(found), len(windows))
    np.minimum.at(owner, own[served], window[served])
    return np.where(owner < len(windows), owner, -1)


def groups(labels: Ints) -> dict[int, Ints]:
    """The positions at which each label from 0 up stands."""
    order = np.argsort(labels, kind="stable")
    values, starts = np.unique(labels[order], return_index=True)
    pairs = zip(values.tolist(), np.split(order, starts)[1:], strict=True)
    return {value: positions for value, positions in pairs if value >= 0}


OUTWARDS = np.array([-1, -1, 1, 1])


def grown(xyxy: Floats, by: Floats | float) -> Floats:
    """The boxes, each moved outwards on every side."""
    return xyxy + np.multiply.outer(by, OUTWARDS)


def sizes(xyxy: Floats) -> Floats:
    """The roots of the areas."""
    return np.exp(boxes.log_sizes(xyxy))
