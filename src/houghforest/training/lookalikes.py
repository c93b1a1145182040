"""Noticing that only some objects were boxed, in a set too small for `unlabelled` to tell.

A model would learn the others as background, and so find little more than the boxed ones. They
show before training, as ground that looks as much like the boxed objects as those do themselves.
"""

import cv2
import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, normalised
from houghforest.tiling.suppression import distinct
from houghforest.tiling.views import cell_centres
from houghforest.training.training_set import TrainingSet
from houghforest.training.unlabelled import LEAST_OBJECTS

MOST_IMAGES, FEWEST_OBJECTS = 2, 4
"""In more images, or beside fewer objects, the sound parts of a circuit pass for its defects."""

ALIKE, SIMILAR = 0.9, 0.7
"""Shares of the likeness that a boxed object has to the others. If more places pass the first than
were boxed, then all that pass the second are taken for objects."""


def lookalikes(training: TrainingSet) -> dict[int, Floats]:
    """By image, where it has any: the boxes of places that are probably objects unlabelled."""
    found: dict[int, Floats] = {}
    if sum(map(bool, map(len, training.images.objects))) > MOST_IMAGES:
        return found
    views = [i for i, (_, tile) in enumerate(training.tiles) if not tile.level]
    for class_id in range(training.class_count if training.grids[0].gist.size else 0):
        for view, xyxy in _of_class(training, views, class_id).items():
            image, tile = training.tiles[view]
            found[image] = np.vstack([found.get(image, boxes.as_boxes()), tile.to_image(xyxy)])
    return found


def _of_class(training: TrainingSet, views: list[int], class_id: int) -> dict[int, Floats]:
    labels = {view: training.labels[view] for view in views}
    own = {view: x.xyxy[x.class_id == class_id] for view, x in labels.items()}
    count = sum(np.count_nonzero(x.class_id == class_id) for x in training.images.objects)
    if not FEWEST_OBJECTS <= min(count, sum(map(len, own.values()))) <= count < LEAST_OBJECTS:
        return {}
    side = np.median(boxes.sides(np.concatenate(list(own.values()))), axis=0)
    ground = np.mean([training.grids[view].features.mean((0, 1)) for view in views], axis=0)
    maps = {
        view: normalised(_pooled(training.grids[view].features - ground, side / 2))
        for view in views
    }
    centres = {view: boxes.centres(xyxy).astype(int).T for view, xyxy in own.items()}
    known = np.concatenate([maps[view][y, x] for view, (x, y) in centres.items()])
    usual = np.median((known * normalised(known.sum(0) - known)).sum(1))

    places, sure = {}, 0
    for view in views:
        likeness = (maps[view] @ normalised(known.sum(0))).ravel() * training.grids[
            view
        ].valid.ravel()
        cells = np.flatnonzero(likeness > SIMILAR * max(usual, 0.1))
        xyxy = boxes.from_centres(cell_centres(training.grids[view].size)[cells], side)
        taken = np.vstack([labels[view].xyxy, labels[view].ignore])
        free = boxes.intersections(xyxy, taken).sum(1) < 0.3 * side.prod()
        kept = distinct(xyxy, likeness[cells] * free, 0.15)
        sure += int(np.count_nonzero(likeness[cells][kept] > ALIKE * usual))
        places[view] = boxes.from_centres(boxes.centres(xyxy[kept]), 1.3 * side)
    return {view: xyxy for view, xyxy in places.items() if len(xyxy)} if sure > count else {}


def _pooled(features: Floats, side: Floats) -> Floats:
    """The mean features around each cell."""
    window = tuple((side // 2 * 2 + 1).astype(int).tolist())
    parts = np.array_split(features, -(-features.shape[2] // 128), axis=2)
    return np.dstack([cv2.blur(np.ascontiguousarray(part), window) for part in parts])
