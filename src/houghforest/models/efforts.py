"""What each level of effort spends."""

from typing import NamedTuple

from houghforest.features.classic import CELL
from houghforest.features.pyramid import Layout
from houghforest.features.scale import Resolution
from houghforest.networks.dinov2 import PATCH, Backbone
from houghforest.networks.weights import BASE
from houghforest.training.material import Budget


class Effort(NamedTuple):
    """What one level of `effort` spends on learned features.

    Attributes:
        steps: The least and the most for a refiner. The rescorer takes the least.
    """

    budget: Budget
    backbone: Backbone
    trees: int
    steps: tuple[int, int]


EFFORTS = {
    "fast": Effort(
        Budget(PATCH, Resolution(130, 1.4, 4.2), 200_000, 0.5, (2000, 10_000)),
        Backbone(taps=(4, 8)),
        trees=6,
        steps=(150, 300),
    ),
    "balanced": Effort(
        Budget(PATCH, Resolution(600, 2.2, 8.5), 600_000, 0.5, (6000, 36_000)),
        Backbone(),
        trees=9,
        steps=(350, 1200),
    ),
    "best": Effort(
        Budget(PATCH, Resolution(900, 2.2, 11.0), 400_000, 1.0, (16_000, 72_000)),
        Backbone(window=10, release=BASE),
        trees=18,
        steps=(600, 2000),
    ),
}

MANY_CLASSES = 4
"""From here on `balanced` takes the base backbone, which is far better at telling classes apart."""

PIXELS_PER_STEP = 16_000
"""A refiner gains from more steps where it has more to see, and then they cost a small share."""

CLASSIC_BUDGETS = {
    "fast": Budget(CELL, Layout(Resolution(3000, 7, 12), 1.32, 200), 400_000, 1, (50_000, 150_000)),
    "balanced": Budget(
        CELL, Layout(Resolution(6000, 9, 16), 1.26, 200), 1_000_000, 1, (150_000, 400_000)
    ),
    "best": Budget(
        CELL, Layout(Resolution(12_000, 12, 20), 1.19, 200), 2_000_000, 1, (400_000, 1_000_000)
    ),
}

PUBLISHED_FORESTS = {"fast": (12, 0.4), "balanced": (12, 1.0), "best": (24, 2.0)}
"""The trees in each forest, and a factor on the samples of each tree."""
