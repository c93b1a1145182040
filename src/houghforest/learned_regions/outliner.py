"""The mask of a final box: SAM's answers to it, weighed against the colour field's and a shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data import Crop, boxes
from houghforest.data.arrays import Floats, expect
from houghforest.learned_regions.prompter import Encoded, bounds, without_crumbs
from houghforest.masks.figure import ELLIPSE_WORTH, SHAPE_CELLS, ellipse, shape_lattice
from houghforest.masks.lattice import Lattice
from houghforest.storage.schema import stored
from houghforest.training.logistic import fit_logistic

REACH, STEP, SIDES = 1.3, 2, (24, 128)
"""A mask is drawn in its box enlarged by this much, with this many of SAM's pixels to a cell, and
with cells a side in this range."""

BY_FIT, BY_QUALITY, FIRST = 15, 10, np.array([1, 0, 0, 0])
"""The logits by which the four masks are mixed."""

SURE = 6
LAYERS = 20
FROM_BOXES = np.r_[0.4, 1, 0.3, 2, np.zeros(LAYERS - 4)]
"""The weights of the layers where no outline teaches others."""

SAMPLES, STIFFNESS = 24_000, 30.0

HALF_TRUSTED = 5
"""The cells of one outline are much alike. With this many, a class's weights move half way."""


class Sketch(NamedTuple):
    """SAM's answer to a box, on a lattice around it.

    Attributes:
        masks: `(rows, columns, 4)` logits, and `mixed`, their weighted mean.
        rough: The colour field's mask, blurred, from -1 to 1.
        fit: The masks' mean IoU of their bounds with the box, and `quality`, what SAM expects.
    """

    box: Floats
    class_id: int
    lattice: Lattice
    masks: Floats
    mixed: Floats
    rough: Floats
    fit: float
    quality: float

    @classmethod
    def of(cls, encoded: Encoded, box: Floats, class_id: int, rough: Crop) -> "Sketch":
        box = boxes.widened(box, 1)
        logits, source, quality = encoded.ask(box)
        sides = REACH * boxes.sides(box) + 2
        columns, rows = (sides * encoded.window.zoom / STEP).clip(*SIDES).astype(int).tolist()
        lattice = Lattice(boxes.from_centres(boxes.centres(box), sides), (columns, rows))
        masks = lattice.resample(np.dstack(list(logits)), source).clip(-SURE, SURE)
        around = np.concatenate([bounds(without_crumbs(x), source) for x in logits])
        fit = np.nan_to_num(boxes.paired_iou(around, box))
        shares = np.exp(BY_FIT * fit + BY_QUALITY * quality + FIRST)
        shares = (shares / shares.sum()).astype(np.float32)
        field = cv2.GaussianBlur(_covered(lattice, rough), (0, 0), max(columns, rows) / 40) * 2 - 1
        return cls(
            box, class_id, lattice, masks, masks @ shares, field, fit @ shares, quality @ shares
        )


def _covered(lattice: Lattice, mask: Crop) -> Floats:
    """The share of each cell that a mask covers."""
    if not mask.area:
        return np.zeros(lattice.size[::-1], np.float32)
    return lattice.resample(mask.pixels, Lattice.of(mask), fade=True)


@stored("shapes weights taught")
@dataclass(frozen=True, eq=False)
class PromptedOutliner:
    """A logistic regression on the layers of a sketch.

    Attributes:
        shapes: `(classes, SHAPE_CELLS, SHAPE_CELLS)`, the logits of the mean outline in the box.
        weights: `(classes, LAYERS)`.
        taught: How many outlines of the labels it learned from.
    """

    shapes: Floats
    weights: Floats
    taught: int

    @classmethod
    def train(
        cls,
        sketches: Sequence[tuple[Sketch, Crop | None]],
        class_count: int,
        random: np.random.Generator,
    ) -> "PromptedOutliner":
        """From sketches of labelled objects, with their outlines where the labels have them."""
        sums = np.tile(ELLIPSE_WORTH * ellipse(), (class_count, 1, 1))
        counts = np.full(class_count, ELLIPSE_WORTH, np.float32)
        for sketch, outline in sketches:
            mask = _covered(sketch.lattice, outline) if outline else sketch.mixed > 0
            worth = 1 if outline else sketch.fit**4
            sums[sketch.class_id] += worth * shape_lattice(sketch.box).resample(
                mask, sketch.lattice
            )
            counts[sketch.class_id] += worth
        means = sums / counts[:, None, None]
        shapes = np.log((means + 0.03) / (1.03 - means))
        untaught = cls(shapes, np.tile(FROM_BOXES, (class_count, 1)), 0)
        outlined = [(sketch, outline) for sketch, outline in sketches if outline]
        if not outlined:
            return untaught
        parts = []
        for sketch, outline in outlined:
            drawn, layers = _covered(sketch.lattice, outline).ravel(), untaught._layers(sketch)
            cells = random.integers(len(drawn), size=min(SAMPLES // len(outlined), 400))
            parts.append((layers[cells], drawn[cells], np.full(len(cells), sketch.class_id)))
        terms, covered, classes = map(np.concatenate, zip(*parts, strict=True))
        stiffness = STIFFNESS * (terms.var(0) + 0.01)
        common = fit_logistic(terms, covered, FROM_BOXES, stiffness)
        own = (classes == class_id for class_id in range(class_count))
        weights = [fit_logistic(terms[x], covered[x], common, 10 * stiffness) for x in own]
        seen = np.bincount([sketch.class_id for sketch, _ in outlined], minlength=class_count)
        trust = seen[:, None] / (seen[:, None] + HALF_TRUSTED)
        return cls(shapes, trust * weights + (1 - trust) * FROM_BOXES, len(outlined))

    def __call__(self, sketch: Sketch, size: tuple[int, int]) -> Crop:
        """The mask in an image of this width and height."""
        logits = self._layers(sketch) @ self.weights[sketch.class_id]
        logits = without_crumbs(logits.reshape(sketch.mixed.shape))
        extent = boxes.clip(sketch.lattice.extent, size).round().astype(int)
        x0, y0, x1, y1 = extent.tolist()
        pixels = Lattice(extent, (x1 - x0, y1 - y0)).resample(logits, sketch.lattice)
        return Crop.around(pixels > 0, x0, y0)

    def check(self, class_count: int) -> None:
        expect(self.shapes, np.float32, class_count, SHAPE_CELLS, SHAPE_CELLS)
        expect(self.weights, np.float64, class_count, LAYERS)

    def _layers(self, sketch: Sketch) -> Floats:
        """A row for each cell."""
        box, class_id, lattice, masks, mixed, rough, fit, quality = sketch
        shape = lattice.resample(self.shapes[class_id], shape_lattice(box))
        pairs = zip(lattice.centres(), boxes.centres(box), boxes.sides(box), strict=True)
        across, down = (2 * np.abs(x - centre) / side - 1 for x, centre, side in pairs)
        beyond = np.maximum(down[:, None], across)
        one = np.ones_like(mixed)
        soft = np.tanh(mixed / 2)
        blurred = cv2.GaussianBlur(soft, (0, 0), max(lattice.size) / 20)
        edge = beyond.clip(0), beyond.clip(-0.2, 0), np.tanh(20 * beyond)
        trust = [(x - 0.8) * layer for x in (fit, quality) for layer in (one, mixed, shape)]
        layers = one, mixed, shape, rough, (fit - 0.8) * rough, soft, blurred, *edge, *trust, masks
        return np.dstack(layers).reshape(-1, LAYERS)
