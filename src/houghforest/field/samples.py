"""Turning an image's labels into labels for its regions."""

from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data import VOID, Crop, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.regions.features import RegionGraph, RegionGrid
from houghforest.regions.hierarchy import Hierarchy
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import resized_labels
from houghforest.training.labels import ImageLabels

BACKGROUND = 0
LEAST_SHARE = 0.5
"""A region takes a class that covers at least this much of it."""

STROKE_RADIUS = 10
"""A labelled area that is nowhere thicker is a stroke: it is too thin to cover a region."""

BALANCE = 0.8
"""Classes are weighted by their frequency to minus this power."""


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


class LabelledView(NamedTuple):
    grid: RegionGrid
    samples: RegionSamples
    fold: int

    @property
    def graph(self) -> RegionGraph:
        return self.grid.graph


def balanced(classes: Ints, shares: Floats) -> Floats:
    """The weights of samples, of mean 1, under which rare classes count for more."""
    weights = shares * np.bincount(classes, shares).clip(1e-9)[classes] ** -BALANCE
    return weights / max(weights.mean(), 1e-12)


def thinned(weights: Floats, most: int, random: np.random.Generator) -> Floats:
    """The same weights on average, of which at most about `most` are not zero."""
    if np.count_nonzero(weights) <= most:
        return weights
    chances = np.minimum(weights * (most / weights.sum()), 1)
    return np.where(random.random(len(weights)) < chances, weights / (chances + 1e-12), 0)


def samples_from_label_image(hierarchy: Hierarchy, labels: Ints, count: int) -> RegionSamples:
    """Each region takes the class that covers most of it. Mostly void regions are left out.

    A stroke covers the finest regions that it runs through.
    """
    stroked = np.where(_strokes(labels), labels, count)
    finest = slice(hierarchy.parts.shape[1])
    painted = hierarchy.histograms(stroked, count + 1)[finest, :count]
    crossed = painted.max(1) >= np.sqrt(hierarchy.areas[finest]) / 4
    filled = np.where(crossed, painted.argmax(1), count)[hierarchy.finest]
    pixels = hierarchy.histograms(np.where(labels == VOID, filled, labels), count + 1)[:, :count]
    shares = pixels.max(1) / hierarchy.areas
    regions = np.flatnonzero(shares >= LEAST_SHARE)
    nothing = np.zeros((len(regions), 0))
    return RegionSamples(regions, pixels[regions].argmax(1), shares[regions], nothing, nothing)


def _strokes(labels: Ints) -> Bools:
    labelled = (labels != VOID).view(np.uint8)
    count, pieces = cv2.connectedComponents(labelled)
    deep = cv2.distanceTransform(labelled, cv2.DIST_L2, 3) > STROKE_RADIUS
    return (np.bincount(pieces[deep], minlength=count) == 0)[pieces] & (pieces > 0)


def samples_from_labels(labels: ImageLabels, tile: Tile, hierarchy: Hierarchy) -> RegionSamples:
    """An object covers its outline where it has one, and else its box."""
    window = boxes.as_boxes(tile.window)
    objects = labels.objects[boxes.intersections(labels.objects.xyxy, window)[:, 0] > 0]
    ignore = labels.ignore[boxes.intersections(labels.ignore, window)[:, 0] > 0]

    def covered(box: Floats, crop: Crop | None = None) -> Crop:
        pixels, edges = (crop.pixels, crop.box) if crop and crop.area else (np.ones((1, 1)), box)
        x0, y0, x1, y1 = np.rint(tile.to_cells(np.array(edges))).astype(int).tolist()
        stretched = resized_labels(pixels, (max(x1 - x0, 1), max(y1 - y0, 1)))
        return Crop(x0, y0, stretched > 0).crop(tile.size)

    cover = [covered(*each) for each in zip(objects.xyxy, objects.crops, strict=True)]
    ignored = [covered(box) for box in ignore.clip(tile.window[:2] * 2, tile.window[2:] * 2)]
    xyxy = tile.to_cells(objects.xyxy)
    return samples_from_objects(hierarchy, xyxy, objects.class_id, cover, ignored)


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
