"""How far the count of a class can be trusted, in plain words."""

import numpy as np

from houghforest.metrics.correction import FEWEST_CHECKED, Correction, crowding
from houghforest.metrics.counting import Counts

FEWEST_OBJECTS = 10
_MANY_TIMES = 100
"""A collection this many times the labelled images stands for any large one."""


def verdict(counts: Counts) -> str:
    """For the counts of one class."""
    labelled, found = counts.labelled[:, 0], counts.found[:, 0]
    tally = f"{found.sum():,} found where {labelled.sum():,} are labelled"
    if labelled.sum() < FEWEST_OBJECTS:
        return f"{tally}, which is too few to say how far its count can be trusted."
    if len(labelled) < FEWEST_CHECKED:
        return f"{tally}, in too few images to say how far its count can be trusted."
    if not found.any():
        return f"{tally}, so its count cannot be trusted."
    many = np.tile(found, _MANY_TIMES)
    correction = Correction(found, labelled, many, *crowding(counts.labelled))
    low, high = 100 * np.divide(correction.interval, many.sum())
    return (
        f"{tally}. Single images are miscounted by {counts.error:.0%} on average; over many "
        f"like these, 100 found means {low:.0f} to {high:.0f} real ones."
    )
