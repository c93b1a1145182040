"""What each level of effort spends."""

from typing import NamedTuple

from houghforest.networks.dinov2 import Backbone
from houghforest.networks.weights import BASE
from houghforest.tiling.pyramid import Layout
from houghforest.tiling.scale import Resolution
from houghforest.training.views import Budget
from houghforest.voting.peaks import PeakSearch


class Effort(NamedTuple):
    """What one level of `effort` spends.

    Attributes:
        trees: In the default forest.
        steps: The least and the most for a refiner. The rescorer takes the least.
        zoom_tokens: The most that the mean image may cost at all its zooms, on the small backbone.
        regions: The windows in which SAM may draw regions for training; 0 leaves that stage out.
        published: The trees in each published forest, and a factor on the samples of each tree.
        classic_layout: Takes the place of `resolution` for classic features...
        classic_budget: ...and this that of `budget`.
        search: How weak a peak of the default forest's votes may be. The heads pay for each.
    """

    resolution: Resolution
    budget: Budget
    backbone: Backbone
    trees: int
    steps: tuple[int, int]
    zoom_tokens: int
    regions: int
    published: tuple[int, float]
    classic_layout: Layout
    classic_budget: Budget
    search: PeakSearch = PeakSearch()


EFFORTS = {
    "fast": Effort(
        Resolution(130, 1.4, 4.2),
        Budget(200_000, 0.5, (2000, 10_000)),
        Backbone(taps=(4, 8)),
        trees=6,
        steps=(150, 300),
        zoom_tokens=0,
        regions=0,
        published=(12, 0.4),
        classic_layout=Layout(Resolution(3000, 7, 12), 1.32, 200),
        classic_budget=Budget(400_000, 1, (50_000, 150_000)),
    ),
    "balanced": Effort(
        Resolution(600, 2.2, 8.5, 2200),
        Budget(600_000, 0.5, (6000, 36_000)),
        Backbone(),
        trees=9,
        steps=(350, 1200),
        zoom_tokens=15_000,
        regions=56,
        published=(12, 1.0),
        classic_layout=Layout(Resolution(6000, 9, 16), 1.26, 200),
        classic_budget=Budget(1_000_000, 1, (150_000, 400_000)),
    ),
    "best": Effort(
        Resolution(900, 2.2, 11.0, 6000),
        Budget(400_000, 1.0, (16_000, 72_000)),
        Backbone(window=10, release=BASE),
        trees=18,
        steps=(600, 2000),
        zoom_tokens=50_000,
        regions=150,
        published=(24, 2.0),
        classic_layout=Layout(Resolution(12_000, 12, 20), 1.19, 200),
        classic_budget=Budget(2_000_000, 1, (400_000, 1_000_000)),
    ),
}

TAUGHT = EFFORTS["fast"]._replace(
    resolution=Resolution(1000, 2.2, 12.0),
    budget=Budget(120_000, 0.5, (6000, 50_000)),
    steps=(800, 1200),
    search=PeakSearch(least_support=0.08, same=0.6),
)
"""Takes the place of `fast` where a teacher has labelled more images. Its cells are ResNet's."""
