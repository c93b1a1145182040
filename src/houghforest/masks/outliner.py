"""The stage that outlines a detection from the tokens, the votes and the colours around it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from houghforest.data import Crop, Detections, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.masks.figure import FigurePrior, shape_lattice
from houghforest.masks.lattice import Lattice, TokenView
from houghforest.masks.neighbourhood import Neighbourhood, reach, with_rivals
from houghforest.masks.training import TrainingMask, learn_prior
from houghforest.metrics.overlap import neighbours
from houghforest.runtime import Runtime
from houghforest.stages import Outliner, Widths
from houghforest.storage.schema import stored
from houghforest.tiling.results import TileResult, Votes
from houghforest.tiling.scale import LARGEST_CELLS
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid, Picture
from houghforest.training.training_set import OutOfFold, TrainingSet

OBJECTS, OBJECTS_A_CLASS, MOST_OBJECTS = 64, 8, 400
"""Outlines are learned from the first number of objects, or the second a class if that is more."""

RIVAL_CONFIDENCE = 0.15
"""From this confidence a detection competes with stronger ones, whatever the user's threshold."""

WEAK_DETAIL = 0.25
"""Weaker detections are many and mostly wrong, so they get this share of the work."""


@stored("prior", "colour field")
@dataclass(frozen=True, eq=False)
class FieldOutliner(Outliner):
    """Solves a small field around each detection."""

    prior: FigurePrior

    @classmethod
    def train(
        cls, training: TrainingSet, found: OutOfFold, runtime: Runtime, random: np.random.Generator
    ) -> "FieldOutliner":
        by_image, objects, pool = training.by_image(found), training.images.objects, []
        for image, results in by_image.items():
            best = best_tiles([result.tile for result in results], objects[image].xyxy)
            own = np.flatnonzero(best >= 0)
            pool += [(image, i, best[i], objects[image].class_id[i]) for i in own]
        chosen = _even_choice(np.array(pool), random)

        def masks_in(image: int) -> list[TrainingMask]:
            picture, results = training.images.picture(image), by_image[image]
            return [
                TrainingMask.of(picture, objects[image], index, TokenView.of(results[tile]))
                for _, index, tile, _ in chosen[chosen[:, 0] == image]
            ]

        masks = runtime.map(masks_in, np.unique(chosen[:, 0]).tolist(), "Learning outlines")
        return cls(learn_prior([x for own in masks for x in own], training.class_count, runtime))

    def condense(self, result: TileResult) -> TileResult:
        tile, grid, found = result
        figure = Grid(self.prior.read(grid.features), np.zeros((0, 0, 0)), grid.valid)
        votes = Votes(np.zeros((0, 0)), result.votes.vectors)
        return TileResult(tile, figure, found._replace(votes=votes))

    def drawing(
        self, picture: Picture, found: Detections, results: Sequence[TileResult]
    ) -> Callable[[int], Crop]:
        xyxy, confidence = boxes.widened(found.xyxy, 1), found.confidence
        best = best_tiles([result.tile for result in results], found.xyxy)
        cells = np.array([result.tile.step for result in results])[best]
        windows = reach(xyxy, cells, picture.size).astype(float)
        near = neighbours(windows)
        tokens = lru_cache(maxsize=64)(lambda tile: TokenView.of(results[tile]))

        def draw(i: int) -> Crop:
            is_rival = confidence[near[i]] >= min(RIVAL_CONFIDENCE, confidence[i])
            group = with_rivals(i, near[i][is_rival], xyxy, windows[i])
            detail = 1 if confidence[i] >= RIVAL_CONFIDENCE else WEAK_DETAIL
            around = Neighbourhood(picture, cells[i], xyxy[group], found.class_id[group], detail)
            return around.outline(self.prior, tokens(best[i]).around(windows[i]))

        return draw

    def usual_mask(self, box: Floats, class_id: int) -> Crop:
        x0, y0, x1, y1 = np.rint(boxes.widened(box, 2)).astype(int).tolist()
        pixels = Lattice(np.array([x0, y0, x1, y1]), (x1 - x0, y1 - y0))
        shape = pixels.resample(self.prior.shapes[class_id], shape_lattice(pixels.extent))
        return Crop.around(shape >= shape.max() / 2, x0, y0)

    def check(self, widths: Widths, class_count: int) -> None:
        self.prior.check(widths.cells, class_count)


def _even_choice(pool: Ints, random: np.random.Generator) -> Ints:
    """Some rows, about as many of each class, which is the last column."""
    counts = np.bincount(pool[:, -1])
    size = np.clip(OBJECTS_A_CLASS * np.count_nonzero(counts), OBJECTS, MOST_OBJECTS)
    return pool[np.argsort(random.exponential(counts[pool[:, -1]]))[:size]]


def best_tiles(tiles: Sequence[Tile], xyxy: Floats) -> Ints:
    """For each box, the tile that owns it at the finest level that it fits in, or else -1."""
    best, centres, sides = np.full(len(xyxy), -1), boxes.centres(xyxy), boxes.sides(xyxy)
    by_height = np.argsort(centres[:, 1])
    heights = centres[by_height, 1]
    for index, tile in sorted(enumerate(tiles), key=lambda x: (-x[1].level, x[1].zoom == 1)):
        # A mosaic has too many tiles and boxes to try every pair.
        rows = tile.core[1::2] + tile.step[1] * np.array([-2, 2])
        near = by_height[slice(*np.searchsorted(heights, rows))]
        fits = tile.owns(centres[near]) & ((sides[near] / tile.step).max(1) <= LARGEST_CELLS)
        # The tile that owns a detection may have been skipped for want of data.
        best[near[fits | (tile.owns(centres[near], slack=1) & (best[near] < 0))]] = index
    return best
