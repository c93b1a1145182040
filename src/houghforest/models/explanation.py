"""Why a detection was made: the places that voted for it, and the labels that taught them to."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats
from houghforest.errors import InputError
from houghforest.features.views import cell_centres
from houghforest.models.trained import Sighting, Trained
from houghforest.voting.examples import decode
from houghforest.voting.voter import Voter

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


def explain(model: Trained, sightings: Iterable[Sighting], box: Floats) -> Explanation:
    """From the sighting whose votes support `box` most, for its size in cells."""
    if not isinstance(model.finder.voter, Voter):
        raise InputError(
            "explain needs a model of the default method on dinov2 features, and this is "
            f"{model.settings.method} on {model.settings.features}; `votes` draws its Hough space"
        )
    support = [(sighting, _votes_for(sighting, box)) for sighting in sightings]
    (frame, grid, _), votes = max(support, key=lambda s: s[1].sum() * s[0].frame.step.prod())
    cells = np.flatnonzero(votes > LEAST_WEIGHT * votes.max())
    weights = votes[cells] / votes[cells].sum()
    patches = boxes.from_centres(frame.to_image(cell_centres(grid.size)[cells]), frame.step)

    objects = model.objects
    origins, parts = model.finder.voter.sources(grid, cells)
    known = (origins >= 0) & (origins < len(objects.image))
    shares = np.bincount(origins[known], (parts * weights[:, None])[known])
    sources = [
        Source(
            objects.images[objects.image[i]],
            tuple(objects.xyxy[i].tolist()),
            model.classes[objects.class_id[i]],
            float(shares[i]),
        )
        for i in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    ]
    return Explanation(patches, weights, sources)


def _votes_for(sighting: Sighting, box: Floats) -> Floats:
    frame, grid, candidates = sighting
    voted = decode(cell_centres(grid.size), candidates.ballot.vectors)
    return (candidates.ballot.presence * boxes.iou(voted, frame.to_cells(box[None]))[:, 0]) ** 2
