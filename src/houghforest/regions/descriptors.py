"""What a forest knows of a region. Histograms are counted once and summed up the hierarchy."""

import cv2
import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.jit import kernel
from houghforest.regions.hierarchy import Hierarchy
from houghforest.regions.textons import STRIDE, WORDS, Textons, filter_responses

COLOUR_BINS = 10
# Inner bin edges for weighted a and b. Most surfaces are near grey, so the bins are narrow there.
CHROMA_EDGES = np.array([-48, -26, -13, -5, 0, 5, 13, 26, 48])
LIGHTNESS_EDGES = np.linspace(0, 100, COLOUR_BINS + 1)[1:-1]
CONTOUR_ORIENTATIONS = 8
CONTOUR_CELLS = 4
LENGTH = 3 * COLOUR_BINS + WORDS + CONTOUR_ORIENTATIONS * CONTOUR_CELLS**2 + 2


def describe(hierarchy: Hierarchy, lab: Floats, textons: Textons) -> Floats:
    """The paper's descriptor, `(regions, LENGTH)`: colour, textons, contour energy, centroid."""
    words = textons.name(filter_responses(lab))
    blocks = [
        _colour_histograms(hierarchy, lab),
        hierarchy.histograms(words, WORDS, STRIDE),
        _contour_energy(hierarchy.boxes, lab[..., 0]),
    ]
    # After the square root, distances between histograms are Hellinger's.
    blocks = [np.sqrt(block / np.maximum(block.sum(1, keepdims=True), 1e-6)) for block in blocks]
    centroids, _ = hierarchy.ellipses
    return np.hstack([*blocks, centroids / lab.shape[1::-1]], dtype=np.float32)


def _colour_histograms(hierarchy: Hierarchy, lab: Floats) -> Floats:
    sampled = lab[::STRIDE, ::STRIDE]
    return np.hstack(
        [
            hierarchy.histograms(np.digitize(sampled[..., band], edges), COLOUR_BINS, STRIDE)
            for band, edges in enumerate([LIGHTNESS_EDGES, CHROMA_EDGES, CHROMA_EDGES])
        ]
    )


def _contour_energy(boxes: Floats, lightness: Floats) -> Floats:
    """Gradient size by orientation in each cell of a grid over each box."""
    smooth = cv2.GaussianBlur(lightness, (0, 0), 1)
    size, angle = cv2.cartToPolar(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))
    orientation = np.rint(angle * (CONTOUR_ORIENTATIONS / np.pi)).astype(int) % CONTOUR_ORIENTATIONS
    energy = np.zeros((*lightness.shape, CONTOUR_ORIENTATIONS), np.float32)
    np.put_along_axis(energy, orientation[..., None], size[..., None], axis=2)
    integral = cv2.integral(energy, sdepth=cv2.CV_64F)
    lines = np.linspace(boxes[:, :2], boxes[:, 2:], CONTOUR_CELLS + 1, axis=1).round().astype(int)
    corners = integral[lines[:, :, None, 1], lines[:, None, :, 0]]
    return np.diff(np.diff(corners, axis=1), axis=2).clip(0).reshape(len(boxes), -1)


def mean_features(hierarchy: Hierarchy, grid: Floats) -> Floats:
    """Each region's mean of a `(rows, columns, features)` grid stretched over the image."""
    shares = _cell_shares(hierarchy.finest, hierarchy.parts.shape[1], *grid.shape[:2])
    sums = shares.reshape(len(shares), -1) @ grid.reshape(-1, grid.shape[2])
    return (hierarchy.parts @ sums / hierarchy.areas[:, None]).astype(np.float32)


@kernel
def _cell_shares(regions: Ints, count: int, rows: int, columns: int) -> Floats:
    """The bilinear weight that each region's pixels put on each cell of a grid."""
    height, width = regions.shape
    shares = np.zeros((count, rows, columns), np.float32)
    for y in range(height):
        v = min(max((y + 0.5) * rows / height - 0.5, 0), rows - 1)
        top, bottom, down = int(v), min(int(v) + 1, rows - 1), v - int(v)
        for x in range(width):
            u = min(max((x + 0.5) * columns / width - 0.5, 0), columns - 1)
            left, right, across = int(u), min(int(u) + 1, columns - 1), u - int(u)
            region = regions[y, x]
            shares[region, top, left] += (1 - down) * (1 - across)
            shares[region, top, right] += (1 - down) * across
            shares[region, bottom, left] += down * (1 - across)
            shares[region, bottom, right] += down * across
    return shares
