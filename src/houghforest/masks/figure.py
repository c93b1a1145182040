"""What training learns of outlines: which parts of a token are figure, and each class's shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats, Ints, expect
from houghforest.masks.lattice import Lattice, TokenView
from houghforest.storage.schema import stored

PARTS = 3
"""A token is read as this many parts a side."""

SHAPE_CELLS = 30
SHAPE_REACH = 1.25
"""A shape covers its box enlarged by this much."""
ELLIPSE_WORTH = 2
"""Each class's shape starts as an ellipse that counts for this many objects."""

RIDGE = 0.1
ROUGH_RIDGE = 30.0
"""Little more than a difference of means, which cannot learn that the targets are ellipses."""


@stored("bias outside figure shape vote outvoted rival colour")
class Cues(NamedTuple):
    """What speaks for each object against the background in each region, or the weight of each.

    Attributes:
        bias: One.
        outside: How far the region lies outside the object's box, in half sides.
        figure: The tokens' verdict, less a half.
        shape: The class's mean outline, less a half.
        vote: The IoU of the box with those that the region's tokens voted for.
        outvoted: That IoU less the best object's.
        rival: One for any object but the neighbourhood's own.
        colour: The log odds of the region's colour in the object, nearby.
    """

    bias: float | Floats
    outside: float | Floats
    figure: float | Floats
    shape: float | Floats
    vote: float | Floats
    outvoted: float | Floats
    rival: float | Floats
    colour: float | Floats = 0


BEFORE_COLOUR = Cues(bias=-0.9, outside=-5, figure=5.9, shape=1.1, vote=2, outvoted=2.8, rival=-0.3)
WITH_COLOUR = Cues(
    bias=-1.1, outside=-4.5, figure=2.8, shape=0.8, vote=1.3, outvoted=1.6, rival=-0.4, colour=1.6
)


class OutlinedObject(NamedTuple):
    """One training object with what is known or believed of its outline.

    Attributes:
        view: The tokens around it.
        box: Its box.
        class_id: Its class.
        lattice: The grid of `own` and `figure`.
        own: How likely each cell is to be this object.
        figure: How likely it is to be any object.
    """

    view: TokenView
    box: Floats
    class_id: int
    lattice: Lattice
    own: Floats
    figure: Floats


@stored("probe shapes before_colour with_colour")
@dataclass(frozen=True, eq=False)
class FigurePrior:
    """Where an object is likely to be, before any pixel is looked at.

    Attributes:
        probe: `(features + 1, PARTS**2)`, from a token to the share of each part that is figure.
        shapes: `(classes, SHAPE_CELLS, SHAPE_CELLS)`, the mean outline in the box.
        before_colour: The weight of each cue in a first guess, from which colours are learned.
        with_colour: Their weights after that.
    """

    probe: Floats
    shapes: Floats
    before_colour: Cues = BEFORE_COLOUR
    with_colour: Cues = WITH_COLOUR

    def check(self, width: int, class_count: int) -> None:
        """Raise `ValueError` unless it was made for these features and classes."""
        expect(self.probe, np.float32, width + 1, PARTS**2)
        expect(self.shapes, np.float32, class_count, SHAPE_CELLS, SHAPE_CELLS)

    @classmethod
    def learn(
        cls, examples: Sequence[OutlinedObject], class_count: int, *, rough: bool = False
    ) -> "FigurePrior":
        """By ridge regression and averaging. `rough` is for outlines that are mere guesses."""
        features, parts = map(np.concatenate, zip(*map(_tokens_seen, examples), strict=True))
        if rough:
            parts = parts.mean(1, keepdims=True).repeat(PARTS**2, 1)
        shapes = np.tile(ELLIPSE_WORTH * ellipse(), (class_count, 1, 1))
        counts = np.full(class_count, ELLIPSE_WORTH, np.float32)
        for example in examples:
            lattice = shape_lattice(example.box)
            shapes[example.class_id] += lattice.resample(example.own, example.lattice, fade=True)
            counts[example.class_id] += 1
        probe = _regress(features, parts, ROUGH_RIDGE if rough else RIDGE)
        return cls(probe, shapes / counts[:, None, None])

    def read(self, features: Floats) -> Floats:
        """From each token's features to the share of each of its parts that is figure."""
        return features @ self.probe[:-1] + self.probe[-1]

    def shape_at(self, places: Floats, class_id: Ints) -> Floats:
        """The shapes of objects at `(points, objects, 2)` places, each box spanning -1 to 1."""
        cells = ((places / SHAPE_REACH + 1) * SHAPE_CELLS / 2).clip(0, SHAPE_CELLS - 1).astype(int)
        return self.shapes[class_id, cells[..., 1], cells[..., 0]]


def figure_on(lattice: Lattice, parts: TokenView) -> Floats:
    """What `FigurePrior.read` gave, interpolated; about 0 to 1."""
    rows, columns = parts.features.shape[:2]
    fine = parts.features.reshape(rows, columns, PARTS, PARTS).swapaxes(1, 2)
    return lattice.resample(fine.reshape(rows * PARTS, -1), parts.lattice.finer(PARTS)).clip(
        -0.1, 1.1
    )


def ellipse() -> Floats:
    """The shape of an object of which only the box is known."""
    places = ((np.arange(SHAPE_CELLS, dtype=np.float32) + 0.5) * 2 / SHAPE_CELLS - 1) * SHAPE_REACH
    return 1 / (1 + np.exp(8 * (np.hypot(places[:, None], places) - 1)))


def shape_lattice(box: Floats) -> Lattice:
    """Where the shape of the object in `box` lies."""
    extent = boxes.from_centres(boxes.centres(box), SHAPE_REACH * boxes.sides(box))
    return Lattice(extent, (SHAPE_CELLS, SHAPE_CELLS))


def _tokens_seen(example: OutlinedObject) -> tuple[Floats, Floats]:
    """The features of the tokens that the example mostly covers, and their parts' targets."""
    grid = example.view.lattice
    layers = np.dstack([example.figure, np.ones_like(example.figure)])
    fine = grid.finer(2 * PARTS).resample(layers, example.lattice, fade=True)
    parts = fine.reshape(grid.size[1], PARTS, 2, grid.size[0], PARTS, 2, 2).mean((2, 5))
    figure, covered = parts.transpose(4, 0, 2, 1, 3).reshape(2, -1, PARTS**2)
    seen = covered.mean(1) >= covered.mean(1).max() / 2
    return example.view.features.reshape(len(seen), -1)[seen], figure[seen]


def _regress(features: Floats, targets: Floats, ridge: float) -> Floats:
    """Weights and, in the last row, the intercepts. The scale that the ridge took is given back."""
    mean, target_mean = features.mean(0), targets.mean(0)
    centred, wanted = features - mean, targets - target_mean
    scatter = centred.T @ centred
    penalty = ridge * (scatter.diagonal().mean() + 1e-6) * np.eye(len(mean))
    weights = np.linalg.solve(scatter + penalty, centred.T @ wanted).astype(np.float32)
    fitted = centred @ weights
    weights *= (fitted * wanted).sum() / ((fitted * fitted).sum() + 1e-12)
    return np.vstack([weights, target_mean - mean @ weights], dtype=np.float32)
