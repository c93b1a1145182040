"""Swendsen-Wang cuts: a Markov chain over partitions of a graph into instances with classes.

A move grows one component along edges that are switched on at random within an instance, proposes
another owner for all of it, and is accepted by Metropolis-Hastings. An owner is an instance or,
for a class without instances such as background, the class itself.
"""

from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.jit import kernel

RESTARTS = 5
COOLING = np.geomspace(1, 0.02, 12)
"""The temperature of each sweep of a restart."""

WIDE_SHARE = 0.03
NARROW_STRENGTH = 0.15
"""At full strength a component is often a whole instance, which costs as much as a sweep of small
ones. So only `WIDE_SHARE` of the moves use it. The choice ignores the state, so each kind of move
is reversible on its own."""


class Field(NamedTuple):
    """A log posterior, up to a constant, as a sum of terms.

    The tables' first axis has length one, except under the paper's estimator, where it holds one
    table a tree and the ratio of two states' terms is averaged over it.

    Attributes:
        unary: `(tables, nodes, classes)`.
        edges: `(edges, 2)` nodes.
        pair: `(tables, edges, classes, classes)`.
        together: `(tables, edges, classes)`, added where both ends have one owner.
        cut_cost: `(edges,)`, minus the log of the chance that an edge stays off.
        countable: `(classes,)`, true for classes that have instances.
        groups: `(nodes,)`. The sampler starts with the nodes of one group and class as an instance.
    """

    unary: Floats
    edges: Ints
    pair: Floats
    together: Floats
    cut_cost: Floats
    countable: Bools
    groups: Ints

    @classmethod
    def potts(cls, unary: Floats, edges: Ints, bonds: Floats) -> "Field":
        """The field without instances in which an edge adds its bond if its ends agree."""
        nodes, classes = unary.shape
        pair, together = bonds[:, None, None] * np.eye(classes), np.zeros((len(edges), classes))
        nothing = np.zeros(classes, bool), np.zeros(nodes, int)
        return cls(unary[None], edges, pair[None], together[None], bonds.clip(0), *nothing)


class Labelling(NamedTuple):
    """Each node's class, and an owner that it shares with the rest of its instance."""

    classes: Ints
    owners: Ints


class _Graph(NamedTuple):
    """Node `i` meets edges `edge[start[i] : start[i + 1]]`, whose other ends are in `other`."""

    start: Ints
    other: Ints
    edge: Ints


class _State(NamedTuple):
    """Owners below the number of classes are the classes themselves; the rest are instances."""

    owners: Ints
    owner_class: Ints
    owner_size: Ints


class Chain:
    """The sampler for one field. It starts from each node's best class."""

    def __init__(self, field: Field, rng: np.random.Generator) -> None:
        unary, edges, pair, together, cut_cost, countable, groups = field
        self.field = Field(
            np.ascontiguousarray(unary, np.float32),
            np.ascontiguousarray(edges, np.int32),
            np.ascontiguousarray(pair, np.float32),
            np.ascontiguousarray(together, np.float32),
            np.ascontiguousarray(cut_cost, np.float32),
            np.ascontiguousarray(countable, bool),
            np.ascontiguousarray(groups, np.int64),
        )
        self._rng = rng
        ends = self.field.edges.ravel()
        order = np.argsort(ends, kind="stable")
        start = np.searchsorted(ends[order], np.arange(unary.shape[1] + 1))
        self._graph = _Graph(start, ends[order ^ 1], order >> 1)
        # Classes are proposed by the root of their unary odds, with a floor so that none is missed.
        belief = self.field.unary.mean(0, np.float64)
        odds = np.exp((belief - belief.max(1, keepdims=True)) / 2) + 0.2 / belief.shape[1]
        self._proposal = odds / odds.sum(1, keepdims=True)
        self._start = _first_state(self.field, belief.argmax(1))
        self.restart()

    def restart(self) -> None:
        self._state = _State(*(array.copy() for array in self._start))

    def sweep(self, temperature: float = 1.0) -> None:
        """Try as many moves as there are nodes."""
        _sweep(self.field, self._graph, self._proposal, self._state, float(temperature), self._rng)

    @property
    def labelling(self) -> Labelling:
        return Labelling(self._state.owner_class[self._state.owners], self._state.owners.copy())


def log_posterior(field: Field, labelling: Labelling) -> float:
    """Of a labelling, up to the field's constant."""
    classes, owners = labelling
    first, second = field.edges.T
    edges = np.arange(len(first))
    joined = edges[owners[first] == owners[second]]
    total = (
        field.unary[:, np.arange(len(classes)), classes].sum(dtype=np.float64)
        + field.pair[:, edges, classes[first], classes[second]].sum(dtype=np.float64)
        + field.together[:, joined, classes[first[joined]]].sum(dtype=np.float64)
    )
    return float(total) / len(field.unary)


def most_probable(field: Field, rng: np.random.Generator, restarts: int = RESTARTS) -> Labelling:
    """The best labelling of several cooling runs."""
    chain = Chain(field, rng)
    found = [chain.labelling]
    for _ in range(restarts):
        chain.restart()
        for temperature in COOLING:
            chain.sweep(temperature)
        found.append(chain.labelling)
    return max(found, key=lambda labelling: log_posterior(field, labelling))


