"""Why a detection was made: the places that voted for it, and the labels that taught them to."""

from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats
from houghforest.errors import InputError
from houghforest.pipeline.scale_choice import choose_scale
from houghforest.pipeline.search import Search
from houghforest.settings import StatedScale
from houghforest.tiling.results import TileResult
from houghforest.tiling.views import cell_centres
from houghforest.voting.hough_forest import HoughForest

LEAST_WEIGHT = 0.01
"""Votes with less than this share of the strongest are left out."""


class Source(NamedTuple):
    """A training object, and its share of a detection's votes."""

    image: str
    xyxy: tuple[float, ...]
    class_name: str
    share: float


class Explanation(NamedTuple):
    """The votes for one detection.

    Attributes:
        patches: `(k, 4)` the parts of the image that voted, in its pixels.
        weights: `(k,)` their shares of the vote.
        sources: The training objects that the votes came from, largest share first.
    """

    patches: Floats
    weights: Floats
    sources: list[Source]


def explain(search: Search, box: Floats, scale: StatedScale) -> Explanation:
    """From the tile whose votes support `box` most, for its size in cells."""
    model, forest, centre = search.model, search.model.proposer, boxes.centres(box[None])
    if not isinstance(forest, HoughForest):
        raise InputError(
            "explain needs a model of the default method on dinov2 features. This is "
            f"{model.method} on {model.settings.features}, which keeps no votes' sources"
        )
    tiles = [tile for tile in search.tiles(choose_scale([search], scale)) if tile.owns(centre)[0]]
    support = [(result, _votes_for(result, box)) for result in search.results(tiles)]
    (tile, grid, _), votes = max(support, key=lambda s: s[1].sum() * s[0].tile.step.prod())
    cells = np.flatnonzero(votes > LEAST_WEIGHT * votes.max())
    weights = votes[cells] / votes[cells].sum()
    patches = boxes.from_centres(tile.to_image(cell_centres(grid.size)[cells]), tile.step)

    objects = model.record
    origins, parts = forest.origins(grid, cells)
    known = (origins >= 0) & (origins < len(objects.image))
    shares = np.bincount(origins[known], (parts * weights[:, None])[known])
    sources = [
        Source(
            objects.images[objects.image[i]],
            tuple(objects.xyxy[i].tolist()),
            model.learned_classes[objects.class_id[i]],
            float(shares[i]),
        )
        for i in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    ]
    return Explanation(patches, weights, sources)


def _votes_for(result: TileResult, box: Floats) -> Floats:
    voted = result.votes.xyxy(result.grid.size)
    return (result.votes.presence * boxes.iou(voted, result.tile.to_cells(box[None]))[:, 0]) ** 2
