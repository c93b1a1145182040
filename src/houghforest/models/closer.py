"""A second, finer search of the frames that are full of doubtful small objects.

Small neighbours that share tokens are merged or missed. Enlarged, they look like the larger objects
of their class, if training had any. Where a class has one size, enlarging only misleads.
"""

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.features.pyramid import Pyramid
from houghforest.features.scale import LARGEST_CELLS, MAX_ENLARGEMENT, Scale
from houghforest.features.views import Frame
from houghforest.models.suggestion import doubt
from houghforest.models.trained import Trained

ZOOM = 1.5
VARIED = 0.35
"""The least spread, within classes, of the logarithms of the training objects' sizes."""

SMALL_CELLS = 4
DOUBT_SHARE, LEAST_DOUBT = 0.2, 0.25
"""The small detections' doubt must pass this share of all a frame's confidence, by this much."""

LEFT_TO_CLOSER = LARGEST_CELLS / 2
"""The first search still answers for longer objects."""


def can_look_closer(model: Trained) -> bool:
    """Only the default method does, and not on a pyramid, whose levels cover all the sizes."""
    method, _, effort, _ = model.settings
    if method != "full" or effort == "fast" or isinstance(model.scale, Pyramid):
        return False
    objects = model.objects
    # Where objects grow with their images, sizes in pixels compare only within one.
    image = objects.image.astype(int) * model.scale.follows_image
    _, kinds = np.unique(image * len(model.classes) + objects.class_id, return_inverse=True)
    sizes = boxes.log_sizes(objects.xyxy)
    means = np.bincount(kinds, sizes) / np.bincount(kinds)
    return bool(np.std(sizes - means[kinds]) > VARIED)


def is_doubtful(found: Detections, frame: Frame, cell: int) -> bool:
    """Whether to search a frame again, given its detections. `cell` is a view's, in pixels."""
    if frame.level > 0 or frame.step.min() / ZOOM < cell / MAX_ENLARGEMENT:
        return False
    small = found[boxes.areas(frame.to_cells(found.xyxy)) < SMALL_CELLS**2]
    return bool(doubt(small) > DOUBT_SHARE * found.confidence.sum() + LEAST_DOUBT)


def closer_frames(frame: Frame, scale: Scale) -> list[Frame]:
    """Finer frames whose cores tile that of `frame`."""
    x0, y0, x1, y1 = frame.window
    step, shift = np.sqrt(frame.step.prod()) / ZOOM, np.array([x0, y0, x0, y0])
    finest = [part for part in scale.frames((x1 - x0, y1 - y0), step) if part.level == 0]
    frames = []
    for part in finest:
        core = (part.core + shift).clip(frame.core[:2] * 2, frame.core[2:] * 2)
        if (core[2:] > core[:2]).all():
            window = tuple((part.window + shift).tolist())
            frames.append(Frame(window, part.size, tuple(core.tolist()), level=-1))
    return frames
