"""Each mends one kind of error with the true boxes, which shows how much that kind costs."""

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Floats
from houghforest.tiling.results import Candidates
from houghforest.tiling.tiles import Tile

SAME_SIZE, CLUTTER = 0.15, 0.1
"""In the logarithm of a size, and in IoU."""


def true_size(peaks: Candidates, tile: Tile, truth: Detections) -> Candidates:
    """Where an image has objects, it is searched only at their sizes."""
    ratios = boxes.areas(peaks.xyxy)[:, None] / boxes.areas(tile.to_cells(truth.xyxy))
    fitting = (np.abs(np.log(ratios)) / 2 < SAME_SIZE).any(1)
    return peaks.only(np.flatnonzero(fitting | (len(truth) == 0)))


def no_clutter(peaks: Candidates, tile: Tile, truth: Detections) -> Candidates:
    """No maximum lies on the background, or on another class."""
    return peaks.only(np.flatnonzero(_overlaps(peaks, tile, truth) > CLUTTER))


def true_order(peaks: Candidates, tile: Tile, truth: Detections) -> Candidates:
    """The maxima are ranked by how well they fit, which leaves the objects that have none."""
    return peaks._replace(score=_overlaps(peaks, tile, truth))


def _overlaps(peaks: Candidates, tile: Tile, truth: Detections) -> Floats:
    same_class = peaks.class_id[:, None] == truth.class_id
    return (boxes.iou(peaks.xyxy, tile.to_cells(truth.xyxy)) * same_class).max(1, initial=0)


ORACLES = {"true size": true_size, "no clutter": no_clutter, "true order": true_order}
