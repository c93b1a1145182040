"""Closed rings of `(n, 2)` points: made from the tools' shapes, and traced around masks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from houghforest.data import Crop
from houghforest.data.arrays import Floats

_ELLIPSE_POINTS = 64
_CURVE_POINTS = 16


def extent(points: ArrayLike) -> list[float]:
    """The box around some points."""
    points = np.asarray(points, float).reshape(-1, 2)
    return [*points.min(0).tolist(), *points.max(0).tolist()]


def corners(box: Sequence[float]) -> Floats:
    """A box as a ring."""
    x0, y0, x1, y1 = box
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], float)


def turned_box(box: Sequence[float], degrees: float) -> Floats:
    """A box turned clockwise on the screen about its centre."""
    ring = corners(box)
    return turned(ring, ring.mean(0), degrees)


def ellipse(centre: ArrayLike, radii: ArrayLike, degrees: float = 0.0) -> Floats:
    """An ellipse, turned clockwise on the screen."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    ring = np.stack([np.cos(angles), np.sin(angles)], 1) * np.asarray(radii, float)
    return turned(ring + np.asarray(centre, float), centre, degrees)


def turned(points: Floats, pivot: ArrayLike, degrees: float) -> Floats:
    """The points turned clockwise on the screen about `pivot`."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    pivot = np.asarray(pivot, float)
    return (points - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot


def spline(nodes: Floats) -> Floats:
    """The closed centripetal cubic spline through some points, which is what ImageJ fits."""
    from scipy.interpolate import CubicSpline

    closed = np.vstack([nodes, nodes[:1]]).astype(float)
    steps = np.sqrt(np.hypot(*np.diff(closed, axis=0).T)).clip(1e-3)
    knots = np.concatenate([[0], steps.cumsum()])
    places = np.interp(np.arange(0, len(nodes), 1 / _CURVE_POINTS), np.arange(len(knots)), knots)
    return CubicSpline(knots, closed, bc_type="periodic")(places)


def bezier(controls: Floats) -> Floats:
    """Points along cubic curves, `(n, 4, 2)`, of which each ends where the next begins."""
    t = np.arange(0, 1, 1 / _CURVE_POINTS)
    weights = np.stack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3], 1)
    return (weights @ controls).reshape(-1, 2)


def joined(rings: Sequence[Floats]) -> Floats:
    """One ring around what an odd number of `rings` enclose, so holes stay holes.

    Each further ring is reached from the first by a bridge of no width.
    """
    first, *others = rings
    piers = [int(np.abs(first - ring[0]).sum(1).argmin()) for ring in others]
    pieces, start = [], 0
    for pier, ring in sorted(zip(piers, others, strict=True), key=lambda pair: pair[0]):
        pieces += [first[start : pier + 1], ring, ring[:1]]
        start = pier
    return np.concatenate([*pieces, first[start:]])


def mask_ring(crop: Crop) -> Floats:
    """One ring around all the pixels of a mask that has any."""
    return joined([ring for piece in traced(crop) for ring in piece])


def traced(crop: Crop | None) -> list[list[Floats]]:
    """The pieces of a mask, each its outer ring and then its holes, exactly on pixel edges."""
    if crop is None or not crop.area:
        return []
    import cv2

    # Pieces that meet only at a corner stay apart: QuPath rejects a ring that touches itself.
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(
        crop.pixels.view(np.uint8), connectivity=4
    )
    pieces = []
    for label, (x, y, width, height, _) in enumerate(boxes[1:], 1):
        # Contours pass through pixel centres. At twice the size, those round to the edges.
        doubled = (labels[y : y + height, x : x + width] == label).repeat(2, 0).repeat(2, 1)
        contours, _ = cv2.findContours(
            doubled.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        rings = [(ring[:, 0] + 1) // 2 for ring in sorted(contours, key=cv2.contourArea)[::-1]]
        corner = np.array([x + crop.x, y + crop.y], float)
        pieces.append([ring[(ring != np.roll(ring, 1, 0)).any(1)] + corner for ring in rings])
    return pieces
