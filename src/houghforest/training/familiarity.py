"""Noticing an image that is unlike those of training, where a count means little.

A tile is measured in four ways: how far its mean token lies from those of the training tiles, and
its brightness, contrast and sharpness. An image takes the median of its tiles.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from houghforest.data.arrays import Floats, expect
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid
from houghforest.training.training_set import TrainingSet

MOST_IMAGES, MOST_TILES = 64, 128
RIDGE = 0.3

BELOW, ABOVE = np.array([9, 0.6, 0.7, 0.25]), np.array([0.06, 0.5, 9, 9])
"""How far each measure may lie outside the range of very many training images..."""

FEW_IMAGES = np.array([0.7, 0.6, 0.6, 0.4])
"""...and how much further with one. That part shrinks with their number."""


@stored("centre basis least most", "familiarity")
@dataclass(frozen=True, eq=False)
class Familiarity:
    """The mean tokens of training as a `centre` and a `basis`, and the range of each measure."""

    centre: Floats
    basis: Floats
    least: Floats
    most: Floats

    def __post_init__(self) -> None:
        expect(self.centre, np.float32, None)
        expect(self.basis, np.float32, None, len(self.centre))
        for limits in self.least, self.most:
            expect(limits, np.float64, len(BELOW))

    @classmethod
    def learn(cls, training: TrainingSet) -> "Familiarity":
        """Each training image is measured against the others."""
        by_image: dict[int, list[Grid]] = {}
        for (image, tile), grid in zip(training.tiles, training.grids, strict=False):
            if not tile.level and grid.valid.any():
                by_image.setdefault(image, []).append(grid)
        images = list(by_image.values())[:: -(-len(by_image) // MOST_IMAGES)]
        some = [own[:: -(-len(own) * len(images) // MOST_TILES)] for own in images]

        def from_gists(others: Sequence[Sequence[Grid]]) -> Familiarity:
            gists = np.array([grid.gist for own in others for grid in own])
            turn = np.linalg.eigh((centred := gists - gists.mean(0)) @ centred.T)
            scatter = turn.eigenvalues.clip(0) + RIDGE * turn.eigenvalues.mean() + 1e-6
            basis = turn.eigenvectors.T @ centred / np.sqrt(scatter)[:, None]
            return cls(gists.mean(0), basis.astype(np.float32), BELOW, ABOVE)

        measures = [
            np.median(list(map(from_gists(some[:i] + some[i + 1 :] or some).measure, own)), axis=0)
            for i, own in enumerate(some)
        ]
        whole, doubt = from_gists(some), FEW_IMAGES / len(images)
        least, most = np.min(measures, 0) - BELOW - doubt, np.max(measures, 0) + ABOVE + doubt
        return cls(whole.centre, whole.basis, least, most)

    def measure(self, grid: Grid) -> Floats:
        """The four measures of a tile. Those of the pixels are logarithms."""
        offset = grid.gist - self.centre if len(grid.gist) == len(self.centre) else self.centre
        distance = np.linalg.norm(offset - self.basis @ offset @ self.basis)
        grey = grid.pixels[..., :3] if grid.pixels.shape[2] > 2 else grid.pixels[..., [0, 1, 1]]
        fine = _shrunk(cv2.cvtColor(np.ascontiguousarray(grey), cv2.COLOR_RGB2GRAY), 2)
        mean, deviation = _moments(fine, grid)
        edges = (_moments(cv2.Laplacian(x, cv2.CV_16S), grid)[1] for x in (fine, _shrunk(fine, 4)))
        ratios = (mean + 4) / (259 - mean), deviation + 1, (next(edges) + 0.5) / (next(edges) + 0.5)
        return np.r_[distance, np.log(ratios)]

    def is_unfamiliar(self, measures: Sequence[Floats]) -> bool:
        """From those of an image's tiles."""
        usual = np.median(measures, axis=0) if measures else self.least
        return bool(((usual < self.least) | (usual > self.most)).any())


def _shrunk(plane: Floats, times: int) -> Floats:
    height, width = (max(side // times, 1) for side in plane.shape)
    return cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)


def _moments(plane: Floats, grid: Grid) -> tuple[float, float]:
    """The mean and the deviation, away from any cell without data."""
    valid = cv2.erode(grid.valid.astype(np.uint8), np.ones((3, 3), np.uint8))
    mask = cv2.resize(valid, plane.shape[::-1], interpolation=cv2.INTER_NEAREST)
    mean, deviation = cv2.meanStdDev(plane, mask=mask if mask.any() else None)
    return mean.item(), deviation.item()
