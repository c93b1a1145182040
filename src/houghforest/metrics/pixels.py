"""How well a class for every pixel agrees with a label image."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from houghforest.data import VOID
from houghforest.data.arrays import Floats, Ints


def confusion(truth: Ints, found: Ints, count: int) -> Ints:
    """Pixels by true class and found class, `(count, count + 1)`.

    Void labels are left out. The last column holds the pixels that were found void.
    """
    labelled = truth != VOID
    cells = truth[labelled].astype(np.int64) * (count + 1) + found[labelled] % (count + 1)
    return np.bincount(cells, minlength=count * (count + 1)).reshape(count, count + 1)


@dataclass(frozen=True, eq=False)
class PixelScores:
    """Measures from 0 to 1 over many images. Means leave out classes with no labelled pixel."""

    classes: tuple[str, ...]
    confusion: Ints

    @classmethod
    def of(cls, classes: tuple[str, ...], images: Iterable[tuple[Ints, Ints]]) -> "PixelScores":
        """From each image's true classes and found classes."""
        total = np.zeros((len(classes), len(classes) + 1), np.int64)
        for truth, found in images:
            total += confusion(truth, found, len(classes))
        return cls(classes, total)

    @property
    def pixel_accuracy(self) -> float:
        return float(self.confusion.trace() / max(self.confusion.sum(), 1))

    @property
    def accuracies(self) -> dict[str, float]:
        """The share of each class's pixels that were found."""
        return self._right_over(self.confusion.sum(1))

    @property
    def ious(self) -> dict[str, float]:
        """Each class's intersection over union."""
        table = self.confusion
        return self._right_over(table.sum(1) + table.sum(0)[:-1] - table.diagonal())

    @property
    def class_accuracy(self) -> float:
        return float(np.mean(list(self.accuracies.values()) or 0))

    @property
    def mean_iou(self) -> float:
        return float(np.mean(list(self.ious.values()) or 0))

    def _right_over(self, totals: Floats) -> dict[str, float]:
        present = np.flatnonzero(self.confusion.sum(1))
        return {self.classes[i]: float(self.confusion[i, i] / totals[i]) for i in present}
