"""A class for every pixel, learned from label images: the random forest random field."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

from houghforest.data import Dataset
from houghforest.data.arrays import Ints
from houghforest.errors import check_type
from houghforest.estimator import Estimator
from houghforest.io.images import ImageLike, as_raster
from houghforest.io.problems import warn_of_problems
from houghforest.pipeline.scale_choice import check_scale
from houghforest.pipeline.semantic import SemanticModel, require_label_images
from houghforest.runtime import Progress, silent
from houghforest.settings import FeatureName, Settings, StatedScale


class Segmenter(Estimator[SemanticModel]):
    """Learns from label images to give every pixel a class.

    Args:
        features: `"dinov2"`, or `"classic"`, which needs no download.
        variant: The relations between regions that the field uses: none (1), touching and far (2),
            or part-of as well (3).
        mirror: Learn from mirror images too. `None` does so unless classes are named by side.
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
        mirror: bool | None = None,
        channels: Sequence[int] | None = None,
        weights: str | os.PathLike[str] | None = None,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        settings = Settings(
            "rfrf", features, mirror=mirror, channels=channels, variant=variant, seed=seed
        )
        super().__init__(settings, weights, jobs)

    def fit(self, dataset: Dataset, *, progress: Progress = silent) -> Self:
        """Learn from a dataset's training split. Void pixels are ignored, so strokes will do."""
        check_type("dataset", dataset, Dataset, "a Dataset from read_dataset")
        require_label_images(training := dataset.for_training())
        warn_of_problems(dataset)
        with self._running(progress, training=True) as runtime:
            self._adopt(SemanticModel.fit(training, self.settings, runtime))
        return self

    def predict(
        self, image: ImageLike, *, scale: StatedScale = None, progress: Progress = silent
    ) -> Ints:
        """Each pixel's position in `classes`, `(height, width)`; -1 where the image has no data.

        Args:
            image: A path, an RGB array or a Pillow image.
            scale: The size of things in pixels as a multiple of training's: 1 for a mosaic, and
                `"image"` for a photograph at another resolution. By default the image decides.
            progress: Told of the tiles of a large image.
        """
        self.check(scale)
        with self._running(progress) as runtime:
            return self.model.predict(as_raster(image), scale, runtime)

    def predict_many(
        self, images: Iterable[ImageLike], *, scale: StatedScale = None
    ) -> Iterator[Ints]:
        """`predict` for each image in order, with one image on each thread."""
        self.check(scale)
        return self._each(partial(self.on_threads(1).predict, scale=scale), images)

    def check(self, scale: StatedScale) -> None:
        """Raise `InputError` unless `predict` can take this scale."""
        check_scale(self.model.tiling, scale)

    def describe(self) -> dict[str, Any]:
        """The model's settings and its estimate of itself, as plain values."""
        return {
            "method": "rfrf",
            "features": self.settings.features,
            "classes": list(self.classes),
            "mirrored": self.model.record.mirrored,
            **self.model.tiling.facts(),
            **self.model.forest.describe(),
            "held_back_accuracy": self.model.estimate,
        }
