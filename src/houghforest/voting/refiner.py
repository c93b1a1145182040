"""Moving a box's edges to where the object ends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, expect
from houghforest.features.views import Grid
from houghforest.voting.adam import Adam
from houghforest.voting.edge_network import INPUTS, PLACES, POOLED, Activity, EdgeNetwork
from houghforest.voting.examples import Example, jitter, proper
from houghforest.voting.sampling import (
    ACROSS,
    ALONG,
    CHANNELS,
    read_cues,
    read_strips,
    spread_strips,
)

INWARD = np.array([1, 1, -1, -1])
CHUNK = 32
"""Boxes that go through the network together. More would not fit the processor's cache."""

OBJECTS, TRIES = 16, 2
"""A step of training takes this many objects, each with that many misplaced boxes."""

ERROR = 0.37
"""How far training misplaces an edge, in units of the reach."""

NOISE, NOISES = 0.7, 100_000
"""Added to the features in training, or the projection would learn the objects by heart. Drawing
it afresh would be slow, so each step starts at one of many places in one table."""

RATES, DECAYS = (3e-3, 2e-2, 1e-2, 2e-2), (3e-3, 5e-4, 5e-4, 5e-4)
NEAR_ENOUGH, SHARPNESS = 0.045, 0.1
"""The loss is the distance of the mean place from the true one, squared within the first of these,
plus the second times the cross-entropy."""

BANDS = 3
IMPRESSION = 4 * ACROSS + 4 + BANDS * POOLED


@dataclass(frozen=True, eq=False)
class Refiner:
    """Looks for each edge in a strip across it.

    Attributes:
        reach: How far it looks to either side of an edge, in units of the box's side.
        projection: From a cell's features to the few channels that each edge reads.
    """

    reach: float
    projection: Floats
    network: EdgeNetwork

    def check(self, width: int) -> None:
        expect(self.projection, np.float32, width, 4 * CHANNELS)
        if not 0 < self.reach <= 1:
            raise ValueError("a refiner's reach is out of range")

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
        truths = np.concatenate([example.labels.xyxy for example in examples])
        chances = rarity[np.concatenate([example.labels.class_id for example in examples])]
        width = grids[0].features.shape[2]
        projection = 0.005 * random.standard_normal((width, 4 * CHANNELS), np.float32)
        refiner = cls(reach, projection, EdgeNetwork.untrained(random))
        adam = Adam([projection, *refiner.network.layers], RATES, DECAYS, steps)
        largest = max(grid.features.size for grid in grids)
        noise = NOISE * random.standard_normal(largest + NOISES, np.float32)
        for batch in random.choice(len(truths), (steps, OBJECTS), p=chances / chances.sum()):
            truth = truths[batch].repeat(TRIES, 0)
            tried = jitter(truth, ERROR * reach, random)
            shown = [grids[i] for i in batch]
            adam.step(refiner.gradients(shown, tried, truth, noise[random.integers(NOISES) :]))
        return refiner

    def __call__(self, grid: Grid, xyxy: Floats) -> Floats:
        """The boxes with their edges moved."""
        places = np.concatenate([seen.chances @ PLACES for seen in self._look(grid, xyxy)])
        moves = places.reshape(-1, 4) * self.reach * INWARD * np.tile(boxes.sides(xyxy), 2)
        return proper(boxes.clip(xyxy + moves, grid.size))

    def impressions(self, grid: Grid, xyxy: Floats) -> Floats:
        """`(n, IMPRESSION)`: where it would put each edge, and what lies outside, on and inside."""

        def impression(seen: Activity) -> Floats:
            doubts = np.sort((seen.chances @ np.abs(PLACES)).reshape(-1, 4))
            bands = seen.pooled[:, :POOLED].reshape(-1, 4, BANDS, ACROSS // BANDS, POOLED)
            chances = np.sqrt(seen.chances).reshape(-1, 4 * ACROSS)
            seen_there = bands.mean((1, 3)).reshape(-1, BANDS * POOLED)
            return 2 * np.hstack([chances, 3 * doubts, seen_there])

        return np.concatenate([impression(seen) for seen in self._look(grid, xyxy)])

    def gradients(
        self, grids: Sequence[Grid], tried: Floats, truth: Floats, noise: Floats
    ) -> list[Floats]:
        """Of the projection and the network's layers, for `TRIES` boxes in each of `grids`."""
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
            read_strips(self._maps(windows[i]), local[i], self.reach, strips[i])
            read_cues(grids[i].pixels, groups[i] * grids[i].cell, self.reach, strips[i])

        activity = self.network(strips, sides)
        wanted = ((truth - tried) / np.tile(sides, 2) * INWARD / self.reach).clip(-1, 1)
        layers, at_strips = self.network.gradients(activity, _slope(activity.chances, wanted))
        projection = np.zeros_like(self.projection)
        for i, window in enumerate(windows):
            own = at_strips[i * TRIES : (i + 1) * TRIES]
            at_maps = spread_strips(own, local[i], self.reach, *window.shape[:2])
            projection += window.reshape(len(at_maps), -1).T @ at_maps
        return [projection, *layers]

    def _maps(self, features: Floats) -> Floats:
        flat = features.reshape(-1, features.shape[2]) @ self.projection
        return flat.reshape(*features.shape[:2], -1)

    def _look(self, grid: Grid, xyxy: Floats) -> Iterator[Activity]:
        maps = self._maps(grid.features)
        for some in np.split(xyxy, range(CHUNK, len(xyxy), CHUNK)):
            strips = np.empty((len(some), 4, ACROSS, ALONG, INPUTS), np.float32)
            read_strips(maps, some, self.reach, strips)
            read_cues(grid.pixels, some * grid.cell, self.reach, strips)
            yield self.network(strips, boxes.sides(some))


def _slope(chances: Floats, wanted: Floats) -> Floats:
    """The gradient of the loss in the logits, for edges whose true places are `wanted`."""
    mean, true = (chances @ PLACES)[:, None], wanted.reshape(-1, 1).astype(np.float32)
    nearest = (1 - np.abs(PLACES - true) / (PLACES[1] - PLACES[0])).clip(0)
    pull = ((mean - true) / NEAR_ENOUGH).clip(-1, 1)
    return pull * chances * (PLACES - mean) + SHARPNESS * (chances - nearest)
