"""The best labelling of an image's regions."""

from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Ints
from houghforest.field.potentials import Evidence
from houghforest.field.region_forest import Opinion, RegionForest
from houghforest.field.sampler import RESTARTS, Field, Labelling, most_probable
from houghforest.regions.features import RegionGrid
from houghforest.regions.hierarchy import Hierarchy
from houghforest.tiling.views import Grid


class Solution(NamedTuple):
    """An image's field and its best labelling, whose classes count along `evidence.classes`."""

    hierarchy: Hierarchy
    evidence: Evidence
    labelling: Labelling

    @classmethod
    def find(
        cls,
        forest: RegionForest,
        grid: Grid,
        restarts: int = RESTARTS,
        opinion: Opinion | None = None,
    ) -> "Solution":
        assert isinstance(grid, RegionGrid)
        evidence = forest.evidence(grid.graph, opinion)
        return cls.best(grid.hierarchy, evidence, forest.field(evidence), restarts)

    @classmethod
    def best(
        cls, hierarchy: Hierarchy, evidence: Evidence, field: Field, restarts: int = RESTARTS
    ) -> "Solution":
        return cls(hierarchy, evidence, most_probable(field, np.random.default_rng(0), restarts))

    @property
    def class_map(self) -> Ints:
        """Each pixel takes its finest region's class."""
        return self.evidence.classes[self.labelling.classes][self.hierarchy.finest]
