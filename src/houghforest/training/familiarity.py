"""Noticing an image that is unlike those of training, where a count means little.

A tile is measured by how far its mean token lies from those of the training tiles, and by its
exposure and sharpness. An image takes the median of its tiles.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from houghforest.data.arrays import Array, Floats, expect
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid
from houghforest.training.training_set import TrainingSet

MOST_IMAGES, MOST_TILES = 64, 128
RIDGE = 0.3

MARGINS = {
    "distance": (9, 0.06, 0.9),
    "brightness": (1.2, 1.2, 4),
    "contrast": (0.8, 9, 1.5),
    "sharpness": (0.3, 9, 0.7),
    "shadows": (9, 1, 2),
    "highlights": (0.6, 9, 0.8),
    "clipped share": (9, 1, 1.8),
}
"""How far each measure may lie below and above the range of very many training images, and how much
further with one. That part shrinks with their number."""

BELOW, ABOVE, FEW_IMAGES = np.transpose([*MARGINS.values()])

FAR, MOST, BEYOND_MOST = 0.6, 0.9, 0.08
"""A few odd training images do not widen the range of distances past `FAR`. If that share of them
lies further, the range reaches this much beyond it."""

TAIL, CLIPPED = 0.002, 250


@stored("centre basis least most", "familiarity")
@dataclass(frozen=True, eq=False)
class Familiarity:
    """The mean tokens of training as a `centre` and a `basis`, and the range of each measure.

    A model may have a range for only the first measures.
    """

    centre: Floats
    basis: Floats
    least: Floats
    most: Floats

    def __post_init__(self) -> None:
        expect(self.centre, np.float32, None)
        expect(self.basis, np.float32, None, len(self.centre))
        for limits in self.least, self.most:
            expect(limits, np.float64, len(self.least[: len(MARGINS)]))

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

        apart = (
            map(from_gists(some[:i] + some[i + 1 :] or some).measure, own)
            for i, own in enumerate(some)
        )
        measures = np.array([np.median(list(own), axis=0) for own in apart])
        whole, doubt = from_gists(some), FEW_IMAGES / len(images)
        least, most = measures.min(0) - BELOW - doubt, measures.max(0) + ABOVE + doubt
        most[0] = min(most[0], max(FAR + doubt[0], np.quantile(measures[:, 0], MOST) + BEYOND_MOST))
        return cls(whole.centre, whole.basis, least, most)

    def measure(self, grid: Grid) -> Floats:
        """The measures of a tile, as in `MARGINS`. Those of the pixels are logarithms."""
        offset = grid.gist - self.centre if len(grid.gist) == len(self.centre) else self.centre
        distance = np.linalg.norm(offset - self.basis @ offset @ self.basis)
        grey = grid.pixels[..., :3] if grid.pixels.shape[2] > 2 else grid.pixels[..., [0, 1, 1]]
        fine = _shrunk(cv2.cvtColor(np.ascontiguousarray(grey), cv2.COLOR_RGB2GRAY), 2)
        mask, coarse = _with_data(fine, grid), _shrunk(fine, 4)
        mean, deviation = (x.item() for x in cv2.meanStdDev(fine, mask=mask))
        sharpness = _edges(fine, mask) / _edges(coarse, _with_data(coarse, grid))
        darker = cv2.calcHist([fine], [0], mask, [256], [0, 256]).cumsum()
        ends = np.searchsorted(darker / darker[-1], [TAIL, 1 - TAIL])
        tones = *(ends + 8), 1.02 - darker[CLIPPED] / darker[-1]
        ratios = (mean + 4) / (259 - mean), deviation + 1, sharpness, *tones
        return np.r_[distance, np.log(ratios)][: len(self.least)]

    def is_unfamiliar(self, measures: Sequence[Floats]) -> bool:
        """From those of an image's tiles."""
        usual = np.median(measures, axis=0) if measures else self.least
        return bool(((usual < self.least) | (usual > self.most)).any())


def _shrunk(plane: Floats, times: int) -> Floats:
    height, width = (max(side // times, 1) for side in plane.shape)
    return cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)


def _with_data(plane: Array, grid: Grid) -> Array | None:
    """A mask that keeps away from any cell without data; `None` for the whole plane."""
    if grid.valid.all():
        return None
    valid = cv2.erode(grid.valid.astype(np.uint8), np.ones((3, 3), np.uint8))
    mask = cv2.resize(valid, plane.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return mask if mask.any() else None


def _edges(plane: Array, mask: Array | None) -> float:
    return cv2.meanStdDev(cv2.Laplacian(plane, cv2.CV_16S), mask=mask)[1].item() + 0.5
