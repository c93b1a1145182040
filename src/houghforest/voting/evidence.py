"""What the refiner and the rescorer see of a box."""

from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats
from houghforest.features.projection import Projection
from houghforest.features.views import Grid, cell_centres
from houghforest.voting.examples import decode
from houghforest.voting.sampling import lattice, profiles
from houghforest.voting.stage import Ballot

LEADING_FEATURES = 8
FINE, COARSE = np.linspace(-0.62, 0.62, 7), np.linspace(-0.62, 0.62, 5)
MIDDLE = np.linspace(-0.3, 0.3, 3)

# The networks learn first from their largest inputs, so these scales say what to trust. The layout
# of the parts is the easiest to learn by heart from a few objects.
PARTS_FOR_EDGES, PARTS_FOR_SCORE, APPEARANCE = 1.0, 0.4, 2.0


class Evidence(NamedTuple):
    """A grid, with the maps that are sampled over boxes.

    Attributes:
        layout: The part channels and the leading features.
        votes: The presence, then the voted box times the presence.
    """

    grid: Grid
    layout: Floats
    votes: Floats

    @classmethod
    def of(cls, grid: Grid, parts: Projection, ballot: Ballot) -> "Evidence":
        layout = np.dstack([parts(grid.features), grid.features[..., :LEADING_FEATURES] / 4])
        presence = ballot.presence[:, None]
        voted = decode(cell_centres(grid.size), ballot.vectors)
        votes = np.hstack([presence, voted * presence], dtype=np.float32)
        return cls(grid, layout, votes.reshape(*grid.valid.shape, -1))

    def for_edges(self, xyxy: Floats) -> Floats:
        """A row for each box, about where its edges belong."""
        return np.hstack(self._geometry(xyxy, FINE, PARTS_FOR_EDGES))

    def for_score(self, xyxy: Floats) -> Floats:
        """A row for each box, about what it holds and how well it fits."""
        appearance = APPEARANCE * lattice(self.grid.features, xyxy, MIDDLE).mean((1, 2))
        return np.hstack([appearance, *self._geometry(xyxy, COARSE, PARTS_FOR_SCORE)])

    def _geometry(self, xyxy: Floats, offsets: Floats, parts_scale: float) -> list[Floats]:
        layout = lattice(self.layout, xyxy, offsets) * parts_scale
        pixels_per_cell = len(self.grid.pixels) // len(self.layout)
        return [
            2 * np.log(boxes.sides(xyxy), dtype=np.float32),
            profiles(self.grid.pixels, xyxy * pixels_per_cell),
            *(_flat(x) for x in (layout, *self._agreement(xyxy, offsets))),
        ]

    def _agreement(self, xyxy: Floats, offsets: Floats) -> tuple[Floats, Floats, Floats]:
        """At each point the presence, how far its vote is for this box, and which way it pulls."""
        sampled, own = lattice(self.votes, xyxy, offsets), xyxy.astype(np.float32)[:, None, None]
        presence = sampled[..., :1]
        pull = (sampled[..., 1:] / (presence + 1e-6) - own) / np.tile(boxes.sides(own), 2)
        agreeing = presence * np.exp(-2 * np.einsum("...k,...k", pull, pull).clip(max=9))[..., None]
        return 3 * presence, 3 * agreeing, 12 * agreeing * pull


def _flat(values: Floats) -> Floats:
    return values.reshape(len(values), int(np.prod(values.shape[1:])))
