"""Searching each tile at several zooms, and fusing what they find.

Small neighbours that share tokens come apart when enlarged, and a large object is seen whole when
reduced. Each zoom also errs in its own way, so their mean box is tighter than any one's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.metrics.overlap import overlapping, touching
from houghforest.storage.schema import stored
from houghforest.tiling.scale import MAX_ENLARGEMENT, Scale
from houghforest.tiling.suppression import Suppression
from houghforest.tiling.tiles import Tile, Tiling

FINER, COARSER = 1 / 0.7, 1 / 1.4

VARIED = 0.35
"""The least deviation of the logarithms of the objects' sizes. One size needs one zoom."""

FUSED = Suppression(same=0.6, softness=0.6, nested=0.3, other_class=1.0)


@stored("zooms likely context same suppression blurred", "zooms", blurred=0.0)
@dataclass(frozen=True)
class Zooms:
    """The zooms beside the working scale.

    Attributes:
        likely: A finer one sees only the part of a tile with detections of this confidence...
        context: ...and this many cells around them.
        same: Past this IoU, boxes of one class at different zooms are one object.
        suppression: Of the fused boxes.
        blurred: A zoom at which an object spans this many cells has half a say in it.
    """

    zooms: tuple[float, ...]
    likely: float = 0.05
    context: float = 6.0
    same: float = 0.6
    suppression: Suppression = FUSED
    blurred: float = 2.5

    def __post_init__(self) -> None:
        if len(self.zooms) > 8 or not all(0.25 <= zoom <= 4 for zoom in self.zooms):
            raise ValueError("the zooms are out of range")

    @classmethod
    def learn(cls, labels: Sequence[Detections], scale: Tiling, pixels: float) -> "Zooms | None":
        """Those that suit the objects, while the mean image's views have at most `pixels`."""
        if not (pixels and isinstance(scale, Scale)):
            return None
        sizes = np.concatenate([boxes.log_sizes(x.xyxy / scale.expected(x.size)) for x in labels])
        cells = sum(prod(tile.size) for own in labels for tile in scale.tiles(own.size))
        spare = pixels / (cells * scale.cell**2 / len(labels)) - 1
        if sizes.std() < VARIED or spare < 1:
            return None
        sharp = scale.step / FINER >= scale.cell / MAX_ENLARGEMENT
        zooms = []
        for zoom in (FINER, COARSER) if sharp else (COARSER,):
            if zoom**2 <= spare:
                zooms.append(zoom)
                spare -= zoom**2
        return cls(tuple(zooms))

    def again(self, tile: Tile, found: Detections, scale: Scale) -> list[Tile]:
        """The tile, and those at the other zooms. `found` is what it holds."""
        tiles, likely = [tile], found.xyxy[found.confidence >= self.likely]
        for zoom in self.zooms:
            if zoom < 1 or len(likely):
                # It stays in one piece, as margins would cost half as much again.
                whole = replace(scale, tile=int(scale.tile * max(zoom, 1)) + 1)
                parts = whole.zoomed(tile, zoom, None if zoom < 1 else self._around(likely, tile))
                least = tile.least * zoom
                tiles += [x._replace(level=tile.level, least=least, zoom=zoom) for x in parts]
        return tiles

    def fuse(self, found: Mapping[float, Detections], tiles: Sequence[Tile]) -> Detections:
        """A detection's confidence is a weighted mean over the zooms that saw its place."""
        parts = list(found.values())
        columns = ((x.xyxy, x.class_id, x.confidence, np.full(len(x), z)) for z, x in found.items())
        xyxy, class_id, confidence, zooms = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(-confidence, kind="stable")
        xyxy, class_id, confidence, zooms = (x[order] for x in (xyxy, class_id, confidence, zooms))
        leaders, group = np.unique(self._leaders(xyxy, class_id, zooms), return_inverse=True)
        cell = min(tile.step.mean() * tile.zoom for tile in tiles)
        cells = np.exp(boxes.log_sizes(xyxy[leaders] / cell))

        def say(box: Ints, zoom: Floats) -> Floats:
            return 1 / (1 + (self.blurred / cells[box] / zoom) ** 4)

        weights = confidence * say(group, zooms)
        total = np.bincount(group, weights)
        sums = [np.bincount(group, weights * edge) for edge in xyxy.T]
        xyxy, class_id = np.transpose(sums) / total[:, None], class_id[leaders]
        box, zoom = _looks(xyxy, tiles)
        looked = np.bincount(box, say(box, zoom), len(xyxy))
        mean = total / np.maximum(looked, np.bincount(group, say(group, zooms)))
        mean = self.suppression.scores(xyxy, mean, class_id)
        return replace(parts[0], xyxy=xyxy, class_id=class_id, confidence=mean)[mean > 0]

    def _around(self, xyxy: Floats, tile: Tile) -> tuple[int, ...]:
        reach = self.context * tile.step
        box = np.r_[xyxy[:, :2].min(0) - reach, xyxy[:, 2:].max(0) + reach].round()
        return tuple(box.clip(tile.window[:2] * 2, tile.window[2:] * 2).astype(int).tolist())

    def _leaders(self, xyxy: Floats, class_id: Ints, zooms: Floats) -> Ints:
        """In order, each free box takes the first free one that it overlaps at each other zoom."""
        first, second, iou = overlapping(xyxy, xyxy)
        alike = (iou > self.same) & (class_id[first] == class_id[second])
        pairs = np.c_[first, second][alike & (first < second) & (zooms[first] != zooms[second])]
        leaders, taken = list(range(len(xyxy))), set()
        for i, j in sorted(pairs.tolist()):
            if (leaders[i], leaders[j]) == (i, j) and (i, zooms[j]) not in taken:
                leaders[j] = i
                taken.add((i, zooms[j]))
        return np.array(leaders, int)


def _looks(xyxy: Floats, tiles: Sequence[Tile]) -> tuple[Ints, Floats]:
    """The pairs of a box and a zoom at which some tile shows its centre."""
    centres = boxes.from_centres(boxes.centres(xyxy), np.ones(2))
    box, tile, _ = touching(centres, boxes.as_boxes([tile.window for tile in tiles]))
    seen = np.unique(np.c_[box, np.array([tile.zoom for tile in tiles])[tile]], axis=0)
    return seen[:, 0].astype(int), seen[:, 1]
