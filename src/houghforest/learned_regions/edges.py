"""Placing each edge between a detection's and a region's."""

from dataclasses import dataclass

import numpy as np
import scipy

from houghforest.data.arrays import Floats, Ints, expect
from houghforest.learned_regions.cues import EDGE_CUES, Regions
from houghforest.storage.schema import stored
from houghforest.training.logistic import sigmoid

SLACK, TOLERANCE, MARGIN = 0.01, 0.12, 0.03
"""In sides of a box: an error that barely counts, one past which the loss flattens, and the margin
that labels are expected to leave around an object."""

STIFFNESS, MARGIN_STIFFNESS, CLASS_STIFFNESS = 15.0, 2.0, 6.0


@stored("weights margins")
@dataclass(frozen=True, eq=False)
class EdgeBlend:
    """Where labels are not outlines of things, it learns to keep the detection's edges.

    Attributes:
        weights: `(EDGE_CUES + 1,)`, for the logit of the region's share. The last is a bias.
        margins: `(classes, 4)`, how far the labeller's edges lie from a region's, in its sides.
    """

    weights: Floats
    margins: Floats

    @classmethod
    def train(cls, regions: Regions, labels: Floats, worth: Floats) -> "EdgeBlend":
        """From the box of each region's label, and how much the region counts."""
        class_count, classes = regions.support.shape[1], _classes(regions)
        cues = regions.edge_cues.reshape(-1, EDGE_CUES).astype(float)
        mean, spread = cues.mean(0), cues.std(0) + 0.02
        terms, guess = np.c_[(cues - mean) / spread, np.ones(len(cues))], cues[:, 0]
        offered, wanted = ((x - regions.detected) / regions.sides for x in (regions.xyxy, labels))
        counts = EDGE_CUES, 1, 4, 4 * class_count
        stiffness = np.repeat([STIFFNESS, 1, MARGIN_STIFFNESS, CLASS_STIFFNESS], counts)

        def unpack(values: Floats) -> tuple[Floats, Floats]:
            weights, common, own = np.split(values, [EDGE_CUES + 1, EDGE_CUES + 5])
            return weights, MARGIN * (common + own.reshape(-1, 4))

        def loss(values: Floats) -> tuple[float, Floats]:
            weights, margins = unpack(values)
            share = sigmoid(guess + terms @ weights).reshape(-1, 4)
            move = offered + margins[classes]
            error = share * move - wanted
            size = np.hypot(error, SLACK)
            slope = 4 * worth[:, None] * error / size / (TOLERANCE + size) * share
            by_class = np.zeros((class_count, 4))
            np.add.at(by_class, classes, MARGIN * slope)
            by_weight = (slope * move * (1 - share)).ravel() @ terms
            total = 4 * worth @ np.log1p(size / TOLERANCE).sum(1) + stiffness @ values**2 / 2
            return total, np.r_[by_weight, by_class.sum(0), by_class.ravel()] + stiffness * values

        start, options = np.zeros(len(stiffness)), {"maxiter": 30}
        best = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        weights, margins = unpack(best.x)
        slopes = weights[:-1] / spread
        return cls(np.r_[slopes + np.eye(EDGE_CUES)[0], weights[-1] - slopes @ mean], margins)

    def __call__(self, regions: Regions) -> Floats:
        share = sigmoid(regions.edge_cues @ self.weights[:-1] + self.weights[-1])
        labelled = regions.xyxy + self.margins[_classes(regions)] * regions.sides
        return regions.detected + share * (labelled - regions.detected)

    def check(self, class_count: int) -> None:
        expect(self.weights, np.float64, EDGE_CUES + 1)
        expect(self.margins, np.float64, class_count, 4)


def _classes(regions: Regions) -> Ints:
    return regions.support.argmax(1)
