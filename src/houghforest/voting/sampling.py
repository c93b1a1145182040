"""Reading maps and pixels on a lattice that is stretched over a box."""

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.jit import inlined, kernel

PROFILE_POINTS = 24
PROFILE_LATTICE = np.linspace(-0.75, 0.75, PROFILE_POINTS)
PROFILE_WIDTH = 2 * PROFILE_POINTS * 8
FAINT = 27.0
"""Squared contrast, in bytes, below which a box's inside is not told from its surroundings."""


@kernel
def lattice(image: Array, xyxy: Floats, offsets: Floats) -> Floats:
    """Bilinear samples, `(boxes, offsets, offsets, channels)`, of `(rows, columns, channels)`.

    `offsets` are from a box's centre, in units of its sides. Outside, the border repeats.
    """
    rows, columns, channels = image.shape
    out = np.empty((len(xyxy), len(offsets), len(offsets), channels), np.float32)
    for n, box in enumerate(xyxy):
        for i, down in enumerate(offsets):
            top, bottom, lower = _between(box[1], box[3], down, rows)
            for j, across in enumerate(offsets):
                left, right, further = _between(box[0], box[2], across, columns)
                for k in range(channels):
                    above = _mix(image[top, left, k], image[top, right, k], further)
                    below = _mix(image[bottom, left, k], image[bottom, right, k], further)
                    out[n, i, j, k] = _mix(above, below, lower)
    return out


@inlined
def _between(start: float, stop: float, offset: float, length: int) -> tuple:
    place = (start + stop - 1) / 2 + offset * (stop - start)
    place = min(place, length - 1) if place > 0 else 0.0  # Also for NaN.
    before = int(place)
    return np.uint64(before), np.uint64(min(before + 1, length - 1)), np.float32(place - before)


@inlined
def _mix(first: np.number, second: np.number, share: np.float32) -> np.float32:
    return np.float32(first) + share * (np.float32(second) - np.float32(first))


def profiles(pixels: Array, xyxy: Floats) -> Floats:
    """How the picture changes across each box from left to right and from top to bottom.

    The measures are relative to the box's own contrast, so they carry over between objects of any
    colour. Returns `(boxes, PROFILE_WIDTH)`.
    """
    return _profiles(lattice(pixels, xyxy, PROFILE_LATTICE)).reshape(len(xyxy), PROFILE_WIDTH)


@kernel
def _profiles(crops: Floats) -> Floats:
    side = PROFILE_POINTS
    out = np.zeros((len(crops), 2, 8, side), np.float32)
    # Each pair is as seen and transposed, so that both axes are summed along memory.
    likeness = np.empty((2, side, side), np.float32)
    across, along = np.empty_like(likeness), np.empty_like(likeness)
    for n, crop in enumerate(crops):
        inward, origin = _contrast(crop)
        for y in range(side):
            for x in range(side):
                like, dx, dy = -origin, np.float32(0), np.float32(0)
                for k in range(crop.shape[2]):
                    like += crop[y, x, k] * inward[k]
                    dx += abs(crop[y, x, k] - crop[y, min(x + 1, side - 1), k])
                    dy += abs(crop[y, x, k] - crop[min(y + 1, side - 1), x, k])
                likeness[0, y, x] = likeness[1, x, y] = min(max(float(like), -0.5), 1.0)
                across[0, y, x] = along[1, x, y] = np.sqrt(dx)
                along[0, y, x] = across[1, x, y] = np.sqrt(dy)
        for axis in range(2):
            _sum_rows(likeness[axis], across[axis], along[axis], out[n, axis])
    return out


@kernel
def _contrast(crop: Floats) -> tuple[Floats, np.float32]:
    """The linear map of a colour that is 0 for the crop's border and 1 for its middle third."""
    side, third = PROFILE_POINTS, PROFILE_POINTS // 3
    inward, origin, energy = np.empty(crop.shape[2], np.float32), 0.0, FAINT
    for k in range(len(inward)):
        inside = border = 0.0
        for i in range(side):
            border += crop[0, i, k] + crop[-1, i, k] + crop[i, 0, k] + crop[i, -1, k]
        for y in range(third, 2 * third):
            for x in range(third, 2 * third):
                inside += crop[y, x, k]
        inward[k] = inside / third**2 - border / (4 * side)
        origin += inward[k] * border / (4 * side)
        energy += inward[k] ** 2
    for k in range(len(inward)):
        inward[k] /= energy
    return inward, np.float32(origin / energy)


@inlined
def _sum_rows(likeness: Floats, across: Floats, along: Floats, out: Floats) -> None:
    """Means and maxima over the rows inside the box, and means over their middle half."""
    side, single = PROFILE_POINTS, np.float32
    edges = single(1e-3)
    for y in range(side // 6, side - side // 6):
        middle = single(side // 3 <= y < side - side // 3)
        for x in range(side):
            like, edge = likeness[y, x], across[y, x]
            out[0, x] += like * single(3 / side)
            out[1, x] += like * single(6 / side) * middle
            out[2, x] = max(out[2, x], like * single(2))
            out[3, x] += abs(like - likeness[y, min(x + 1, side - 1)]) * single(15 / side) * middle
            out[4, x] += edge
            out[5, x] += edge * single(2) * middle
            out[6, x] = max(out[6, x], edge * single(side / 3))
            out[7, x] += along[y, x]
            edges += edge + along[y, x]
    for row in range(4, 8):
        for x in range(side):
            out[row, x] *= single(3 * side) / edges
