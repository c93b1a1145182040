"""Joins a voting detector's frames and votes to the outliner, in training and in prediction."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from houghforest.data import Crop, Detections, Raster, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.features.intensity import Intensity
from houghforest.features.scale import LARGEST_CELLS
from houghforest.features.views import Frame, Grid, cell_centres
from houghforest.models.trained import Sighting, Trained
from houghforest.outlines.figure import FigurePrior
from houghforest.outlines.groups import RIVAL_CONFIDENCE, outline
from houghforest.outlines.lattice import TokenView
from houghforest.outlines.neighbourhood import Picture
from houghforest.outlines.teaching import Lesson, learn_prior
from houghforest.runtime import Workers
from houghforest.training.material import Material
from houghforest.voting.candidates import Candidates
from houghforest.voting.examples import decode

LESSONS = 64
LESSONS_A_CLASS = 8
"""Outlines are learned from this many objects, or that many a class if it is more."""
MOST_LESSONS = 400


def find_with_masks(
    model: Trained, raster: Raster, sightings: Iterable[Sighting], least: Floats, workers: Workers
) -> Detections:
    """The detections that reach their class's `least` confidence, with their masks."""
    frames: list[Frame] = []
    parts: list[TokenView] = []

    def noted() -> Iterator[Sighting]:
        # A frame's features are dropped as it passes. What is kept is smaller than its pixels.
        for sighting in sightings:
            frames.append(sighting.frame)
            parts.append(model.figure.read(_token_view(sighting)))
            yield sighting

    found = model.detections(noted(), raster.size)
    # Most detections are too weak to be wanted or to be a rival, and a mosaic has very many.
    found = found[found.confidence >= min(least.min(), RIVAL_CONFIDENCE)]
    wanted = found.confidence >= least[found.class_id]
    views = [parts[i] for i in _best_frames(frames, found.xyxy)]
    picture = _picture(raster, model.intensity)
    masks = outline(model.figure, picture, found, views, wanted, workers)
    return replace(found[wanted], outlines=[_with_data(mask, raster) for mask in masks])


def learn_figure(
    material: Material,
    grids: Sequence[Grid],
    candidates: Sequence[Candidates],
    class_count: int,
    workers: Workers,
    random: np.random.Generator,
) -> FigurePrior:
    """From the training frames' grids and out-of-fold votes. `class_count` is the dataset's."""
    seen: dict[int, list[Sighting]] = {}
    for (image, frame), grid, own in zip(material.frames, grids, candidates, strict=False):
        seen.setdefault(image, []).append(Sighting(frame, grid, own))
    pool = []
    for image, sightings in seen.items():
        objects = material.truths[image].objects
        best = _best_frames([sighting.frame for sighting in sightings], objects.xyxy)
        pool += [(image, i, best[i], objects.class_id[i]) for i in np.flatnonzero(best >= 0)]
    chosen = _even_choice(np.array(pool), random)

    def lessons_in(image: int) -> list[Lesson]:
        picture = _picture(material.samples[image].read(), material.intensity)
        objects = material.truths[image].objects
        objects = replace(objects, class_id=material.class_ids[objects.class_id])
        return [
            Lesson.of(picture, objects, index, _token_view(seen[image][frame]))
            for _, index, frame, _ in chosen[chosen[:, 0] == image]
        ]

    by_image = workers.map(lessons_in, np.unique(chosen[:, 0]), "Learning outlines")
    return learn_prior([each for lessons in by_image for each in lessons], class_count, workers)


def _even_choice(pool: Ints, random: np.random.Generator) -> Ints:
    """Some rows, about as many of each class, which is the last column."""
    counts = np.bincount(pool[:, -1])
    size = np.clip(LESSONS_A_CLASS * np.count_nonzero(counts), LESSONS, MOST_LESSONS)
    return pool[np.argsort(random.exponential(counts[pool[:, -1]]))[:size]]


def _best_frames(frames: Sequence[Frame], xyxy: Floats) -> Ints:
    """For each box, the frame that owns it at the finest level that it fits in, or else -1."""
    best, centres, sides = np.full(len(xyxy), -1), boxes.centres(xyxy), boxes.sides(xyxy)
    by_height = np.argsort(centres[:, 1])
    heights = centres[by_height, 1]
    for index, frame in sorted(enumerate(frames), key=lambda pair: -pair[1].level):
        # A mosaic has too many frames and boxes to try every pair.
        rows = frame.core[1::2] + frame.step[1] * np.array([-2, 2])
        near = by_height[slice(*np.searchsorted(heights, rows))]
        fits = frame.owns(centres[near]) & ((sides[near] / frame.step).max(1) <= LARGEST_CELLS)
        # The frame that owns a detection may have been skipped for want of data.
        best[near[fits | (frame.owns(centres[near], slack=1) & (best[near] < 0))]] = index
    return best


def _token_view(sighting: Sighting) -> TokenView:
    frame, grid, candidates = sighting
    votes = frame.to_image(decode(cell_centres(grid.size), candidates.ballot.vectors))
    votes = votes.astype(np.float32).reshape(*grid.valid.shape, 4)
    return TokenView(np.array(frame.window, float), grid.features, votes)


def _picture(raster: Raster, intensity: Intensity) -> Picture:
    return Picture(raster.size, lambda window: intensity.apply(raster.part(window)))


def _with_data(mask: Crop, raster: Raster) -> Crop:
    valid = raster.part(mask.box).valid if mask.area else None
    return mask if valid is None else Crop.around(mask.pixels & valid, mask.x, mask.y)
