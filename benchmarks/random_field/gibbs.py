"""The paper's baseline (equation 15): a Gibbs energy with linear potentials, learned by SGD."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from houghforest.data.arrays import Floats, Ints
from houghforest.field.potentials import CUT_STRENGTH, choose_edges, edge_shares
from houghforest.field.sampler import Field
from houghforest.field.samples import LabelledView
from houghforest.regions.features import RegionGraph
from houghforest.regions.relations import NAMES

EPOCHS = 3
STEP = 0.1


@dataclass
class Gibbs:
    """A linear unary term, and a Potts term scaled by the similarity of two regions' features.

    Attributes:
        linear: `(features + 1, classes)`.
        bonds: The weight of similarity, for each relation.
        log_rates: Of each feature's squared difference in the similarity.
    """

    linear: Floats
    bonds: Floats
    log_rates: Floats

    @classmethod
    def learn(cls, images: Sequence[LabelledView], class_count: int) -> "Gibbs":
        """By stochastic gradient ascent on the pseudo-likelihood, an image a step."""
        width = images[0].graph.features.shape[1]
        rates = np.full(width, -np.log(2 * width))
        model = cls(np.zeros((width + 1, class_count)), np.zeros(len(NAMES)), rates)
        rng = np.random.default_rng(0)
        for epoch in range(EPOCHS):
            for index in rng.permutation(len(images)):
                model._step(images[index], STEP / (1 + epoch))
        return model

    def field(self, graph: RegionGraph) -> Field:
        edges, kinds, _, similarity = self._pairs(graph)
        unary = graph.features @ self.linear[:-1] + self.linear[-1]
        field = Field.potts(unary, edges, self.bonds[kinds] * similarity)
        return field._replace(cut_cost=CUT_STRENGTH * field.cut_cost)

    def _pairs(self, graph: RegionGraph) -> tuple[Ints, Ints, Floats, Floats]:
        """The forest's edges, their relations, squared differences and similarity over degree."""
        edges = choose_edges(graph.relations, np.random.default_rng(0))
        kinds = graph.relations[edges[:, 0], edges[:, 1]]
        squares = (graph.features[edges[:, 0]] - graph.features[edges[:, 1]]) ** 2
        similarity = np.exp(-squares @ np.float32(np.exp(self.log_rates)))
        return edges, kinds, squares, similarity * edge_shares(edges, kinds)

    def _step(self, image: LabelledView, step: float) -> None:
        graph, samples = image.graph, image.samples
        edges, kinds, squares, similarity = self._pairs(graph)
        bonds = self.bonds[kinds] * similarity
        truth = np.zeros((len(graph.features), self.linear.shape[1]))
        truth[samples.regions, samples.classes] = 1
        scores = graph.features @ self.linear[:-1] + self.linear[-1]
        np.add.at(scores, edges, bonds[:, None, None] * truth[edges[:, ::-1]])
        error = (truth - softmax(scores, 1) * truth.sum(1, keepdims=True)) / len(truth)
        pull = (error[edges] * truth[edges[:, ::-1]]).sum((1, 2))
        self.linear += step * np.vstack([graph.features.T @ error, error.sum(0)])
        self.log_rates -= step * np.exp(self.log_rates) * (np.float32(pull * bonds) @ squares)
        self.bonds += 10 * step * np.bincount(kinds, pull * similarity, len(NAMES))