def _first_state(field: Field, classes: Ints) -> _State:
    count = len(field.countable)
    instances = np.unique(field.groups * count + classes, return_inverse=True)[1]
    owners = np.where(field.countable[classes], count + instances, classes)
    owner_class = np.arange(count + len(classes))
    owner_class[owners] = classes
    return _State(owners, owner_class, np.bincount(owners, minlength=len(owner_class)))


@kernel
def _sweep(
    field: Field,
    graph: _Graph,
    proposal: Floats,
    state: _State,
    temperature: float,
    rng: np.random.Generator,
) -> None:
    nodes = len(state.owners)
    members, inside = np.empty(nodes, np.int64), np.zeros(nodes, np.bool_)
    for _ in range(nodes):
        seed = int(rng.random() * nodes)
        old = state.owners[seed]
        old_class, new_class = state.owner_class[old], _draw(proposal[seed], rng.random())
        if new_class == old_class and not field.countable[old_class]:
            continue
        strength = 1.0 if rng.random() < WIDE_SHARE else NARROW_STRENGTH
        size = _grow(field.cut_cost, strength, graph, state.owners, seed, members, inside, rng)
        component = members[:size]
        # With the component lifted out, the move and its reverse choose among the same owners.
        state.owner_size[old] -= size
        _, ways_back = _choose_owner(state, field.countable, old_class, 0.0)
        new, ways_forth = _choose_owner(state, field.countable, new_class, rng.random())
        gain, cut = _compare(field, graph, state, component, inside, new, new_class)
        choice = proposal[seed, old_class] * ways_forth / (proposal[seed, new_class] * ways_back)
        if np.log(rng.random()) < gain / temperature + strength * cut + np.log(choice):
            state.owner_class[new] = new_class
        else:
            new = old
        state.owner_size[new] += size
        for node in component:
            state.owners[node], inside[node] = new, False


@kernel
def _draw(chances: Floats, uniform: float) -> int:
    for index in range(len(chances) - 1):
        uniform -= chances[index]
        if uniform < 0:
            return index
    return len(chances) - 1


@kernel
def _grow(
    cut_cost: Floats,
    strength: float,
    graph: _Graph,
    owners: Ints,
    seed: int,
    members: Ints,
    inside: Bools,
    rng: np.random.Generator,
) -> int:
    """Fill `members` and `inside` with the seed's component, and return its size."""
    members[0], inside[seed] = seed, True
    size, visited = 1, 0
    # Spending one exponential draw over successive edges switches each on independently.
    allowance = -np.log(1 - rng.random())
    while visited < size:
        node = members[visited]
        visited += 1
        for link in range(graph.start[node], graph.start[node + 1]):
            other = graph.other[link]
            if owners[other] == owners[seed] and not inside[other]:
                allowance -= strength * cut_cost[graph.edge[link]]
                if allowance < 0:
                    members[size], inside[other] = other, True
                    size += 1
                    allowance = -np.log(1 - rng.random())
    return size


@kernel
def _choose_owner(state: _State, countable: Bools, label: int, uniform: float) -> tuple[int, int]:
    """One of a class's instances or a new one, all equally likely, and the number of choices."""
    if not countable[label]:
        return label, 1
    ways, vacant = 1, -1
    for owner in range(len(countable), len(state.owner_size)):
        if state.owner_size[owner] == 0:
            vacant = owner
        elif state.owner_class[owner] == label:
            ways += 1
    skip = int(uniform * ways)
    for owner in range(len(countable), len(state.owner_size)):
        if state.owner_size[owner] > 0 and state.owner_class[owner] == label:
            if skip == 0:
                return owner, ways
            skip -= 1
    return vacant, ways


@kernel
def _compare(
    field: Field,
    graph: _Graph,
    state: _State,
    component: Ints,
    inside: Bools,
    new: int,
    new_class: int,
) -> tuple[float, float]:
    """The log posterior ratio and the log cut-edge ratio of giving a component to `new`."""
    unary, edges, pair, together, cut_cost, _, _ = field
    tables = len(unary)
    old = state.owners[component[0]]
    old_class = state.owner_class[old]
    gain, cut = 0.0, 0.0
    for node in component:
        total = 0.0
        for table in range(tables):
            change = unary[table, node, new_class] - unary[table, node, old_class]
            total += change if tables == 1 else np.exp(np.float64(change))
        gain += total if tables == 1 else np.log(total / tables)
        for link in range(graph.start[node], graph.start[node + 1]):
            other, edge = graph.other[link], graph.edge[link]
            if inside[other] and other < node:
                continue  # A pair inside the component counts once.
            before = state.owners[other]
            after = new if inside[other] else before
            was = state.owner_class[before]
            now = new_class if inside[other] else was
            cut += cut_cost[edge] * (int(before == old) - int(after == new))
            total = 0.0
            for table in range(tables):
                if edges[edge, 0] == node:
                    change = pair[table, edge, new_class, now] - pair[table, edge, old_class, was]
                else:
                    change = pair[table, edge, now, new_class] - pair[table, edge, was, old_class]
                if after == new:
                    change += together[table, edge, new_class]
                if before == old:
                    change -= together[table, edge, old_class]
                total += change if tables == 1 else np.exp(np.float64(change))
            gain += total if tables == 1 else np.log(total / tables)
    return gain, cut
