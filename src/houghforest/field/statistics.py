"""The three leaf statistics: class counts, class-pair counts and box overlaps.

A table over pairs of leaves would hold every pair of training regions once for each tree. So the
training regions themselves are kept, with their near pairs, and the pairs that fall in the leaves
which a new image reaches are counted when it asks. Memory is linear in the training regions.
Far pairs are never listed: they are all the pairs of an image less the near ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.data.compiled_boxes import iou
from houghforest.field.samples import RegionSamples
from houghforest.jit import kernel
from houghforest.regions.relations import FAR, SAME
from houghforest.storage.schema import stored

ROUNDING = 1e-7
"""Less weight than this is what subtraction left of none."""


@stored("leaves classes weights boxes image_start near_start near near_relation")
class LeafStatistics(NamedTuple):
    """Every training sample, image after image.

    Attributes:
        leaves: `(samples, trees)`.
        classes: `(samples,)`.
        weights: `(samples,)`, what each counts for.
        boxes: `(samples, 4)`, or `(samples, 0)` where there are no instances.
        image_start: `(images + 1,)`, where each image's samples start.
        near_start: `(samples + 1,)`, where each sample's run of `near` starts.
        near: The samples that are not far from it, numbered within their image.
        near_relation: Its relation to each of those.
    """

    leaves: Ints
    classes: Ints
    weights: Floats
    boxes: Floats
    image_start: Ints
    near_start: Ints
    near: Ints
    near_relation: Ints

    @classmethod
    def gather(
        cls, images: Sequence[tuple[RegionSamples, Ints]], leaves: Ints, weights: Floats
    ) -> "LeafStatistics":
        """From each image's samples and the relations of its regions."""
        degrees, near, kinds = [], [], []
        for samples, relations in images:
            among = relations[np.ix_(samples.regions, samples.regions)]
            degrees.append((among != FAR).sum(1))
            near.append(np.nonzero(among != FAR)[1].astype(np.uint16))
            kinds.append(among[among != FAR])
        return cls(
            leaves,
            np.concatenate([samples.classes for samples, _ in images]).astype(np.int32),
            weights.astype(np.float32),
            np.concatenate([samples.boxes for samples, _ in images]).astype(np.float32),
            np.cumsum([0, *map(len, degrees)]),
            np.cumsum(np.concatenate([[0], *degrees])),
            np.concatenate(near),
            np.concatenate(kinds),
        )

    def class_counts(self, leaf_count: int, class_count: int) -> Floats:
        """Phi, `(leaves, classes)`."""
        cells = self.leaves.astype(np.int64) * class_count + self.classes[:, None]
        weights = self.weights.repeat(self.leaves.shape[1])
        return np.bincount(cells.ravel(), weights, leaf_count * class_count).reshape(leaf_count, -1)

    def pair_counts(
        self, leaves: Ints, edges: Ints, relations: Ints, classes: Ints, *, by_tree: bool = False
    ) -> tuple[Floats, Floats]:
        """Psi and Xi for pairs of a new image's regions, summed over the trees unless `by_tree`.

        Args:
            leaves: `(regions, trees)`, where the new regions fell.
            edges: `(edges, 2)` regions.
            relations: `(edges,)`, of the first region to the second.
            classes: The classes to count, in the order of the result.

        Returns:
            The weight of training pairs by their classes, `(tables, edges, classes, classes)`, and
            that weight times their boxes' IoU where the classes agree, `(tables, edges, classes)`.
        """
        trees, count = leaves.shape[1], len(classes)
        position = np.full(max(self.classes.max(), classes.max()) + 1, -1)
        position[classes] = np.arange(count)
        labels = position[self.classes]
        pairs = np.zeros((trees if by_tree else 1, len(edges), count, count), np.float32)
        overlaps = np.zeros(pairs.shape[:3], np.float32)
        for tree in range(trees):
            reached, slots = np.unique(leaves[:, tree], return_inverse=True)
            slot_of = np.full(max(reached[-1], self.leaves[:, tree].max()) + 1, -1)
            slot_of[reached] = np.arange(len(reached))
            trained = np.where(labels >= 0, slot_of[self.leaves[:, tree]], -1)
            table = tree if by_tree else 0
            _count(self, trained, labels, slots[edges], relations, pairs[table], overlaps[table])
        return pairs, overlaps

    def check(self, leaf_count: int, class_count: int, trees: int) -> None:
        """Raise `ValueError` unless compiled code can walk these arrays safely."""
        samples, pairs = len(self.classes), len(self.near)
        kinds = np.int32, np.int32, np.float32, np.float32, np.int64, np.int64, np.uint16, np.uint8
        images, sides = len(self.image_start), 4 if self.boxes.size else 0
        shapes = [(samples, trees), (samples,), (samples,), (samples, sides), (images,)]
        shapes += [(samples + 1,), (pairs,), (pairs,)]
        wanted = list(zip(shapes, kinds, strict=True))
        if not samples or [(array.shape, array.dtype) for array in self] != wanted:
            raise ValueError("the arrays of the leaf statistics do not fit each other")
        for starts, end in (self.image_start, samples), (self.near_start, pairs):
            if [*starts[:1], *starts[-1:]] != [0, end] or (np.diff(starts) < 0).any():
                raise ValueError("the runs of the leaf statistics are out of order")
        sizes = np.diff(self.image_start)
        limits = [
            (self.leaves, leaf_count),
            (self.classes, class_count),
            (self.weights, np.inf),
            (self.near, sizes.repeat(sizes).repeat(np.diff(self.near_start))),
            (self.near_relation, SAME + 1),
        ]
        if not all(((values >= 0) & (values < limit)).all() for values, limit in limits):
            raise ValueError("the leaf statistics hold a number that is out of range")


