"""The error bounds of Payet and Todorovic (2013), section 8, for two balanced classes.

They assume that every training sample in every leaf votes independently. Trees that share their
data do not, so the bounds show how error should fall with a forest's size and guarantee nothing.
"""

import math

from scipy import integrate, special

LEAST_MARGIN = (math.sqrt(2) - 1) / 2
"""At or below this margin a pair of regions is labelled no better than by chance."""

PAIR_SHARE = 0.005
"""The paper's share of pairs that have a given relation."""


def leaf_margin(class_margin: float, box_margin: float) -> float:
    """By how much a region's chance of the right label exceeds a half (lemma 1)."""
    return class_margin**2 + class_margin * box_margin


def pair_margin(margin: float) -> float:
    """By how much the chance that two regions are both right exceeds a half."""
    if not LEAST_MARGIN < margin <= 0.5:
        raise ValueError(f"margin is {margin}, but must be over {LEAST_MARGIN:.3f} and at most 0.5")
    return margin**2 + margin - 1 / 4


def region_rate(margin: float, trees: int, leaf_size: int) -> float:
    """A region is mislabelled with a chance of at most `exp(-rate)` (proposition 1)."""
    return 2 * leaf_size * trees * margin**2


def pair_rate(margin: float, trees: int, leaf_size: int, share: float = PAIR_SHARE) -> float:
    """The rate for a pair's classes, or for its being one instance (propositions 2 and 3).

    Args:
        margin: `pair_margin` for the classes; the margin of the instance vote for the other.
    """
    return 2 * share * leaf_size**2 * trees * margin**2


def class_error(region: float, pair: float) -> float:
    """The chance of a wrong move in a field of classes, from its two rates (theorem 1)."""
    z = 2 * math.sqrt(region * pair)
    return float(z * special.k1(z)) if z else 1.0


def instance_error(region: float, pair: float, instance: float) -> float:
    """The chance of a wrong move in a field of instances, from its three rates (theorem 2)."""

    def given_third(draw: float) -> float:
        return math.exp(-draw) * class_error(region, pair * instance / draw)

    return float(integrate.quad(given_third, 0, math.inf, epsabs=0, epsrel=1e-6)[0])
