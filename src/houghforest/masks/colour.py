"""Evidence from colour, which places an edge far more finely than tokens can.

Colours come in units of the difference that halves twice the likeness `1 / (1 + d**2) ** 2`.
"""

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.jit import kernel


@kernel
def nearby_likeness(places: Floats, colours: Floats, masses: Floats) -> tuple[Floats, Floats]:
    """How much of each label lies near each region, and how much of that has its colour.

    Args:
        places: `(2, regions)`, in units of the distance at which a region stops counting.
        colours: `(bands, regions)`.
        masses: `(labels, regions)`, each region's area times its belief in each label.

    Returns:
        The near mass and the like mass, each `(regions, labels)`.
    """
    zero, one, count = np.float32(0), np.float32(1), places.shape[1]
    near, alike = np.empty((count, len(masses))), np.empty((count, len(masses)))
    nearness, likeness = np.empty(count, np.float32), np.empty(count, np.float32)
    for i in range(count):
        likeness.fill(one)
        for band in range(len(colours)):
            own = colours[band, i]
            for j in range(count):
                difference = colours[band, j] - own
                likeness[j] += difference * difference
        x, y = places[0, i], places[1, i]
        for j in range(count):
            across, down = places[0, j] - x, places[1, j] - y
            left = max(one - across * across - down * down, zero)
            nearness[j] = left * left * left * left
            likeness[j] = nearness[j] / (likeness[j] * likeness[j])
        for label in range(len(masses)):
            near_mass = like_mass = zero
            for j in range(count):
                near_mass += nearness[j] * masses[label, j]
                like_mass += likeness[j] * masses[label, j]
            near[i, label], alike[i, label] = near_mass, like_mass
    return near, alike


def snap_to_edges(belief: Floats, colours: Floats, radius: int) -> Floats:
    """Average each pixel's belief over the pixels of like colour within `radius`.

    Args:
        belief: `(height, width)`.
        colours: `(height, width, bands)`.
        radius: In pixels. The square is sampled at no more than seven points a side.
    """
    layers = np.concatenate([belief[None], colours.transpose(2, 0, 1)], dtype=np.float32)
    padded = np.pad(layers, ((0, 0), (radius, radius), (radius, radius)), mode="edge")
    offsets = np.unique(np.linspace(0, 2 * radius, 7).round().astype(np.uint64))
    return _bilateral(np.ascontiguousarray(padded), offsets, radius)


@kernel
def _bilateral(padded: Floats, offsets: Floats, radius: int) -> Floats:
    height, width = padded.shape[1] - 2 * radius, padded.shape[2] - 2 * radius
    one, centre = np.float32(1), np.uint64(radius)
    total, weight = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    distance = np.empty(width, np.float32)
    for y in range(np.uint64(height)):
        for down in offsets:
            for across in offsets:
                distance.fill(one)
                for band in range(1, len(padded)):
                    for x in range(np.uint64(width)):
                        there = padded[band, y + down, x + across]
                        difference = there - padded[band, y + centre, x + centre]
                        distance[x] += difference * difference
                for x in range(np.uint64(width)):
                    likeness = one / (distance[x] * distance[x])
                    total[y, x] += likeness * padded[0, y + down, x + across]
                    weight[y, x] += likeness
    return total / weight
