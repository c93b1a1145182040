"""A class for every pixel, learned from label images: the random forest random field."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from houghforest.data import Dataset
from houghforest.data.arrays import Ints
from houghforest.errors import check_type
from houghforest.estimator import Estimator
from houghforest.io.images import ImageLike, as_raster
from houghforest.io.problems import warn_of_problems
from houghforest.pipeline.semantic import SemanticModel, require_label_images
from houghforest.runtime import Progress, silent
from houghforest.settings import FeatureName, Settings


class Segmenter(Estimator[SemanticModel]):
    """Learns from label images to give every pixel a class.

    Args:
        features: `"dinov2"`, or `"classic"`, which needs no download.
        variant: The relations between regions that the field uses: none (1), touching and far (2),
            or part-of as well (3).
        channels: The bands to use and their order, counted from 1.
        weights: A folder with the DINOv2 weights, in place of the download.
        seed: The same data and seed give the same model.
        jobs: Threads to use; by default, every core.
    """

    def __init__(
        self,
        features: FeatureName = "dinov2",
        *,
        variant: int = 3,
        channels: Sequence[int] | None = None,
        weights: str | os.PathLike[str] | None = None,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        settings = Settings("rfrf", features, channels=channels, variant=variant, seed=seed)
        super().__init__(settings, weights, jobs)

    def fit(self, dataset: Dataset, *, progress: Progress = silent) -> Self:
        """Learn from a dataset's training split. Void pixels are ignored."""
        check_type("dataset", dataset, Dataset, "a Dataset from read_dataset")
        require_label_images(training := dataset.for_training())
        warn_of_problems(dataset)
        with self._running(progress, training=True) as runtime:
            self._adopt(SemanticModel.fit(training, self.settings, runtime))
        return self

    def predict(self, image: ImageLike) -> Ints:
        """Each pixel's position in `classes`, `(height, width)`; -1 where the image has no data."""
        with self._running() as runtime:
            return self.model.predict(as_raster(image), runtime.alone)

    def predict_many(self, images: Iterable[ImageLike]) -> Iterator[Ints]:
        """`predict` for each image in order, spread over the threads."""
        return self._each(self.predict, images)

    def describe(self) -> dict[str, Any]:
        """The model's settings and its estimate of itself, as plain values."""
        return {
            "method": "rfrf",
            "features": self.settings.features,
            "classes": list(self.classes),
            **self.model.forest.describe(),
            "held_back_accuracy": self.model.estimate,
        }
