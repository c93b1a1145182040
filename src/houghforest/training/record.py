"""What a model remembers of its training images. It holds no pixels."""

import hashlib
from dataclasses import dataclass
from itertools import product

import numpy as np

from houghforest.data import Detections, Raster, Sample
from houghforest.data.arrays import Floats, Ints, expect
from houghforest.metrics.matching import fits
from houghforest.storage.schema import stored

WINDOWS, WINDOW_SIDE = 3, 512


def fingerprint(raster: Raster) -> str:
    """A hash of all an image's pixels or, in a large one, of a grid of windows."""
    width, height = (min(-(-side // WINDOWS), WINDOW_SIDE) for side in raster.size)
    corners = np.linspace(0, np.subtract(raster.size, (width, height)), WINDOWS, dtype=int)
    digest = hashlib.sha256(f"{raster.size[0]} {raster.size[1]}".encode())
    for x, y in product(*corners.T.tolist()):
        digest.update(raster.part((x, y, x + width, y + height)).pixels.tobytes())
    return digest.hexdigest()[:16]


@stored(
    "images fingerprints image xyxy class_id mirrored turned common_size dots drawn partial "
    "taught_images taught_objects",
    "training record",
    common_size=None,
    dots=0,
    drawn=0,
    partial=[],
    taught_images=[],
    taught_objects=0,
)
@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """The training images, the objects in them, and the orientations that training added.

    Attributes:
        images: Their names.
        fingerprints: One for each; none in a model of format 2.
        image: `(n,)` the image of each object.
        common_size: The shorter and the longer side of the images, if all have the same.
        dots: How many objects were labelled by a dot, and given their box by training.
        drawn: How many of those boxes came from learned regions.
        partial: The images with an area that is ignored, or seemed to hold unlabelled objects.
        taught_images: The fingerprints of further images, which a teacher labelled...
        taught_objects: ...and how many objects it gave them. No other field counts either.
    """

    images: tuple[str, ...]
    fingerprints: tuple[str, ...]
    image: Ints
    xyxy: Floats
    class_id: Ints
    mirrored: bool
    turned: bool
    common_size: tuple[int, int] | None
    dots: int = 0
    drawn: int = 0
    partial: tuple[int, ...] = ()
    taught_images: tuple[str, ...] = ()
    taught_objects: int = 0

    def __post_init__(self) -> None:
        expect(self.image, np.int32, None)
        expect(self.xyxy, np.float32, len(self.image), 4)
        expect(self.class_id, np.int32, len(self.image))
        if min(self.common_size or [1]) < 1:
            raise ValueError("the training images have no size")
        if not np.isin(self.image, np.arange(len(self.images))).all():
            raise ValueError("a training object lies in no image")

    def saw(self, sample: Sample, raster: Raster) -> bool:
        """Whether training had these pixels, under any name, unless it labelled other objects."""
        own = fingerprint(raster)
        copies = [image for image, known in enumerate(self.fingerprints) if known == own]
        known, labelled = self.xyxy[np.isin(self.image, copies)], sample.objects.xyxy
        elsewhere = len(known) and len(labelled) and not _share_an_object(sample.objects, known)
        return bool(copies) and not elsewhere


def _share_an_object(labels: Detections, known: Floats) -> bool:
    ones = np.ones(len(known))
    trained = Detections(known, np.zeros(len(known), int), ones, ("",), labels.size)
    return bool((fits(trained, labels, np.zeros(len(labels), bool))[2] >= 0.5).any())
