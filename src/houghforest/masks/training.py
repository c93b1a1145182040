"""Learning the figure prior from outlines, or from boxes alone."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from houghforest.data import Crop, Detections, boxes
from houghforest.data.arrays import Floats
from houghforest.masks.figure import FigurePrior, OutlinedObject, ellipse, shape_lattice
from houghforest.masks.lattice import Lattice, TokenView
from houghforest.masks.neighbourhood import Neighbourhood, reach, with_rivals
from houghforest.runtime import Workers
from houghforest.tiling.views import Picture

DETAIL = 0.6
ROUNDS = 2


class TrainingMask(NamedTuple):
    """A training object's neighbourhood and tokens, and what the labels say of its objects.

    Attributes:
        drawn: For each object, its outline on the neighbourhood's lattice, or else an ellipse.
        outlined: Whether they are all outlines.
    """

    around: Neighbourhood
    view: TokenView
    drawn: Floats
    outlined: bool

    @classmethod
    def of(
        cls, picture: Picture, objects: Detections, index: int, view: TokenView
    ) -> "TrainingMask":
        xyxy, cell = boxes.widened(objects.xyxy, 1), view.lattice.cell
        window = reach(xyxy[index], cell, picture.size)
        group = with_rivals(index, np.arange(len(objects)), xyxy, window)
        around = Neighbourhood(picture, cell, xyxy[group], objects.class_id[group], DETAIL)
        crops = [crop if crop and crop.area else None for crop in objects[group].crops]
        drawn = [_drawn(*pair, around.lattice) for pair in zip(crops, around.xyxy, strict=True)]
        return cls(around, view.around(window), np.stack(drawn), None not in crops)


def learn_prior(masks: Sequence[TrainingMask], class_count: int, workers: Workers) -> FigurePrior:
    """Where outlines are missing, start from ellipses and then learn from the field's own masks.

    The field moves an edge to where the colour changes. Its errors there have little to do with
    the tokens, so the regression averages them out and the next round starts nearer the truth.
    """
    guessing = not all(mask.outlined for mask in masks)
    prior = FigurePrior.learn([_example(None, x) for x in masks], class_count, rough=guessing)
    for _ in range(ROUNDS if guessing else 0):
        examples = workers.map(partial(_example, prior), masks, "Learning outlines")
        prior = FigurePrior.learn(examples, class_count)
    return prior


def _example(prior: FigurePrior | None, mask: TrainingMask) -> OutlinedObject:
    around, view, drawn, outlined = mask
    if prior is None or outlined:
        own, figure = drawn[0], drawn.max(0)
    else:
        own, figure = around.guess(prior, view._replace(features=prior.read(view.features)))
    return OutlinedObject(view, around.xyxy[0], around.class_id[0], around.lattice, own, figure)


def _drawn(crop: Crop | None, box: Floats, lattice: Lattice) -> Floats:
    if crop is None:
        return lattice.resample(ellipse(), shape_lattice(box), fade=True)
    return lattice.resample(crop.pixels, Lattice.of(crop), fade=True)