@kernel
def _count(
    statistics: LeafStatistics,
    slots: Ints,
    labels: Ints,
    edge_slots: Ints,
    edge_relations: Ints,
    pairs: Floats,
    overlaps: Floats,
) -> None:
    """Add one tree's counts. A slot is a leaf that the new image reached; other samples have -1."""
    _, _, weights, boxes, image_start, near_start, near, near_relation = statistics
    slot_count = 1 + max(slots.max(), edge_slots.max() if len(edge_slots) else 0)
    first_edge = np.full((slot_count, slot_count, SAME), -1, np.int32)
    next_edge = np.empty(len(edge_slots), np.int32)
    for edge in range(len(edge_slots)):
        key = edge_slots[edge, 0], edge_slots[edge, 1], edge_relations[edge]
        next_edge[edge], first_edge[key] = first_edge[key], edge

    group_of, next_member = np.full(len(slots), -1), np.full(len(slots), -1)
    for image in range(len(image_start) - 1):
        start, stop = image_start[image], image_start[image + 1]
        heads, totals = _group(statistics, slots, start, stop, group_of, next_member)
        met = np.empty((len(heads), SAME + 1))
        for group, head in enumerate(heads):
            # Every pair starts as far, and the near ones are then moved to their relation.
            met.fill(0)
            for other in range(len(heads)):
                met[other, FAR] = totals[group] * totals[other]
            member = head
            while member >= 0:
                for link in range(near_start[member], near_start[member + 1]):
                    sample = start + near[link]
                    if group_of[sample] >= 0:
                        weight = np.float64(weights[member]) * weights[sample]
                        met[group_of[sample], near_relation[link]] += weight
                        met[group_of[sample], FAR] -= weight
                member = next_member[member]
            for other, other_head in enumerate(heads):
                label, other_label = labels[head], labels[other_head]
                alike = boxes.shape[1] > 0 and label == other_label
                overlap = iou(boxes[head], boxes[other_head]) if alike else 0.0
                for relation in range(SAME):
                    edge = first_edge[slots[head], slots[other_head], relation]
                    while edge >= 0 and met[other, relation] > ROUNDING:
                        pairs[edge, label, other_label] += met[other, relation]
                        overlaps[edge, label] += met[other, relation] * overlap
                        edge = next_edge[edge]


@kernel
def _group(
    statistics: LeafStatistics,
    slots: Ints,
    start: int,
    stop: int,
    group_of: Ints,
    next_member: Ints,
) -> tuple[Ints, Floats]:
    """Chain one image's samples that share a slot, a class and a box.

    Returns:
        The head of each chain, and its total weight.
    """
    classes, boxes = statistics.classes, statistics.boxes
    heads, totals, count = np.empty(stop - start, np.int64), np.zeros(stop - start), 0
    for sample in range(start, stop):
        if slots[sample] < 0:
            continue
        group = count
        for candidate in range(count):
            head = heads[candidate]
            if slots[head] == slots[sample] and classes[head] == classes[sample]:
                difference = 0.0
                for side in range(boxes.shape[1]):
                    difference += abs(boxes[head, side] - boxes[sample, side])
                if difference == 0:
                    group, next_member[sample] = candidate, head
                    break
        count = max(count, group + 1)
        heads[group], group_of[sample] = sample, group
        totals[group] += statistics.weights[sample]
    return heads[:count], totals[:count]
