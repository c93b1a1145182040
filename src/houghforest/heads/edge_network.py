"""The network that finds an edge in its strip.

The same weights serve every point, every place and all four edges, so a few dozen objects are
enough to train it. Each point of a strip is described by itself. The points along the edge are
then pooled, by their mean and by their maximum, since a box's edge is where the object reaches
furthest. Two convolutions across the edge give the chance of each place.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, expect
from houghforest.heads.classifier import softmax
from houghforest.heads.strips import ACROSS, ALONG, CHANNELS, CUES
from houghforest.jit import kernel
from houghforest.storage.schema import stored

INPUTS, HIDDEN, CONTEXT = CHANNELS + CUES, 32, 5
POOLED = 2 * HIDDEN
FIRST_TAPS, SECOND_TAPS = 3, 5
PLACES = np.linspace(-1, 1, ACROSS, dtype=np.float32)
"""From outside inwards, in units of the strip's reach."""

SHAPES = (INPUTS, HIDDEN), (POOLED + CONTEXT, FIRST_TAPS * HIDDEN), (HIDDEN, SECOND_TAPS)


class Activations(NamedTuple):
    """What each layer made of some boxes' strips. `chances` is `(edges, ACROSS)`."""

    strips: Floats
    points: Floats
    pooled: Floats
    hidden: Floats
    chances: Floats


@stored("layers")
@dataclass(frozen=True, eq=False)
class EdgeNetwork:
    """The weights for a point, and those of the two convolutions."""

    layers: tuple[Floats, Floats, Floats]

    def __post_init__(self) -> None:
        for layer, shape in zip(self.layers, SHAPES, strict=True):
            expect(layer, np.float32, *shape)

    @classmethod
    def untrained(cls, random: np.random.Generator) -> "EdgeNetwork":
        point, first, second = (random.standard_normal(shape, np.float32) for shape in SHAPES)
        return cls((0.2 * point, 0.04 * first, 0.09 * second))

    def __call__(self, strips: Floats, sides: Floats) -> Activations:
        """From the `(n, 4, ACROSS, ALONG, INPUTS)` strips of boxes with these `sides`."""
        point, first, second = self.layers
        strips = strips.reshape(-1, INPUTS)
        points = (strips @ point).reshape(-1, ALONG, HIDDEN)
        pooled = _pool(points, np.log(sides))
        hidden = np.maximum(_overlap((pooled @ first).reshape(-1, ACROSS, FIRST_TAPS, HIDDEN)), 0)
        logits = _overlap((hidden @ second).reshape(-1, ACROSS, SECOND_TAPS, 1))
        return Activations(strips, points, pooled, hidden, softmax(logits.reshape(-1, ACROSS)))

    def gradients(self, activations: Activations, slope: Floats) -> tuple[list[Floats], Floats]:
        """Of each layer, and of the strips' `CHANNELS`, from the loss's `slope` in the logits."""
        (point, first, second), (strips, points, pooled, hidden, _) = self.layers, activations
        at_second = _fan_out(slope.reshape(-1, 1), SECOND_TAPS)
        at_first = _fan_out(at_second @ second.T * (hidden > 0), FIRST_TAPS)
        at_points = _unpool(points, pooled, at_first @ first.T).reshape(-1, HIDDEN)
        layers = [strips.T @ at_points, pooled.T @ at_first, hidden.T @ at_second]
        return layers, (at_points @ point[:CHANNELS].T).reshape(-1, 4, ACROSS, ALONG, CHANNELS)


@kernel
def _pool(points: Floats, log_sides: Floats) -> Floats:
    """The rectified mean and maximum along the edge, and then where the place is and on what."""
    pooled = np.empty((len(points), POOLED + CONTEXT), np.float32)
    for n in range(len(points)):
        own, out, context = points[n].reshape(ALONG * HIDDEN), pooled[n], pooled[n, POOLED:]
        for k in range(HIDDEN):
            total = most = np.float32(0)
            for j in range(ALONG):
                value = max(own[j * HIDDEN + k], np.float32(0))
                total, most = total + value, max(most, value)
            out[k], out[HIDDEN + k] = total * np.float32(1 / ALONG), most
        box, axis, place = n // (4 * ACROSS), n // ACROSS % 2, PLACES[n % ACROSS]
        context[0], context[1], context[2] = 1, place, 2 * abs(place) - 1
        context[3], context[4] = (log_sides[box, axis] - 1) / 2, (log_sides[box, 1 - axis] - 1) / 2
    return pooled


@kernel
def _unpool(points: Floats, pooled: Floats, slope: Floats) -> Floats:
    out, zero = np.empty_like(points), np.float32(0)
    for n in range(len(points)):
        of_mean, of_most, most = slope[n, :HIDDEN], slope[n, HIDDEN:], pooled[n, HIDDEN:]
        for j in range(ALONG):
            point, own = points[n, j], out[n, j]
            for k in range(HIDDEN):
                share = of_mean[k] * np.float32(1 / ALONG)
                share += of_most[k] if point[k] == most[k] else zero
                own[k] = share if point[k] > 0 else zero
    return out


@kernel
def _overlap(taps: Floats) -> Floats:
    """Finish a convolution: a place sums what its neighbours' taps hold for it."""
    edges, _, count, width = taps.shape
    out = np.zeros((edges, ACROSS, width), np.float32)
    for edge in range(edges):
        for tap in range(count):
            shift = tap - count // 2
            for i in range(max(-shift, 0), ACROSS - max(shift, 0)):
                total, part = out[edge, i], taps[edge, i + shift, tap]
                for k in range(width):
                    total[k] += part[k]
    return out.reshape(edges * ACROSS, width)


@kernel
def _fan_out(slope: Floats, count: int) -> Floats:
    """The transpose of `_overlap`."""
    out = np.zeros((len(slope), count, slope.shape[1]), np.float32)
    for start in range(0, len(slope), ACROSS):
        for tap in range(count):
            shift = tap - count // 2
            for i in range(start + max(-shift, 0), start + ACROSS - max(shift, 0)):
                part, total = out[i + shift, tap], slope[i]
                for k in range(len(total)):
                    part[k] = total[k]
    return out.reshape(len(slope), count * slope.shape[1])
