"""Growing one tree."""

from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.forest.proposals import Proposals
from houghforest.forest.targets import BINS, Targets, Trial, best_threshold
from houghforest.forest.trees import Forest
from houghforest.jit import kernel, random_below, random_state, shuffle_front

HEAT_RATIO = 4
"""Each heat keeps one test in this many, and tries them on this many times the samples."""

ATTEMPTS = 2
"""A winner on the trial can still leave too few of all the samples on one side; then draw again."""

MOSTLY_OBJECT = 0.5
"""The box objective is used only where at least this share of a node lies on objects."""


class Growth(NamedTuple):
    """How a tree grows.

    Attributes:
        depth: The most tests on a path from root to leaf.
        leaf: The fewest samples in a leaf.
        tests: Candidate tests drawn at each node.
        trial: The most samples of a node that candidates are fitted to and compared on.
        first_heat: All candidates run on this many samples, and only the best go on to more.
            Set it to `trial` to try every test on every sample.
    """

    depth: int = 15
    leaf: int = 20
    tests: int = 32
    trial: int = 1024
    first_heat: int = 128


def grow(
    proposals: Proposals,
    targets: Targets,
    samples: Ints,
    growth: Growth,
    random: np.random.Generator,
) -> Forest:
    """One tree on `samples`, which may repeat. `Forest.join` puts trees together.

    The call releases the GIL, and its result depends on `random` alone: give each tree its own.
    """
    most = max(len(samples) // growth.leaf - 1, 0)
    term_count, weight_count = proposals.widths
    tree = Forest(
        roots=np.zeros(1, np.int32),
        children=np.zeros((most, 2), np.int32),
        terms=np.zeros((most, term_count), np.int32),
        weights=np.zeros((most, weight_count), np.float32),
        thresholds=np.zeros(most, np.float32),
    )
    nodes = _grow(proposals, targets, samples.astype(np.int32), growth, random_state(random), tree)
    return Forest(tree.roots, *(table[:nodes].copy() for table in tree[1:]))


@kernel
def _grow(
    proposals: Proposals,
    targets: Targets,
    samples: Ints,
    growth: Growth,
    random: Ints,
    tree: Forest,
) -> int:
    """Fill `tree` depth first, reordering `samples` so that each node's are one run of it."""
    terms = np.zeros((growth.tests, tree.terms.shape[1]), np.int32)
    weights = np.zeros((growth.tests, tree.weights.shape[1]), np.float32)
    spare = np.empty_like(samples)
    n_log_n = np.zeros(min(growth.trial, len(samples)) + 1)
    for n in range(1, len(n_log_n)):
        n_log_n[n] = n * np.log(n)

    nodes = leaves = 0
    pending = [(0, len(samples), 0, -1, 0)]
    while pending:
        start, stop, depth, parent, side = pending.pop()
        here, left = samples[start:stop], 0
        for _ in range(ATTEMPTS if depth < growth.depth and len(here) >= 2 * growth.leaf else 0):
            trial, drawn_from = _draw_trial(targets, here, growth, random, spare)
            if trial.label_count == 1 and not trial.vectors.shape[1]:
                break
            proposals.propose(trial, random, terms, weights)
            least = growth.leaf / drawn_from
            test, threshold = _race(proposals, trial, terms, weights, growth, least, n_log_n)
            left = _partition(proposals, here, terms, weights, test, threshold, spare)
            if min(left, len(here) - left) >= growth.leaf:
                break

        if min(left, len(here) - left) >= growth.leaf:
            link, nodes = nodes, nodes + 1
            for k in range(terms.shape[1]):
                tree.terms[link, k] = terms[test, k]
            for k in range(weights.shape[1]):
                tree.weights[link, k] = weights[test, k]
            tree.thresholds[link] = threshold
            pending.append((start + left, stop, depth + 1, link, 1))
            pending.append((start, start + left, depth + 1, link, 0))
        else:
            link, leaves = ~leaves, leaves + 1
        if parent < 0:
            tree.roots[0] = link
        else:
            tree.children[parent, side] = link
    return nodes


@kernel
def _draw_trial(
    targets: Targets, samples: Ints, growth: Growth, random: Ints, pool: Ints
) -> tuple[Trial, int]:
    """Pick the node's objective and draw samples for it; also return how many it concerns."""
    objects, mixed = 0, False
    for sample in samples:
        pool[objects] = sample
        objects += targets.classes[sample] > 0
        mixed |= targets.classes[sample] != targets.classes[samples[0]]
    width = targets.vectors.shape[1]
    enough = objects >= max(MOSTLY_OBJECT * len(samples), 2 * growth.leaf)
    if not (width and enough) or (mixed and random_below(random, 2)):
        width, objects = 0, len(samples)
        for i in range(objects):
            pool[i] = samples[i]
    count = min(objects, growth.trial)
    shuffle_front(pool[:objects], count, random)

    label_of, label_count = np.zeros(targets.class_count, np.int32), 0
    labels, vectors = np.empty(count, np.int32), np.empty((count, width), np.float32)
    for i in range(count):
        own = targets.classes[pool[i]]
        if not label_of[own]:
            label_count += 1
            label_of[own] = label_count
        labels[i] = label_of[own] - 1
        for k in range(width):
            vectors[i, k] = targets.vectors[pool[i], k]
    return Trial(pool[:count], labels, label_count, vectors), objects


@kernel
def _race(
    proposals: Proposals,
    trial: Trial,
    terms: Ints,
    weights: Floats,
    growth: Growth,
    least_share: float,
    n_log_n: Floats,
) -> tuple[int, float]:
    """The best candidate and its threshold, which is infinite where no test gains anything."""
    samples, total = trial.samples, len(trial.samples)
    tally = np.empty((BINS, trial.label_count, 1 + trial.vectors.shape[1]), np.float32)
    responses = np.empty(total, np.float32)
    gains, thresholds = np.empty(len(terms)), np.empty(len(terms))
    running, alive, count = np.arange(len(terms)), len(terms), growth.first_heat
    while True:
        count = total if alive == 1 else min(count, total)
        heat, least = responses[:count], max(least_share * count - 1e-6, 1.0)
        for test in running[:alive]:
            for i in range(count):
                heat[i] = proposals.respond(samples[i], terms, weights, test)
            gains[test], thresholds[test] = best_threshold(
                heat, trial.labels, trial.vectors, tally, n_log_n, least
            )
        kept = 1 if count == total else max(alive // HEAT_RATIO, 1)
        for rank in range(kept):
            best = rank
            for other in range(rank + 1, alive):
                best = other if gains[running[other]] > gains[running[best]] else best
            running[rank], running[best] = running[best], running[rank]
        if count == total:
            winner = running[0]
            return winner, thresholds[winner] if gains[winner] > 0 else np.inf
        alive, count = kept, count * HEAT_RATIO


@kernel
def _partition(
    proposals: Proposals,
    samples: Ints,
    terms: Ints,
    weights: Floats,
    test: int,
    threshold: float,
    spare: Ints,
) -> int:
    """Move the samples below the threshold to the front, without a branch; return their number."""
    left = right = 0
    for i in range(len(samples)):
        sample = samples[i]
        above = int(proposals.respond(sample, terms, weights, test) >= np.float32(threshold))
        samples[left], spare[right] = sample, sample
        left, right = left + 1 - above, right + above
    for i in range(right):
        samples[left + i] = spare[i]
    return left
