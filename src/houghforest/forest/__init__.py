"""Decision trees with class and box objectives. Nothing here knows about images.

A forest only routes samples to leaves. What a leaf stands for (votes, counts, pair statistics) is
for its user to gather from `Forest.leaves`.
"""

from houghforest.forest.grower import Growth, grow
from houghforest.forest.proposals import Coordinates, Directions, Proposals
from houghforest.forest.targets import Targets, Trial
from houghforest.forest.trees import Forest

__all__ = ["Coordinates", "Directions", "Forest", "Growth", "Proposals", "Targets", "Trial", "grow"]
