"""How two regions of one hierarchy lie to each other."""

import numpy as np
import scipy

from houghforest.data.arrays import Ints
from houghforest.regions.hierarchy import Hierarchy

FAR, TOUCHING, PART_OF, WHOLE_OF, SAME = range(5)
NAMES = ("far", "touching", "part of")
"""The relations of a region to one with a higher number."""

VARIANTS = {
    1: np.array([FAR, FAR, FAR, FAR, SAME], np.uint8),
    2: np.array([FAR, TOUCHING, TOUCHING, TOUCHING, SAME], np.uint8),
    3: np.array([FAR, TOUCHING, PART_OF, WHOLE_OF, SAME], np.uint8),
}
"""What each of the paper's variants sees of a relation: nothing, near or far, or all of it."""


def relate(hierarchy: Hierarchy) -> Ints:
    """The relation of each region to each other, `(regions, regions)`."""
    parts = hierarchy.parts
    first, second = hierarchy.borders.pairs.T
    borders = scipy.sparse.csr_array((np.ones(len(first)), (first, second)), (parts.shape[1],) * 2)
    relations = np.full((len(hierarchy),) * 2, FAR, np.uint8)
    relations[(parts @ (borders + borders.T) @ parts.T).nonzero()] = TOUCHING
    # Regions that overlap are nested, and the part has the lower number.
    one, other = (parts @ parts.T).nonzero()
    relations[one, other] = np.select([one < other, one > other], [PART_OF, WHOLE_OF], SAME)
    return relations
