"""Noticing that only some objects were boxed, in a set too small for `unlabelled` to tell.

A model would learn the others as background, and so find little more than the boxed ones. They
show as ground that looks as much like the boxed objects as those do themselves.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, normalised
from houghforest.metrics.matching import Matches
from houghforest.metrics.overlap import share_within
from houghforest.tiling.suppression import distinct
from houghforest.tiling.views import cell_centres
from houghforest.training.training_set import TrainingSet
from houghforest.training.unlabelled import LEAST_OBJECTS, strays

MOST_IMAGES, FEWEST_OBJECTS = 10, 4

ALIKE, SIMILAR = 0.9, 0.7
"""Shares of the likeness that a boxed object has to the others. If more places pass the first than
were boxed, then all that pass the second are taken for objects."""


FEW_IMAGES, FEWEST_TO_COMPARE, RIVALS = 2, 6, 0.5
"""In more images the sound parts of a circuit pass for its defects. So for each box, this many
places must also be detected out of fold as surely as the clearest quarter of the boxed objects."""


def lookalikes(training: TrainingSet, verdicts: Mapping[int, Matches]) -> dict[int, Floats]:
    """By image, where it has any: the boxes of places that are probably objects unlabelled."""
    labels = [objects.class_id for objects in training.images.objects if len(objects)]
    if len(labels) > MOST_IMAGES or not training.grids[0].gist.size:
        return {}
    counts, views = (
        np.bincount(np.concatenate(labels)),
        [i for i, (_, tile) in enumerate(training.tiles) if not tile.level],
    )
    by_class = {i: _of_class(training, views, i) for i in range(len(counts))}
    if len(labels) > FEW_IMAGES:
        by_class = {i: x for i, x in by_class.items() if x and _are_detected(x, verdicts, i)}
        # Who boxes only some objects does so with most of them, and not with one hard class.
        if 2 * counts[list(by_class)].sum() < counts.sum():
            return {}
    images = sorted({image for places in by_class.values() for image in places})
    return {i: np.vstack([x[i] for x in by_class.values() if i in x]) for i in images}


def _are_detected(
    places: Mapping[int, Floats], verdicts: Mapping[int, Matches], class_id: int
) -> bool:
    boxed, alarms = [], []
    for image, m in verdicts.items():
        own = m.wanted & (m.sample.objects.class_id == class_id)
        boxed += np.append(m.found.confidence, 0)[m.finder[own]].tolist()
        there = share_within(m.found.xyxy, places.get(image, boxes.as_boxes())) > 0.5
        stray = strays(m) & (m.found.class_id == class_id)
        alarms += m.found.confidence[there & stray].tolist()
    if len(boxed) < FEWEST_TO_COMPARE:
        return False
    return bool(np.count_nonzero(np.quantile(boxed, 0.75) < alarms) > RIVALS * len(boxed))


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

    places, sure = dict[int, Floats](), 0
    for view in views:
        (image, tile), grid = training.tiles[view], training.grids[view]
        likeness = (maps[view] @ normalised(known.sum(0)) * grid.valid).ravel()
        cells = np.flatnonzero(likeness > SIMILAR * max(usual, 0.1))
        xyxy = boxes.from_centres(cell_centres(grid.size)[cells], side)
        taken = np.vstack([labels[view].xyxy, labels[view].ignore])
        free = boxes.intersections(xyxy, taken).sum(1) < 0.3 * side.prod()
        kept = distinct(xyxy, likeness[cells] * free, 0.15)
        sure += int(np.count_nonzero(likeness[cells][kept] > ALIKE * usual))
        more = tile.to_image(boxes.from_centres(boxes.centres(xyxy[kept]), 1.3 * side))
        places[image] = np.vstack([places.get(image, boxes.as_boxes()), more])
    return {image: xyxy for image, xyxy in places.items() if len(xyxy)} if sure > count else {}


def _pooled(features: Floats, side: Floats) -> Floats:
    """The mean features around each cell."""
    window = tuple((side // 2 * 2 + 1).astype(int).tolist())
    parts = np.array_split(features, -(-features.shape[2] // 128), axis=2)
    return np.dstack([cv2.blur(np.ascontiguousarray(part), window) for part in parts])
