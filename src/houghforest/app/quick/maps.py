"""A ridge regression from a token to its class, and to where on an object it lies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from houghforest.app.quick.scene import Scene
from houghforest.data import boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.tiling.views import cell_centres

FOLDS = 3
ON_OBJECT, CENTRE, ACROSS, DOWN, CLASSES = range(5)
"""The columns of a map. Each class has one, from `CLASSES` on."""
RIDGE = 2.5
"""As a multiple of the mean variance of the tokens' components, over the root of the objects."""
REJECTED_WEIGHT = 4.0


class Moments(NamedTuple):
    """Weighted sums of the products of tokens with tokens, and with targets. A token ends in 1."""

    gram: Floats
    cross: Floats


@dataclass(frozen=True, eq=False)
class Example:
    """A scene and its labels, in the pixels of its image.

    Attributes:
        complete: The areas in which every object is labelled.
        rejected: Proposals that were wrong, and are on no labelled object.
    """

    scene: Scene
    xyxy: Floats
    class_id: Ints
    class_count: int
    complete: Floats
    ignored: Floats
    rejected: Floats

    @cached_property
    def moments(self) -> Moments:
        return self.moments_of(np.ones(len(self.scene.tokens), bool))

    def moments_of(self, cells: Bools) -> Moments:
        targets, weights, _ = self.targets
        root = np.sqrt(weights[cells, None])
        rows = np.hstack([self.scene.tokens[cells] * root, root])
        return Moments(rows.T @ rows, rows.T @ (targets[cells] * root))

    @cached_property
    def targets(self) -> tuple[Floats, Floats, Ints]:
        """For each cell: its row of the map, its weight, and the nearest object."""
        tile, tokens = self.scene.tile, self.scene.tokens
        centres = tile.to_image(cell_centres(tile.size)).astype(np.float32)
        targets = np.zeros((len(tokens), CLASSES + self.class_count), np.float32)
        weights, nearest = np.ones(len(tokens), np.float32), np.zeros(len(tokens), int)
        if len(self.xyxy):
            middles = boxes.centres(self.xyxy).astype(np.float32)
            halves = np.maximum(boxes.sides(self.xyxy) / 2, 0.75 * tile.step).astype(np.float32)
            dx, dy = ((centres[:, [i]] - middles[:, i]) / halves[:, i] for i in (0, 1))
            nearest = (dx**2 + dy**2).argmin(1)
            offsets = (centres - middles[nearest]) / halves[nearest]
            radii = np.hypot(*offsets.T)
            on = radii < 0.95
            targets[on, ON_OBJECT] = targets[on, CLASSES + self.class_id[nearest[on]]] = 1
            targets[on, CENTRE] = np.exp(-3 * radii[on] ** 2)
            targets[on, ACROSS : DOWN + 1] = offsets[on]
            # What no label rules out may be an object, so only cells unlike them stand for ground.
            unknown = ~on & ~within(centres, self.complete)
            weights[unknown] = 1 - self._likeness(targets)[unknown]
            weights[~on & (np.abs(offsets).max(1) < 1)] *= 0.3
            # A large object says no more than a small one.
            cells = np.bincount(nearest[on], minlength=len(self.xyxy))
            weights[on] = (cells.mean() / cells[nearest[on]]) ** 0.5
        else:
            weights[~within(centres, self.complete)] = 0
        ground = targets[:, ON_OBJECT] == 0
        weights[ground & within(centres, self.ignored)] = 0
        weights[ground & within(centres, self.rejected)] = REJECTED_WEIGHT
        return targets, weights, nearest

    def _likeness(self, targets: Floats) -> Floats:
        """0 for a cell like the scene's mean, and 1 from halfway to a class's mean."""
        tokens, members = self.scene.tokens, targets[:, CLASSES:]
        members, mean = members[:, members.any(0)], tokens.mean(0)
        ways = tokens.T @ members / members.sum(0) - mean[:, None]
        along = (tokens @ ways - mean @ ways) / np.maximum((ways**2).sum(0), 1e-9)
        return (2 * along.max(1, initial=0)).clip(0, 1)


def within(points: Floats, areas: Floats) -> Bools:
    """Which points lie in any of the boxes."""
    inside = (points[:, None] >= areas[:, :2]) & (points[:, None] < areas[:, 2:])
    return np.asarray(np.any(np.all(inside, 2), 1))


@dataclass(frozen=True, eq=False)
class Maps:
    """The regression, scaled so that an object that it has not seen has 1 in its columns.

    Attributes:
        held_out: The map of each example, from the other folds.
        by_scene: Whether each scene is wholly in one fold.
        gram: Of all the examples.
    """

    weights: Floats
    held_out: list[Floats]
    by_scene: bool
    gram: Floats

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> "Maps":
        """The folds are scenes if enough have objects, and else the objects with their ground."""
        by_scene = sum(len(each.xyxy) > 0 for each in examples) >= FOLDS
        parts: list[list[Moments]] = [[] for _ in range(FOLDS)]
        folds, dealt = [], 0
        for each in examples:
            fold = (dealt + each.targets[2] * (not by_scene)) % FOLDS
            dealt += min(len(each.xyxy), 1) if by_scene else len(each.xyxy)
            for own in np.unique(fold):
                parts[own].append(each.moments if by_scene else each.moments_of(fold == own))
            folds.append(fold)
        sums = [_summed(own) for own in parts if own]
        total = _summed(sums)
        ridge = RIDGE / sum(len(each.xyxy) for each in examples) ** 0.5
        blind = [_solved(Moments(*map(np.subtract, total, own)), ridge) for own in sums]
        stacked = np.hstack(blind)
        held_out = []
        for each, fold in zip(examples, folds, strict=True):
            fold = fold.clip(max=len(blind) - 1)
            if by_scene:
                held_out.append(_applied(blind[fold[0]], each.scene))
            else:
                maps = _applied(stacked, each.scene).reshape(len(fold), len(blind), -1)
                held_out.append(maps[np.arange(len(fold)), fold])
        weights = _solved(total, ridge)
        gains = _gains(examples, held_out, weights)
        return cls(weights * gains, [own * gains for own in held_out], by_scene, total.gram)

    def of(self, scene: Scene) -> Floats:
        """`(cells, columns)`."""
        return _applied(self.weights, scene)


def _summed(moments: Sequence[Moments]) -> Moments:
    return Moments(*(reduce(np.add, own) for own in zip(*moments, strict=True)))


def _solved(moments: Moments, ridge: float) -> Floats:
    gram, count = moments.gram.copy(), max(moments.gram[-1, -1], 1)
    scatter = np.trace(gram[:-1, :-1]) - gram[-1, :-1] @ gram[-1, :-1] / count
    gram[np.diag_indices(len(gram) - 1)] += ridge * scatter / len(gram) + 1e-3
    gram[-1, -1] = count
    return np.linalg.solve(gram, moments.cross)


def _applied(weights: Floats, scene: Scene) -> Floats:
    return scene.tokens @ weights[:-1] + weights[-1]


def _gains(examples: Sequence[Example], held_out: Sequence[Floats], weights: Floats) -> Floats:
    """A class that one fold holds alone is not found held out, and is scaled by its own fit."""
    norms, unseen, seen = np.zeros((3, weights.shape[1]), np.float32)
    for each, maps in zip(examples, held_out, strict=True):
        targets, weight, _ = each.targets
        weighted = targets * weight[:, None]
        norms += (weighted * targets).sum(0)
        unseen += (weighted * maps).sum(0)
        seen += (each.moments.cross * weights).sum(0)
    return norms / np.maximum(np.maximum(unseen, 0.4 * seen), 1e-6)
