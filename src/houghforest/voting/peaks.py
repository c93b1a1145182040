"""Peaks of the Hough space: the boxes that the votes agree on.

The space is never laid out as an array. A vote is a weighted box, and the height of the space at
any box is the sum of the votes' weights times their squared overlap with it.
"""

from dataclasses import dataclass

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.data.compiled_boxes import iou
from houghforest.jit import inlined, kernel
from houghforest.storage.schema import stored
from houghforest.tiling.results import Candidates, Votes, decode
from houghforest.tiling.suppression import distinct
from houghforest.tiling.views import cell_centres

SHIFTS = 2
EXPLAINED = 0.55
"""A vote that overlaps the path of a search this much does not start a search of its own."""


@stored(
    "least_presence least_support area_power same shrink shrunk_presence shrunk_same "
    "shrunk_support",
    "mean shift",
)
@dataclass(frozen=True)
class PeakSearch:
    """Searches the votes twice.

    Attributes:
        least_presence: A cell that is less likely to lie on an object casts no vote.
        least_support: A weaker peak is dropped.
        area_power: Support is height over this power of the area: a large object has more voters.
        same: Past this IoU, two peaks are one.
        shrink: Averaging pulls votes towards the usual size, which merges small neighbours. So the
            second search has them shrunk by this factor towards their voters...
        shrunk_presence: ...among surer cells...
        shrunk_same: ...more sparsely...
        shrunk_support: ...and for this share of the support.
    """

    least_presence: float = 0.03
    least_support: float = 0.02
    area_power: float = 0.85
    same: float = 0.7
    shrink: float = 0.6
    shrunk_presence: float = 0.2
    shrunk_same: float = 0.5
    shrunk_support: float = 0.3

    def __call__(self, votes: Votes, size: tuple[int, int]) -> Candidates:
        """The peaks in a grid of these columns and rows, of no class, scored by their support."""
        plain, plain_support = self._search(votes, size, 1, self.least_presence, self.same)
        second = self.shrink, self.shrunk_presence, self.shrunk_same
        shrunk, shrunk_support = self._search(votes, size, *second)
        xyxy = np.concatenate([plain, shrunk])
        support = np.concatenate([plain_support, self.shrunk_support * shrunk_support])
        kept = distinct(xyxy, support * (support > self.least_support), self.same)
        return Candidates(xyxy[kept], np.zeros(len(kept), int), support[kept], votes)

    def _search(
        self, votes: Votes, size: tuple[int, int], zoom: float, presence: float, same: float
    ) -> tuple[Floats, Floats]:
        voters = np.flatnonzero(votes.presence > presence)
        points = cell_centres(size)[voters]
        voted = decode(np.zeros(2), votes.vectors[voters]) * zoom + np.tile(points, 2)
        xyxy, height = peaks(voted, votes.presence[voters] ** 2)
        support = height / np.maximum(boxes.areas(xyxy), 1.5) ** self.area_power
        kept = distinct(xyxy, support, same)
        return xyxy[kept], support[kept]


def peaks(votes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Boxes that mean shift reaches among `(n, 4)` votes, and the height of the space at each."""
    middles = (votes[:, 0] + votes[:, 2]).astype(np.float32) / 2
    order = np.argsort(middles, kind="stable")
    votes, weights = votes[order].astype(np.float32), weights[order].astype(np.float32)
    found = _climb(votes, weights, middles[order], np.argsort(-weights, kind="stable"))
    return found[:, :4].astype(float), found[:, 4].astype(float)


@inlined
def _count_below(values: Floats, limit: float) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < limit else (low, middle)
    return low


@kernel
def _climb(votes: Floats, weights: Floats, middles: Floats, seeds: Ints) -> Floats:
    """Mean shift with the kernel IoU^4, over the votes whose centres lie within the box's width."""
    explained = np.zeros(len(votes), np.bool_)
    found, count = np.empty((len(votes), 5), np.float32), 0
    pull = np.empty(4)
    for seed in seeds:
        if explained[seed]:
            continue
        box, count = found[count], count + 1
        for k in range(4):
            box[k] = votes[seed, k]
        for shift in range(SHIFTS + 1):
            pull.fill(0)
            total = height = 0.0
            for i in range(_count_below(middles, box[0]), _count_below(middles, box[2])):
                overlap = iou(box, votes[i])
                if overlap > 0:
                    explained[i] |= overlap > EXPLAINED
                    height += weights[i] * overlap**2
                    total += weights[i] * overlap**4
                    for k in range(4):
                        pull[k] += weights[i] * overlap**4 * votes[i, k]
            box[4] = height
            if shift < SHIFTS and total > 0:
                for k in range(4):
                    box[k] = pull[k] / total
    return found[:count]
