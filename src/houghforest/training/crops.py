"""Extra training views for a pyramid: one object each, at the size that every level looks for.

The tiles show an object at that size once, on one level. Crops repeat it with other offsets,
proportions and orientations.
"""

from collections.abc import Sequence

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.tiling.pyramid import Pyramid
from houghforest.training.pastes import Paste, pooled
from houghforest.training.symmetry import Symmetry

SURROUND = 3
"""The cells around the object."""

STRETCH = 0.05
"""The logarithms of width and height move apart by up to twice this."""

MOST_COPIES = 40


def crops(
    labels: Sequence[Detections],
    scale: Pyramid,
    symmetry: Symmetry,
    cells: float,
    random: np.random.Generator,
) -> list[list[Paste]]:
    """About `cells` in all, shared evenly among the objects, but with more for rare classes."""
    images, xyxy, chances = pooled(labels)
    count = min(int(cells / (scale.object_cells + 2 * SURROUND) ** 2), MOST_COPIES * len(xyxy))
    ends = np.cumsum(chances)
    views = []
    for chosen in np.searchsorted(ends, (np.arange(count) + random.random()) / count * ends[-1]):
        box = xyxy[chosen]
        logs = random.uniform(-1, 1) * scale.leeway + random.uniform(-1, 1) * STRETCH * np.r_[1, -1]
        zoom = np.exp(logs) * scale.object_cells / np.sqrt(boxes.areas(box))
        mirror = random.choice([-1, 1]) if symmetry.mirror else 1
        turn = symmetry.draw(random) @ np.diag(zoom * [mirror, 1])
        size = np.minimum(np.abs(turn @ boxes.sides(box)) + 2 * SURROUND, scale.tile).astype(int)
        shift = size / 2 + random.uniform(-0.5, 0.5, 2) - turn @ boxes.centres(box)
        views.append([Paste(images[chosen], turn, shift, (0, 0, size[0], size[1]), 0)])
    return views
