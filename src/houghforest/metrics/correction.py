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
_UNSEEN_MISS = 0.25


@dataclass(frozen=True, eq=False)
class Correction:
    """What a sample says of the images that were not checked.

    Attributes:
        found: The model's count in each image of the sample.
        true: The checked count in each.
        others: The model's count in each of the other images.

    >>> correction = Correction(np.full(20, 40), np.full(20, 50), np.full(1000, 40))
    >>> round(correction.estimates.sum()), correction.interval
    (50000, (49331, 51557))
    """

    found: Ints
    true: Ints
    others: Ints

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
        weights, counts, checked = self._weights, self._everywhere, len(self.found)
        residuals = self.true - self.found - self._rate * weights
        residuals /= np.sqrt(1 - weights / weights.sum())
        rest = (self.others + self._empty_weight).sum()
        moved = rest * (size - checked) / max(len(self.others), 1)
        # How many times over the others weigh what the sample does.
        reach = np.maximum(rest - moved, 0) / (weights.sum() + moved)
        # The count of the image that the average object is in.
        crowded = (counts**2).sum() / max(counts.sum(), 1)
        least = max(np.sqrt(crowded), 1)
        excess = max(least, -residuals.min())
        miss = max(least, residuals.max(), _UNSEEN_MISS * crowded)
        squares = (residuals**2).sum() * size / checked
        spread = stdtrit(size - 1, _LEVEL) * np.sqrt(reach * (1 + reach))
        below = spread * np.sqrt(squares + excess**2)
        return below, spread * np.sqrt(squares + miss**2) + reach * miss
