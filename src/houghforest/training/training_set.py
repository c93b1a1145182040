"""The views that stages learn from. Their features stay as labels change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from houghforest.data import Sample, boxes
from houghforest.metrics.matching import Matches, match
from houghforest.runtime import Workers
from houghforest.tiling.results import Candidates, TileResult
from houghforest.tiling.suppression import Suppression
from houghforest.tiling.tiles import Tile, Tiling
from houghforest.tiling.views import Grid, View
from houghforest.training import collage
from houghforest.training.images import TrainingImages
from houghforest.training.labels import Example, ViewLabels
from houghforest.training.pastes import Paste, labels_of
from houghforest.training.symmetry import AS_THEY_ARE, Symmetry

OutOfFold = Mapping[int, Candidates]
"""By the number of a view, what was found in it by learners that had not seen it."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Tiles of the training images, and after them views that are pasted together.

    Attributes:
        tiles: For each of the first views, which image it shows and which part.
        extra: For each of the others, the pieces of images in it.
        symmetry: The orientations that those pieces may have.
        grids: Each view's features, once there are any.
    """

    images: TrainingImages
    tiling: Tiling
    tiles: Sequence[tuple[int, Tile]]
    extra: Sequence[Sequence[Paste]] = ()
    symmetry: Symmetry = AS_THEY_ARE
    grids: Sequence[Grid] = ()

    @property
    def class_count(self) -> int:
        return len(self.images.class_ids)

    @cached_property
    def labels(self) -> list[ViewLabels]:
        """For each view."""
        views = [*([Paste.of(*tile)] for tile in self.tiles), *self.extra]
        return [labels_of(pastes, self.images.labels, self.tiling) for pastes in views]

    @cached_property
    def examples(self) -> list[Example]:
        return [Example(*pair) for pair in zip(self.grids, self.labels, strict=True)]

    @property
    def of_user(self) -> "TrainingSet":
        """The tiles of the images that the user labelled, on which alone a model is judged."""
        images, count = self.images, self.images.by_user
        if count == len(images.dataset):
            return self
        own = replace(images, dataset=images.dataset[:count], surveys=images.surveys[:count])
        tiles = [(image, tile) for image, tile in self.tiles if image < count]
        return replace(self, images=own, tiles=tiles, extra=(), grids=self.grids[: len(tiles)])

    def relabelled(self, samples: Sequence[Sample]) -> "TrainingSet":
        """The same views and features, with other labels on the same images."""
        dataset = replace(self.images.dataset, samples=samples)
        return replace(self, images=replace(self.images, dataset=dataset))

    def views(self, workers: Workers) -> list[View]:
        """Read the images one at a time, and draw every view."""
        cell, bands = self.tiling.cell, len(self.images.intensity.low)
        with_depth = any(survey.has_depth for survey in self.images.surveys)
        pasted = [collage.blank(pastes, cell, bands, with_depth) for pastes in self.extra]
        jobs: dict[int, tuple[list[Tile], list[tuple[View, Paste]]]] = {}
        for image, tile in self.tiles:
            jobs.setdefault(image, ([], []))[0].append(tile)
        for view, pastes in zip(pasted, self.extra, strict=True):
            for paste in pastes:
                jobs.setdefault(paste.image, ([], []))[1].append((view, paste))

        def read(image: int) -> list[View]:
            picture, (tiles, pastes) = self.images.picture(image), jobs[image]
            for view, paste in pastes:
                collage.paint(view, paste, picture)
            return [tile.view(picture, cell) for tile in tiles]

        by_image = workers.map(read, jobs, "Reading the images")
        return [view for views in by_image for view in views] + pasted

    def by_image(self, found: OutOfFold) -> dict[int, list[TileResult]]:
        """The results in the tiles of each image that has any."""
        results: dict[int, list[TileResult]] = {}
        for view, (image, tile) in enumerate(self.tiles):
            if view in found:
                results.setdefault(image, []).append(
                    TileResult(tile, self.grids[view], found[view])
                )
        return results

    def matches(self, found: OutOfFold, suppression: Suppression) -> dict[int, Matches]:
        """The verdicts in those images. An object that no tile answers for is no miss."""
        verdicts = {}
        for image, results in self.by_image(found).items():
            objects, _, ignore, _ = self.images.labels[image]
            centres, unseen = boxes.centres(objects.xyxy), np.ones(len(objects), bool)
            for tile, *_ in results:
                wanted, _ = self.tiling.suits(tile.to_cells(objects.xyxy), tile.level)
                unseen &= ~(tile.owns(centres) & wanted)
            truth = replace(
                self.images.dataset[image], objects=objects, crowd=unseen, ignore=ignore
            )
            verdicts[image] = match(
                suppression.merge(results, objects.size, objects.classes), truth
            )
        return verdicts
