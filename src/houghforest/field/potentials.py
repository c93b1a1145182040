"""From what the leaves hold about an image to the terms of its field."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.field.sampler import Field
from houghforest.regions.relations import FAR, SAME, WHOLE_OF

FAR_EDGES = 8
"""Far pairs are nearly all pairs, and say much the same. About this many a region are drawn."""

BACK_OFF = 3.0
"""How many training pairs the guess that two regions are independent is worth."""

INSTANCE_WEIGHT = 1.0
CUT_STRENGTH = 0.5


class Evidence(NamedTuple):
    """The leaf statistics of one image's regions and edges, for the classes that it may hold.

    Attributes:
        classes: `(k,)`, those classes.
        countable: `(k,)`, which of them have instances.
        belief: `(tables, regions, k)`, the smoothed class probabilities.
        edges: `(edges, 2)`.
        relations: `(edges,)`.
        pairs: Psi, as `LeafStatistics.pair_counts` gives it.
        overlaps: Xi, likewise.
    """

    classes: Ints
    countable: Bools
    belief: Floats
    edges: Ints
    relations: Ints
    pairs: Floats
    overlaps: Floats

    def independent(self) -> Floats:
        """The product of the two ends' class probabilities, in the shape of `pairs`."""
        first, second = self.edges.T
        return self.belief[:, first, :, None] * self.belief[:, second, None, :]

    def joint(self) -> Floats:
        """The probability of each pair of classes (equation 13), backed off to independence."""
        total = self.pairs.sum((2, 3), keepdims=True) + BACK_OFF
        return (self.pairs + BACK_OFF * self.independent()) / total

    def association(self) -> Floats:
        """The log of `joint` over `independent`, up to a constant for each edge."""
        return np.log1p(self.pairs / (BACK_OFF * self.independent()))

    def same_instance(self) -> Floats:
        """The chance that two ends of one class are one instance (equation 14)."""
        counts = np.einsum("teyy->tey", self.pairs)
        chance = np.empty_like(counts)
        for relation in np.unique(self.relations):
            kind = self.relations == relation
            overlaps, seen = self.overlaps[:, kind], counts[:, kind]
            usual = (overlaps.sum(1, keepdims=True) + 1) / (seen.sum(1, keepdims=True) + 2)
            chance[:, kind] = (overlaps + BACK_OFF * usual) / (seen + BACK_OFF)
        return chance.clip(0.01, 0.99)

    def edge_shares(self) -> Floats:
        """Weights under which each region's edges of one relation sum to about one."""
        keys = self.edges * SAME + self.relations[:, None]
        return (1 / np.bincount(keys.ravel())[keys]).mean(1).astype(np.float32)


def choose_edges(relations: Ints, rng: np.random.Generator) -> Ints:
    """Every near pair once, a part before its whole, and far pairs at random."""
    drawn = rng.random(relations.shape) * len(relations) < 2 * FAR_EDGES
    return np.argwhere(np.triu((relations != FAR) | drawn, 1))


def weighted_field(evidence: Evidence, weights: Floats) -> Field:
    """The field with the marginals divided out of its pair terms, and each relation weighted."""
    shares = evidence.edge_shares()
    strength = weights.astype(np.float32)[evidence.relations] * shares
    pair = strength[:, None, None] * evidence.association()
    same = evidence.same_instance()
    instance = INSTANCE_WEIGHT * shares[:, None] * evidence.countable
    # Doubling makes an even chance neutral, so that the term does not favour the background.
    np.einsum("teyy->tey", pair)[:] += instance * np.log(2 * (1 - same))
    cut_cost = CUT_STRENGTH * shares * _cut_cost(evidence, same)
    together = instance * special.logit(same)
    return Field(
        np.log(evidence.belief), evidence.edges, pair, together, cut_cost, evidence.countable
    )


def published_field(evidence: Evidence) -> Field:
    """The plain product of equation 4."""
    pair, same = np.log(evidence.joint()), evidence.same_instance()
    np.einsum("teyy->tey", pair)[:] += evidence.countable * np.log(1 - same)
    together, cut_cost = evidence.countable * special.logit(same), _cut_cost(evidence, same)
    return Field(
        np.log(evidence.belief), evidence.edges, pair, together, cut_cost, evidence.countable
    )


def _cut_cost(evidence: Evidence, same_instance: Floats) -> Floats:
    """An edge is on with the chance that its ends have one owner, whatever their class."""
    first, second = evidence.edges.T
    agreeing = np.einsum("teyy->tey", evidence.pairs)
    agreeing = agreeing + BACK_OFF * evidence.belief[:, first] * evidence.belief[:, second]
    one_owner = (agreeing * np.where(evidence.countable, same_instance, 1)).sum(2)
    total = np.einsum("teyz->te", evidence.pairs) + BACK_OFF
    return -np.log1p(-(one_owner / total).mean(0).clip(0, 0.99))


def messages(evidence: Evidence) -> Floats:
    """Each region's log belief, then what neighbours of each relation add, `(regions, k, 4)`."""
    belief, (first, second) = evidence.belief[0], evidence.edges.T
    association = evidence.association()[0] * evidence.edge_shares()[:, None, None]
    regions, count = belief.shape
    heard = np.zeros((regions * WHOLE_OF, count))
    for listeners, said in (
        (first, np.einsum("eyz,ez->ey", association, belief[second])),
        (second, np.einsum("eyz,ey->ez", association, belief[first])),
    ):
        np.add.at(heard, listeners * WHOLE_OF + evidence.relations, said)
    return np.dstack([np.log(belief), heard.reshape(regions, WHOLE_OF, count).swapaxes(1, 2)])


def learn_weights(heard: Floats, truth: Ints, importance: Floats) -> Floats:
    """The weight of each relation under which `messages` best predict held-back regions.

    Args:
        heard: `(samples, classes, 4)`.
        truth: `(samples,)` classes.
        importance: `(samples,)` weights.
    """
    own = heard[np.arange(len(truth)), truth]

    def loss(weights: Floats) -> tuple[float, Floats]:
        scores = heard @ weights
        expected = np.einsum("sy,syw->sw", special.softmax(scores, axis=1), heard)
        surprise = special.logsumexp(scores, axis=1) - own @ weights
        return importance @ surprise + weights @ weights, importance @ (
            expected - own
        ) + 2 * weights

    bounds = [(0.1, None)] + [(0, None)] * WHOLE_OF
    weights = optimize.minimize(loss, np.ones(len(bounds)), jac=True, bounds=bounds).x
    return weights[1:] / weights[0]
