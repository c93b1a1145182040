"""What a region looks like in the tokens of its scene, for comparing it with labelled objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.app.quick.scene import Scene
from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints, normalised

COMPONENTS = 64
DAMPING = 3.0
"""Added to each variance before whitening, as a multiple of their mean."""

SQUARE = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)], float)
LAYOUT = 0.6 * SQUARE
RING = np.delete(SQUARE, 4, 0)
RING *= 1.15 / np.hypot(*RING.T)[:, None] ** 0.5
"""Points in a box and around it, in half sides from its centre."""


class Whitening(NamedTuple):
    """The mean token, and a basis in which the main differences between tokens count alike."""

    mean: Floats
    basis: Floats

    @classmethod
    def of(cls, gram: Floats) -> "Whitening":
        """From `Moments.gram`."""
        moments = gram[:-1] / max(gram[-1, -1], 1e-6)
        mean = moments[:, -1]
        variances, ways = np.linalg.eigh(moments[:, :-1] - np.outer(mean, mean))
        spreads = np.sqrt(variances.clip(0) + DAMPING * variances.mean().clip(1e-9))
        return cls(mean, (ways / spreads)[:, -COMPONENTS:])


class Looks(NamedTuple):
    """A row for each region. The first four are directions from the mean token.

    Attributes:
        inside: Of its tokens, and `whitened` the same after whitening.
        around: Of the whitened tokens on a ring around it.
        layout: `(n, 3, 3, COMPONENTS)`, how its parts differ from each other.
        evenness: 1 if they do not differ at all.
    """

    inside: Floats
    whitened: Floats
    around: Floats
    layout: Floats
    evenness: Floats

    @classmethod
    def of(cls, scene: Scene, xyxy: Floats, points: Floats, whitening: Whitening) -> "Looks":
        mean, basis = whitening
        inside = scene.tokens[scene.cells(points[:, ::3])].mean(1) - mean
        around = scene.tokens[ring_cells(scene, xyxy)].mean(1) - mean
        parts = (scene.tokens[layout_cells(scene, xyxy).ravel()] - mean) @ basis
        parts = parts.reshape(-1, len(LAYOUT), COMPONENTS)
        layout = (parts - parts.mean(1, keepdims=True)).reshape(-1, len(LAYOUT) * COMPONENTS)
        return cls(
            normalised(inside),
            normalised(inside @ basis),
            normalised(around @ basis),
            normalised(layout).reshape(-1, 3, 3, COMPONENTS),
            np.linalg.norm(normalised(parts).mean(1), axis=1),
        )

    @classmethod
    def join(cls, parts: Sequence["Looks"]) -> "Looks":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def like_layout(self, others: "Looks") -> Floats:
        """`(n, m)` cosines, with the others as they are or mirrored."""
        ours = self.layout.reshape(-1, len(LAYOUT) * COMPONENTS)
        either = others.layout, others.layout[:, :, ::-1]
        return np.maximum(*(ours @ each.reshape(-1, ours.shape[1]).T for each in either))


def layout_cells(scene: Scene, xyxy: Floats) -> Ints:
    return scene.cells(boxes.centres(xyxy)[:, None] + LAYOUT * boxes.sides(xyxy)[:, None] / 2)


def ring_cells(scene: Scene, xyxy: Floats) -> Ints:
    halves = (boxes.sides(xyxy) + scene.tile.step) / 2
    return scene.cells(boxes.centres(xyxy)[:, None] + RING * halves[:, None])
