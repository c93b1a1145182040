"""One class's true total in many images, from a model's counts and a checked random sample.

It is a ratio estimator, as in DISCount and prediction-powered inference, with the robust variance
of Royall and Cumberland. A small sample often lacks the few images that hold most of the miscount,
and such an interval is then too narrow. So, like Fay and Feuer's interval for rates, it allows for
one more large miscount than the sample shows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from houghforest.data.arrays import Floats, Ints

FEWEST_CHECKED = 5
"""A smaller sample corrects nothing, and gives no interval."""

_LEVEL = 0.975
# An image in which nothing was found may be miscounted too: it weighs this share of a mean count.
_EMPTY_WEIGHT = 0.5
# The unseen miss is at least this share of a crowded image's count.
_UNSEEN_MISS = 2 / 3
# The other classes say as much about a class's crowding as this many of its own objects.
_BORROWED_OBJECTS = 5


def crowding(counts: Ints) -> Floats:
    """For `(images, classes)` counts: how many of its class are in the average object's image.

    A class that was seldom seen may come in crowds as the others do.

    >>> crowding(np.array([[10, 1], [10, 0]])).round(1)
    array([9.9, 8.1])
    """
    squares, objects = np.square(counts, dtype=float).sum(0), counts.sum(0)
    of_all = squares.sum() / max(objects.sum(), 1)
    return (squares + _BORROWED_OBJECTS * of_all) / (objects + _BORROWED_OBJECTS)


@dataclass(frozen=True, eq=False)
class Correction:
    """What a sample says of the images that were not checked.

    Attributes:
        found: The model's count in each image of the sample.
        true: The checked count in each.
        others: The model's count in each of the other images.
        crowded: The class's `crowding` in labels elsewhere, since a model may miss a whole crowd.

    >>> correction = Correction(np.full(20, 40), np.full(20, 50), np.full(1000, 40))
    >>> round(correction.estimates.sum()), correction.interval
    (50000, (49015, 54152))
    """

    found: Ints
    true: Ints
    others: Ints
    crowded: float = 0.0

    @property
    def estimates(self) -> Floats:
        """The expected true count of each of the others."""
        return self.others + self._rate * (self.others + self._empty_weight)

    @property
    def interval(self) -> tuple[int, int]:
        """Holds the true total of the others at least 95 times in 100."""
        total, (below, above) = self.estimates.sum(), self._margins(len(self.found))
        return max(int(np.floor(total - below)), 0), max(int(np.ceil(total + above)), 0)

    @property
    def more_to_halve(self) -> int:
        """How many of the others to check for an interval half as wide, if they err alike."""
        sizes = len(self.found) + np.arange(len(self.others) + 1)
        widths = np.add(*self._margins(sizes))
        return int(np.argmax(widths <= widths[0] / 2))

    @cached_property
    def _everywhere(self) -> Floats:
        return np.concatenate([self.found, self.others]).astype(float)

    @cached_property
    def _empty_weight(self) -> float:
        return _EMPTY_WEIGHT * self._everywhere.mean() or 1.0

    @property
    def _weights(self) -> Floats:
        return self.found + self._empty_weight

    @property
    def _rate(self) -> float:
        return (self.true - self.found).sum() / self._weights.sum()

    def _margins(self, size: int | Ints) -> tuple[Floats, Floats]:
        """How far the interval reaches below and above, were the sample grown to this size."""
        weights, checked = self._weights, len(self.found)
        residuals = self.true - self.found - self._rate * weights
        residuals /= np.sqrt(1 - weights / weights.sum())
        rest = (self.others + self._empty_weight).sum()
        moved = rest * (size - checked) / max(len(self.others), 1)
        # How many times the others outweigh the sample, or outnumber it: any image may be off.
        reach = np.maximum(
            (rest - moved) / (weights.sum() + moved), len(self._everywhere) / size - 1
        )
        (found,) = crowding(self._everywhere[:, None])
        crowded = max(found, self.crowded)
        excess = max(1, np.sqrt(found), -residuals.min())
        miss = max(1, np.sqrt(crowded), residuals.max(), _UNSEEN_MISS * crowded)
        squares = (residuals**2).sum() * size / checked
        spread = stdtrit(size - 1, _LEVEL) * np.sqrt(reach * (1 + reach))
        below, above = (spread * np.sqrt(squares + one**2) + reach * one for one in (excess, miss))
        return below, above
