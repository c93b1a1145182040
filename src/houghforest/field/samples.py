"""Turning an image's labels into labels for its regions."""

from typing import NamedTuple

import numpy as np

from houghforest.data import VOID, Crop, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.regions.hierarchy import Hierarchy

BACKGROUND = 0
LEAST_SHARE = 0.5
"""A region takes a class that covers at least this much of it."""


class RegionSamples(NamedTuple):
    """The training samples of one image. A region appears once for each class that covers it.

    Attributes:
        regions: `(n,)` numbers in the hierarchy.
        classes: `(n,)`. With boxes, 0 is the background and objects' classes count from 1.
        shares: `(n,)`, how much of the region the class covers.
        boxes: `(n, 4)`, the object's box in the image; `(n, 0)` for label images.
        vectors: `(n, 4)`, the same box as `box_vectors` gives it; `(n, 0)` for label images.
    """

    regions: Ints
    classes: Ints
    shares: Floats
    boxes: Floats
    vectors: Floats


def samples_from_label_image(hierarchy: Hierarchy, labels: Ints, count: int) -> RegionSamples:
    """Each region takes the class that covers most of it. Mostly void regions are left out."""
    pixels = hierarchy.histograms(np.where(labels == VOID, count, labels), count + 1)[:, :count]
    shares = pixels.max(1) / hierarchy.areas
    regions = np.flatnonzero(shares >= LEAST_SHARE)
    nothing = np.zeros((len(regions), 0))
    return RegionSamples(regions, pixels[regions].argmax(1), shares[regions], nothing, nothing)


def samples_from_objects(
    hierarchy: Hierarchy, xyxy: Floats, class_id: Ints, cover: list[Crop], ignored: list[Crop]
) -> RegionSamples:
    """Each region takes, for each class, the object that covers most of it.

    Args:
        hierarchy: The image's regions.
        xyxy: The objects' boxes.
        class_id: Their classes, from 0.
        cover: The pixels of each object: its outline, or else its box.
        ignored: Pixels that are not known to be background.
    """
    free = np.ones(hierarchy.finest.shape, bool)
    for crop in cover + ignored:
        free[crop.window] &= ~crop.pixels
    outside = hierarchy.sums(free)[:, 0] / hierarchy.areas
    regions = np.flatnonzero(outside > 1 - LEAST_SHARE)
    groups = [(regions, np.full(len(regions), -1), outside[regions])]
    for label in np.unique(class_id):
        objects = np.flatnonzero(class_id == label)
        inside = np.stack([_share_inside(hierarchy, cover[i]) for i in objects], axis=1)
        regions = np.flatnonzero(inside.max(1) >= LEAST_SHARE)
        groups.append((regions, objects[inside[regions].argmax(1)], inside[regions].max(1)))
    regions, objects, shares = map(np.concatenate, zip(*groups, strict=True))
    classes = np.append(class_id + 1, BACKGROUND)[objects]
    own_boxes = np.vstack([xyxy, np.zeros(4)])[objects]
    centroids, covariances = hierarchy.ellipses
    vectors = box_vectors(own_boxes, centroids[regions], covariances[regions])
    return RegionSamples(regions, classes, shares, own_boxes, vectors * (objects >= 0)[:, None])


def _share_inside(hierarchy: Hierarchy, crop: Crop) -> Floats:
    under = hierarchy.finest[crop.window][crop.pixels]
    return (
        hierarchy.parts @ np.bincount(under, minlength=hierarchy.parts.shape[1]) / hierarchy.areas
    )


def box_vectors(xyxy: Floats, centroids: Floats, covariances: Floats) -> Floats:
    """The offset to each box's centre, and its sides, where the region's ellipse is a unit circle.

    Of the maps that do this, the symmetric one is taken. It stretches along the ellipse's axes
    without turning, so it needs no sign for them and changes smoothly as the ellipse gets round.
    """
    variances, axes = np.linalg.eigh(covariances)
    to_circle = axes / (2 * np.sqrt(variances))[:, None] @ axes.swapaxes(1, 2)
    offsets = np.einsum("nij,nj->ni", to_circle, boxes.centres(xyxy) - centroids)
    return np.hstack([offsets, np.linalg.norm(to_circle, axis=1) * boxes.sides(xyxy)])
