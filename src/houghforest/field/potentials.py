"""From what the leaves hold about an image to the terms of its field."""

from typing import NamedTuple

import numpy as np
import scipy

from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.field.sampler import Field
from houghforest.field.votes import SAME_OBJECT
from houghforest.regions.relations import FAR, NAMES, SAME

FAR_EDGES = 8
"""Far pairs are nearly all pairs, and say much the same. About this many a region are drawn."""

BACK_OFF = 3.0
"""How many training pairs the guess that two regions are independent is worth."""

FIRST_WEIGHT = 0.5
"""Of each relation against the unary term, until held-back images say otherwise."""

INSTANCE_WEIGHT = 1.0
VOTE_WEIGHT, OVERLAP_WEIGHT = 8.0, 0.3
"""Of the votes' IoU and of Xi's log odds, in the log odds that two regions are one instance."""

CUT_STRENGTH = 0.5
"""Scales the cost of cutting an edge. Any value samples the same posterior, but not as fast."""


class Evidence(NamedTuple):
    """The leaf statistics of one image's regions and edges, for the classes that it may hold.

    Attributes:
        classes: `(k,)`, those classes.
        countable: `(k,)`, which of them have instances.
        belief: `(tables, regions, k)`, the leaves' smoothed class probabilities.
        unary: Likewise, the probabilities that are the field's unary terms.
        edges: `(edges, 2)`.
        relations: `(edges,)`.
        pairs: Psi, as `LeafStatistics.pair_counts` gives it.
        overlaps: Xi, likewise.
        agreement: `(edges,)`, the IoU of the boxes that the two ends vote for.
        groups: `(regions,)`, one number for regions that vote alike.
    """

    classes: Ints
    countable: Bools
    belief: Floats
    unary: Floats
    edges: Ints
    relations: Ints
    pairs: Floats
    overlaps: Floats
    agreement: Floats
    groups: Ints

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


def edge_shares(edges: Ints, relations: Ints) -> Floats:
    """Weights under which each region's edges of one relation sum to about one."""
    keys = edges * SAME + relations[:, None]
    return (1 / np.bincount(keys.ravel())[keys]).mean(1).astype(np.float32)


def choose_edges(relations: Ints, rng: np.random.Generator) -> Ints:
    """Every near pair once, a part before its whole, and far pairs at random."""
    drawn = rng.random(relations.shape) * len(relations) < 2 * FAR_EDGES
    return np.argwhere(np.triu((relations != FAR) | drawn, 1))


def weighted_field(evidence: Evidence, weights: Floats, background: float = 0) -> Field:
    """The field with the marginals divided out of its pair terms, and each relation weighted.

    Args:
        evidence: The image's.
        weights: Of each relation.
        background: Added to the log belief in classes without instances. Boxes teach that the
            ground beside an object is object, and this takes it back.
    """
    shares = edge_shares(evidence.edges, evidence.relations)
    strength = weights.astype(np.float32)[evidence.relations] * shares
    pair = strength[:, None, None] * evidence.association()
    odds = VOTE_WEIGHT * (evidence.agreement[:, None] - SAME_OBJECT)
    same = scipy.special.expit(
        odds + OVERLAP_WEIGHT * scipy.special.logit(evidence.same_instance())
    )
    instance = INSTANCE_WEIGHT * shares[:, None] * evidence.countable
    # Doubling makes an even chance neutral, so that the term does not favour the background.
    np.einsum("teyy->tey", pair)[:] += instance * np.log(2 * (1 - same))
    return Field(
        unary=np.log(evidence.unary) + background * ~evidence.countable,
        edges=evidence.edges,
        pair=pair,
        together=instance * scipy.special.logit(same),
        cut_cost=_cut_cost(evidence, same),
        countable=evidence.countable,
        groups=evidence.groups,
    )


def published_field(evidence: Evidence) -> Field:
    """The plain product of equation 4."""
    pair, same = np.log(evidence.joint()), evidence.same_instance()
    np.einsum("teyy->tey", pair)[:] += evidence.countable * np.log(1 - same)
    return Field(
        unary=np.log(evidence.belief),
        edges=evidence.edges,
        pair=pair,
        together=evidence.countable * scipy.special.logit(same),
        cut_cost=_cut_cost(evidence, same),
        countable=evidence.countable,
        groups=np.zeros_like(evidence.groups),
    )


def _cut_cost(evidence: Evidence, same_instance: Floats) -> Floats:
    """An edge is on with the chance that its ends have one owner, whatever their class."""
    first, second = evidence.edges.T
    agreeing = np.einsum("teyy->tey", evidence.pairs)
    agreeing = agreeing + BACK_OFF * evidence.belief[:, first] * evidence.belief[:, second]
    one_owner = (agreeing * np.where(evidence.countable, same_instance, 1)).sum(2)
    total = np.einsum("teyz->te", evidence.pairs) + BACK_OFF
    cost = -np.log1p(-(one_owner / total).mean(0).clip(0, 0.99))
    # Unscaled, the dozens of edges of each region would join every instance into one component.
    return CUT_STRENGTH * edge_shares(evidence.edges, evidence.relations) * cost


def messages(evidence: Evidence) -> Floats:
    """Each region's log belief, then what neighbours of each relation add, `(regions, k, 4)`."""
    belief, (first, second) = evidence.unary[0], evidence.edges.T
    association = (
        evidence.association()[0] * edge_shares(evidence.edges, evidence.relations)[:, None, None]
    )
    regions, count = belief.shape
    heard = np.zeros((regions * len(NAMES), count))
    for listeners, said in (
        (first, np.einsum("eyz,ez->ey", association, belief[second])),
        (second, np.einsum("eyz,ey->ez", association, belief[first])),
    ):
        np.add.at(heard, listeners * len(NAMES) + evidence.relations, said)
    return np.dstack([np.log(belief), heard.reshape(regions, len(NAMES), count).swapaxes(1, 2)])


def learn_weights(heard: Floats, truth: Ints, importance: Floats) -> Floats:
    """The weight of each relation under which `messages` best predict held-back regions.

    Args:
        heard: `(samples, classes, 4)`.
        truth: `(samples,)` classes.
        importance: `(samples,)` weights.
    """
    first = np.array([1] + [FIRST_WEIGHT] * len(NAMES))
    own = heard[np.arange(len(truth)), truth]

    def loss(weights: Floats) -> tuple[float, Floats]:
        scores = heard @ weights
        expected = np.einsum("sy,syw->sw", scipy.special.softmax(scores, axis=1), heard)
        surprise = scipy.special.logsumexp(scores, axis=1) - own @ weights
        slope = importance @ (expected - own) + 2 * (weights - first)
        return importance @ surprise + ((weights - first) ** 2).sum(), slope

    bounds = [(0.1, None)] + [(0, None)] * len(NAMES)
    weights = scipy.optimize.minimize(loss, first, jac=True, bounds=bounds).x
    return weights[1:] / weights[0]
