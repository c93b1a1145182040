"""Moving a box's edges to where the object ends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints, expect
from houghforest.heads.adam import Adam
from houghforest.heads.edge_network import INPUTS, PLACES, POOLED, Activations, EdgeNetwork
from houghforest.heads.jitter import jitter, proper
from houghforest.heads.strips import (
    ACROSS,
    ALONG,
    CHANNELS,
    read_cues,
    read_strips,
    spread_strips,
)
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid
from houghforest.training.folds import FOLDS, NO_FOLD
from houghforest.training.labels import Example

INWARD = np.array([1, 1, -1, -1])
CHUNK = 32
"""Boxes that go through the network together. More would not fit the processor's cache."""

OBJECTS, TRIES = 16, 2
"""A step of training takes this many objects, each with that many misplaced boxes."""

ERROR = 0.37
"""How far training misplaces an edge, in units of the reach."""

NOISE, NOISES = 0.6, 100_000
"""Added to the features in training, or the projection would learn the objects by heart. Drawing
it afresh would be slow, so each step starts at one of many places in one table."""

RATES, DECAYS = (1.2e-2, 2e-2, 1e-2, 2e-2), (6e-3, 5e-4, 5e-4, 5e-4)
NEAR_ENOUGH, SHARPNESS = 0.045, 0.1
"""The loss is the distance of the mean place from the true one, squared within the first of these,
plus the second times the cross-entropy."""

HALF_TRUSTED = 3
"""A refiner that has seen one object ruins other boxes. With this many, it moves them half way."""

BANDS = 3
EDGE_FEATURES = 4 * ACROSS + 4 + BANDS * POOLED


@stored("reach trust projections network", "edge refiner")
@dataclass(frozen=True, eq=False)
class Refiner:
    """Looks for each edge in a strip across it.

    Attributes:
        reach: How far it looks to either side of an edge, in units of the box's side.
        trust: The share of each move that is made.
        projections: From a cell's features to the few channels that each edge reads. They soon
            know their objects by heart, so there is one that is blind to each fold, and
            prediction takes their mean.
    """

    reach: float
    trust: float
    projections: Floats
    network: EdgeNetwork

    def check(self, width: int) -> None:
        expect(self.projections, np.float32, FOLDS, width, 4 * CHANNELS)
        if not (0 < self.reach <= 1 and 0 <= self.trust <= 1):
            raise ValueError("a refiner's reach or trust is out of range")

    @classmethod
    def train(
        cls,
        examples: Sequence[Example],
        rarity: Floats,
        reach: float,
        steps: int,
        random: np.random.Generator,
    ) -> "Refiner":
        """On true boxes, misplaced. `rarity` is how often to draw an object of each class."""
        grids = [example.grid for example in examples for _ in example.labels.xyxy]
        columns = ((x.xyxy, rarity[x.class_id], x.folds_of(x.xyxy)) for _, x in examples)
        truths, chances, folds = map(np.concatenate, zip(*columns, strict=True))
        start = 0.005 * random.standard_normal((grids[0].features.shape[2], 4 * CHANNELS), "f4")
        known = len(np.unique(np.concatenate([labels.source for _, labels in examples])))
        trust = known**2 / (known**2 + HALF_TRUSTED**2)
        refiner = cls(reach, trust, np.stack([start] * FOLDS), EdgeNetwork.untrained(random))
        adam = Adam([refiner.projections, *refiner.network.layers], RATES, DECAYS, steps)
        largest = max(grid.features.size for grid in grids)
        spread = NOISE * (1 + 2 * (1 - trust))
        noise = spread * random.standard_normal(largest + NOISES, np.float32)
        for batch in random.choice(len(truths), (steps, OBJECTS), p=chances / chances.sum()):
            truth = truths[batch].repeat(TRIES, 0)
            tried = jitter(truth, ERROR * reach, random)
            # A member of any other fold; of any fold at all, for an object that has none.
            others = random.integers(1, FOLDS + (folds[batch] == NO_FOLD))
            shown = [grids[i] for i in batch], (folds[batch] + others) % FOLDS
            adam.step(refiner.gradients(*shown, tried, truth, noise[random.integers(NOISES) :]))
        return refiner

    def on(self, grid: Grid, folds: Ints | None = None) -> "EdgeMaps":
        """Ready to look at boxes in a grid. With the fold of each cell, it looks out of fold."""
        mean = self.projections.mean(0)
        if folds is None:
            return EdgeMaps(self, grid, _project(grid.features, mean))
        maps = np.empty((*folds.shape, mean.shape[1]), np.float32)
        for fold in np.unique(folds):
            projection = mean if fold == NO_FOLD else self.projections[fold]
            maps[folds == fold] = grid.features[folds == fold] @ projection
        return EdgeMaps(self, grid, maps)

    def gradients(
        self, grids: Sequence[Grid], members: Ints, tried: Floats, truth: Floats, noise: Floats
    ) -> list[Floats]:
        """Of the projections and the network's layers, for `TRIES` boxes in each of `grids`."""
        sides, groups = boxes.sides(tried), tried.reshape(-1, TRIES, 4)
        reached = boxes.from_centres(boxes.centres(tried), sides * (1 + 2 * self.reach) + 1)
        firsts = reached[:, :2].reshape(-1, TRIES, 2).min(1).astype(int).clip(0)
        lasts = reached[:, 2:].reshape(-1, TRIES, 2).max(1).astype(int).clip(0) + 1
        firsts = np.minimum(firsts, np.subtract([grid.size for grid in grids], 1))
        local = groups - np.tile(firsts, 2)[:, None]

        # Only the cells that the strips reach are projected.
        strips = np.empty((len(grids), TRIES, 4, ACROSS, ALONG, INPUTS), np.float32)
        windows = []
        for i, (x0, y0, x1, y1) in enumerate(np.hstack([firsts, lasts]).tolist()):
            window = grids[i].features[y0:y1, x0:x1]
            windows.append(window + noise[: window.size].reshape(window.shape))
            maps = _project(windows[i], self.projections[members[i]])
            read_strips(maps, local[i], self.reach, strips[i])
            read_cues(grids[i].pixels, groups[i] * grids[i].cell, self.reach, strips[i])

        activations = self.network(strips, sides)
        wanted = ((truth - tried) / np.tile(sides, 2) * INWARD / self.reach).clip(-1, 1)
        layers, at_strips = self.network.gradients(activations, _slope(activations.chances, wanted))
        projections = np.zeros_like(self.projections)
        for i, window in enumerate(windows):
            own = at_strips[i * TRIES : (i + 1) * TRIES]
            at_maps = spread_strips(own, local[i], self.reach, *window.shape[:2])
            projections[members[i]] += window.reshape(len(at_maps), -1).T @ at_maps
        return [projections, *layers]


