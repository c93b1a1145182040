"""Scores a segmenter on label images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from houghforest.data import Dataset, Problem, Raster, Sample
from houghforest.data.arrays import Ints
from houghforest.data.dataset import renumbering
from houghforest.data.notebook import html_table
from houghforest.errors import InputError
from houghforest.evaluation.scoring import require_shared_class, score_each
from houghforest.metrics.pixels import PixelScores, confusion
from houghforest.pipeline.semantic import require_label_images, true_classes
from houghforest.runtime import Progress
from houghforest.segmenter import Segmenter
from houghforest.settings import StatedScale


@dataclass(frozen=True, eq=False)
class PixelEvaluation(PixelScores):
    """How a segmenter did on `images` images. Those in `problems` were left out."""

    images: int
    problems: Sequence[Problem]

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as `evaluate --json` prints it."""
        return {
            "images": self.images,
            "pixel_accuracy": self.pixel_accuracy,
            "class_accuracy": self.class_accuracy,
            "mean_iou": self.mean_iou,
            "per_class": {
                name: {"accuracy": self.accuracies[name], "iou": iou}
                for name, iou in self.ious.items()
            },
            "problems": [problem._asdict() for problem in self.problems],
        }

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and rows of a summary in percent."""
        rows = [(name, self.accuracies[name], iou) for name, iou in self.ious.items()]
        rows.append(("mean of classes", self.class_accuracy, self.mean_iou))
        cells = [
            [name, f"{100 * accuracy:.1f}", f"{100 * iou:.1f}"] for name, accuracy, iou in rows
        ]
        cells.append(["all pixels", f"{100 * self.pixel_accuracy:.1f}", "-"])
        return ["class", "accuracy", "IoU"], cells

    def __repr__(self) -> str:
        figures = f"{self.pixel_accuracy:.3f} by pixel, {self.class_accuracy:.3f} by class"
        return f"<PixelEvaluation: {figures}, {self.images} images>"

    def _repr_html_(self) -> str:
        return html_table(f"{self.images} images; scores in percent", *self.table())


def evaluate_pixels(
    model: Segmenter, dataset: Dataset, scale: StatedScale, progress: Progress
) -> PixelEvaluation:
    """Score every sample. Classes are matched by name."""
    require_label_images(dataset)
    names = dataset.classes
    require_shared_class(dataset, names, model.classes)
    model.check(scale)
    model.prepare()
    numbers = renumbering(model.classes, names)

    def score(sample: Sample, raster: Raster) -> Ints:
        found = numbers[model.predict(raster, scale=scale)]
        return confusion(true_classes(sample), found, len(names))

    tables, problems = score_each(score, model, dataset, progress)
    if not np.any(tables):
        raise InputError(f"{dataset.source}: no image with labelled pixels could be read")
    return PixelEvaluation(names, np.sum(tables, axis=0), len(tables), problems)
