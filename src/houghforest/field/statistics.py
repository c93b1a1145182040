"""The three leaf statistics: class counts, class-pair counts and box overlaps.

A table over pairs of leaves would hold every pair of training regions once for each tree. So the
training regions themselves are kept, with their near pairs, and the pairs that fall in the leaves
which a new image reaches are counted when it asks. Memory is linear in the training regions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints
from houghforest.field.samples import RegionSamples
from houghforest.jit import kernel
from houghforest.regions.relations import FAR, SAME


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
        if not samples or [(x.shape, x.dtype) for x in self] != list(
            zip(shapes, kinds, strict=True)
        ):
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
    # Edges with the same leaves and relation get the same counts: the first is counted for all.
    slot_count = 1 + max(slots.max(), edge_slots.max() if len(edge_slots) else 0)
    query = np.full((slot_count, SAME + 1, slot_count), -1, np.int32)
    asked, queries = np.empty(len(edge_slots), np.int32), 0
    for edge in range(len(edge_slots)):
        key = edge_slots[edge, 0], edge_relations[edge], edge_slots[edge, 1]
        if query[key] < 0:
            query[key], queries = queries, queries + 1
        asked[edge] = query[key]
    classes = pairs.shape[1]
    tally = np.zeros((queries, classes + 1, classes), np.float32)
    is_used = np.zeros(queries, np.bool_)

    relation, hits = np.full(len(slots), FAR, np.uint8), np.empty(len(slots), np.int64)
    for image in range(len(image_start) - 1):
        start, hit_count = image_start[image], 0
        for sample in range(start, image_start[image + 1]):
            hits[hit_count] = sample
            hit_count += slots[sample] >= 0
        for one in hits[:hit_count]:
            for link in range(near_start[one], near_start[one + 1]):
                relation[start + near[link]] = near_relation[link]
            for other in hits[:hit_count]:
                row = query[slots[one], relation[other], slots[other]]
                if row >= 0:
                    weight, is_used[row] = weights[one] * weights[other], True
                    tally[row, labels[one], labels[other]] += weight
                    if boxes.shape[1] and labels[one] == labels[other]:
                        tally[row, classes, labels[one]] += weight * _iou(boxes, one, other)
            for link in range(near_start[one], near_start[one + 1]):
                relation[start + near[link]] = FAR

    for edge in range(len(asked)):
        if is_used[asked[edge]]:
            for first in range(classes):
                overlaps[edge, first] += tally[asked[edge], classes, first]
                for second in range(classes):
                    pairs[edge, first, second] += tally[asked[edge], first, second]


@kernel
def _iou(boxes: Floats, one: int, other: int) -> float:
    shared, area, other_area = 1.0, 1.0, 1.0
    for low in range(2):
        high = low + 2
        shared *= max(
            min(boxes[one, high], boxes[other, high]) - max(boxes[one, low], boxes[other, low]), 0
        )
        area *= boxes[one, high] - boxes[one, low]
        other_area *= boxes[other, high] - boxes[other, low]
    return shared / max(area + other_area - shared, 1e-12)