class EdgeMaps(NamedTuple):
    """A refiner, and a grid with its features projected."""

    refiner: Refiner
    grid: Grid
    maps: Floats

    def moved(self, xyxy: Floats) -> Floats:
        """The boxes with their edges moved."""
        places = np.concatenate([seen.chances @ PLACES for seen in self._look(xyxy)])
        moves = places.reshape(-1, 4) * self.refiner.reach * np.tile(boxes.sides(xyxy), 2)
        return proper(boxes.clip(xyxy + self.refiner.trust * INWARD * moves, self.grid.size))

    def edge_features(self, xyxy: Floats) -> Floats:
        """`(n, EDGE_FEATURES)`: where each edge belongs, and what lies outside, on and inside."""
        return np.concatenate([_edge_features(seen) for seen in self._look(xyxy)])

    def _look(self, xyxy: Floats) -> Iterator[Activations]:
        refiner, grid, maps = self
        for some in np.split(xyxy, range(CHUNK, len(xyxy), CHUNK)):
            strips = np.empty((len(some), 4, ACROSS, ALONG, INPUTS), np.float32)
            read_strips(maps, some, refiner.reach, strips)
            read_cues(grid.pixels, some * grid.cell, refiner.reach, strips)
            yield refiner.network(strips, boxes.sides(some))


def _project(features: Floats, projection: Floats) -> Floats:
    return (features.reshape(-1, len(projection)) @ projection).reshape(*features.shape[:2], -1)


def _edge_features(seen: Activations) -> Floats:
    chances = np.sqrt(seen.chances).reshape(-1, 4 * ACROSS)
    doubts = np.sort((seen.chances @ np.abs(PLACES)).reshape(-1, 4))
    bands = seen.pooled[:, :POOLED].reshape(-1, 4, BANDS, ACROSS // BANDS, POOLED).mean((1, 3))
    return 2 * np.hstack([chances, 3 * doubts, bands.reshape(-1, BANDS * POOLED)])


def _slope(chances: Floats, wanted: Floats) -> Floats:
    """The gradient of the loss in the logits, for edges whose true places are `wanted`."""
    mean, true = (chances @ PLACES)[:, None], wanted.reshape(-1, 1).astype(np.float32)
    nearest = (1 - np.abs(PLACES - true) / (PLACES[1] - PLACES[0])).clip(0)
    pull = ((mean - true) / NEAR_ENOUGH).clip(-1, 1)
    return pull * chances * (PLACES - mean) + SHARPNESS * (chances - nearest)
