"""The units of a count, which a sample is drawn from: whole images, or tiles of a huge one."""

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from houghforest.data import Detections, Raster, Sample, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.data.dataset import renumbering
from houghforest.io.inputs import ImageFile
from houghforest.metrics.matching import COCO_OVERLAPS, match
from houghforest.metrics.overlap import share_within

OBJECTS_ACROSS = 8
"""A tile is at least this many objects wide, so that few are cut."""
NARROWEST, WIDEST = 256, 4096
MOST_IGNORED = 0.25
"""Labels that ignore more than this share of a unit do not give its count."""

Window = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Unit:
    """A window of an image. An object belongs to the unit that holds its centre.

    Attributes:
        name: Unique, and without a suffix.
        found: The model's objects in it, in the pixels of the image.
    """

    name: str
    image: ImageFile
    window: Window
    found: Detections

    @property
    def is_tile(self) -> bool:
        return self.window != (0, 0, *self.found.size)

    @property
    def shown(self) -> Window:
        """What a person sees of the image: a tile with enough around it to judge its border."""
        x0, y0, x1, y1 = self.window
        margin, (width, height) = max(x1 - x0, y1 - y0) // OBJECTS_ACROSS, self.found.size
        left, top = max(x0 - margin, 0), max(y0 - margin, 0)
        return left, top, min(x1 + margin, width), min(y1 + margin, height)

    @property
    def lot(self) -> bytes:
        """Its place in the random order. A sample so survives retraining, and can be extended."""
        return hashlib.sha256(self.name.encode(errors="replace")).digest()

    @property
    def counts(self) -> Ints:
        """The model's, for each class."""
        return tally(self.found)

    def true_counts(self, labels: Sample, corner: tuple[int, int] = (0, 0)) -> Ints | None:
        """By labels whose pixels start at `corner`; `None` if they leave much of the unit out.

        Where they ignore a part, or mark a crowd, the model's count stands.
        """
        shift = np.tile(corner, 2)
        dots = None if labels.objects.dots is None else labels.objects.dots + corner
        objects = replace(labels.objects, xyxy=labels.objects.xyxy + shift, dots=dots)
        labels = replace(labels, objects=objects, ignore=labels.ignore + shift)
        if share_within(boxes.as_boxes(self.window), labels.ignore) > MOST_IGNORED:
            return None
        verdicts = match(self.found, labels, overlaps=COCO_OVERLAPS[:1])
        own = objects[verdicts.wanted & _centred_in(objects.xyxy, self.window)]
        class_id = renumbering(own.classes, self.found.classes)[own.class_id]
        labelled = np.bincount(class_id[class_id >= 0], minlength=len(self.found.classes))
        return labelled + tally(self.found[~verdicts.judged])


def tally(objects: Detections) -> Ints:
    """The number of each class."""
    return np.array(list(objects.counts.values()), int)


def whole(image: ImageFile, found: Detections) -> Unit:
    """An image as one unit."""
    return Unit(image.stem, image, (0, 0, *found.size), found)


def tiles(image: ImageFile, found: Detections, raster: Raster) -> list[Unit]:
    """An even grid over the image, without the tiles that hold no data."""
    size = np.median(boxes.sides(found.xyxy).max(1)) if len(found) else NARROWEST / 2
    # A power of two, so that a slightly different model keeps the grid and its checked tiles.
    side = int(np.clip(2 ** np.ceil(np.log2(OBJECTS_ACROSS * size)), NARROWEST, WIDEST))
    xs, ys = (np.linspace(0, n, -(-n // side) + 1, dtype=int).tolist() for n in found.size)
    step, units = side // 32, []
    valid = raster.thinned(step).valid
    for (y0, y1), (x0, x1) in product(pairwise(ys), pairwise(xs)):
        own = found[_centred_in(found.xyxy, window := (x0, y0, x1, y1))]
        cells = np.s_[y0 // step : y1 // step + 1, x0 // step : x1 // step + 1]
        if len(own) or valid is None or valid[cells].any():
            units.append(Unit(f"{image.stem}/{x0}_{y0}_{x1}_{y1}", image, window, own))
    return units


def _centred_in(xyxy: Floats, window: Window) -> Bools:
    centres = boxes.centres(xyxy)
    return np.all((centres >= window[:2]) & (centres < window[2:]), 1)
