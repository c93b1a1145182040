"""The detector as users see it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from houghforest.data import Dataset, Detections
from houghforest.data.arrays import Floats
from houghforest.errors import InputError, check_choice, check_type, probability
from houghforest.estimator import Estimator
from houghforest.io.images import DepthLike, ImageLike, as_raster
from houghforest.io.problems import warn_of_problems
from houghforest.pipeline.explanation import Explanation, explain
from houghforest.pipeline.fit import fit
from houghforest.pipeline.hough_space import HoughSpace, hough_space
from houghforest.pipeline.methods import method_for
from houghforest.pipeline.model import Model
from houghforest.pipeline.predict import predict
from houghforest.pipeline.scale_choice import check_scale, choose_scale
from houghforest.pipeline.search import Search
from houghforest.pipeline.teaching import Unlabelled, with_model_labels
from houghforest.runtime import Progress, silent
from houghforest.settings import (
    BackboneSize,
    DetectorMethod,
    Device,
    EffortName,
    FeatureName,
    Settings,
    StatedScale,
)
from houghforest.storage.file import FORMAT
from houghforest.training.summary import Summary


class Detector(Estimator[Model]):
    """Learns to find objects from images with boxes or dots.

    Args:
        method: The default, or one of the published methods.
        features: What the forests look at.
        effort: Trades time for accuracy, in training and in prediction.
        backbone: The size of DINOv2. By default `effort` and how alike the classes are decide.
        mirror: Learn from mirror images too. `None` does so unless it would merge two classes.
        channels: The bands to use and their order, counted from 1.
        use_depth: Learn from the depth maps, where the images have them.
        object_size: The least and greatest size to search for, as roots of areas in pixels. By
            default the training boxes decide.
        window: Group leaves as published, in one window with this many cells along its side.
        leaf_depth: For the grouped forest, the depth at which the first trees are cut.
        oblique: False makes each test of the grouped forest read one tree alone.
        weights: A folder with the networks' weights, to use in place of the download.
        seed: The same data and seed give the same model, on any number of threads.
        jobs: How many threads to use; `None` is one for each core.
        device: Where the backbone runs. `"cuda"` needs onnxruntime's GPU build.

    Example:
        >>> model = Detector().fit(read_dataset("train.json"))  # doctest: +SKIP
        >>> model.predict("smear.jpg").counts  # doctest: +SKIP
        {'RBC': 17, 'WBC': 1, 'Platelets': 2}
    """

    def __init__(
        self,
        method: DetectorMethod = "full",
        features: FeatureName = "dinov2",
        *,
        effort: EffortName = "balanced",
        backbone: BackboneSize | None = None,
        mirror: bool | None = None,
        channels: Sequence[int] | None = None,
        use_depth: bool = True,
        object_size: tuple[float, float] | None = None,
        window: int | None = None,
        leaf_depth: int | None = None,
        oblique: bool = True,
        weights: str | os.PathLike[str] | None = None,
        seed: int = 0,
        jobs: int | None = None,
        device: Device = "cpu",
    ) -> None:
        check_choice("method", method, get_args(DetectorMethod))
        looking = backbone, mirror, channels, use_depth, object_size
        grouping = window, leaf_depth, oblique
        settings = Settings(method, features, effort, *looking, *grouping, seed=seed)
        method_for(settings)
        super().__init__(settings, weights, jobs, device)

    def fit(
        self,
        images: Dataset | Sequence[ImageLike],
        boxes: Sequence[ArrayLike] | None = None,
        labels: Sequence[Sequence[str | int]] | None = None,
        *,
        points: Sequence[ArrayLike] | None = None,
        depths: Sequence[DepthLike | None] | None = None,
        unlabelled: Unlabelled | None = None,
        teacher: "Detector | None" = None,
        progress: Progress = silent,
    ) -> Self:
        """Train on a dataset's training split, or on lists with one entry for each image.

        Args:
            images: A `Dataset`; or paths, RGB arrays or Pillow images.
            boxes: `(n, 4)` corners `x0, y0, x1, y1`. An image without boxes is a negative example.
            labels: The class name or number of each box, and then of each point; one class if
                left out.
            points: `(n, 2)` dots `x, y`, one on each object that has no box.
            depths: Depth maps, aligned with the images.
            unlabelled: A folder, or a list of folders and images. The default model is trained
                first, and labels up to 150 of them to learn from too.
            teacher: A trained model to label them, in place of that one.
            progress: Told of each step as it advances.
        """
        from houghforest.io.arrays import dataset_from_arrays

        if not isinstance(images, Dataset):
            if boxes is None and points is None:
                raise InputError(
                    "fit takes a Dataset from read_dataset, or images and their boxes or points"
                )
            images = dataset_from_arrays(images, boxes, labels, depths, points)
        warn_of_problems(images)
        check_type("teacher", teacher, Detector | None, "a trained Detector")
        if teacher and unlabelled is None:
            raise InputError("a teacher needs unlabelled images to label")
        with self._running(progress, training=True) as runtime:
            if unlabelled is None:
                images = images.for_training()
            else:
                known = teacher._to_save() if teacher else None
                images = with_model_labels(images, unlabelled, known, self.settings, runtime)
            self._adopt(fit(images, self.settings, runtime))
        return self

    def predict(
        self,
        image: ImageLike,
        *,
        confidence: float | None = None,
        masks: bool = False,
        scale: StatedScale = None,
        depth: DepthLike | None = None,
        near: tuple[float, float] | None = None,
        progress: Progress = silent,
    ) -> Detections:
        """The objects in one image, strongest first.

        Args:
            image: A path, an RGB array or a Pillow image.
            confidence: The least to report. By default each class has its learned threshold.
            masks: Outline each object too.
            scale: The objects' size in pixels as a multiple of training's: 1 for a mosaic, and
                `"image"` for a photograph at another resolution. By default, as in `scale_of`.
            depth: A depth map, for a model that was trained with them.
            near: `x, y`: of a large image, search only the tiles that show this point.
            progress: Told of the tiles of a large image.
        """
        self.check(confidence, scale)
        match near:
            case None | [Real(), Real()]:
                pass
            case _:
                raise InputError(f"near is {near!r:.40}, but it must be a tuple of x and y")
        least = self._thresholds() if confidence is None else np.full(len(self.classes), confidence)
        with self._running(progress) as runtime:
            return predict(self.model, as_raster(image, depth), least, masks, scale, runtime, near)

    def predict_many(
        self,
        images: Iterable[ImageLike],
        *,
        confidence: float | None = None,
        masks: bool = False,
        scale: StatedScale = None,
    ) -> Iterator[Detections]:
        """`predict` for each image in order, with one image on each thread."""
        self.check(confidence, scale)
        one = partial(self.on_threads(1).predict, confidence=confidence, masks=masks, scale=scale)
        return self._each(one, images)

    def scale_of(self, images: Iterable[ImageLike]) -> float | None:
        """How large objects are in images of one size, as a multiple of their size in training.

        Parts of the images are searched if their size is unlike training's. `None` where hfrf
        sees them whole.
        """
        with self._running() as runtime:
            return choose_scale(Search(self.model, as_raster(x), runtime) for x in images)

    def check(self, confidence: float | None, scale: StatedScale) -> None:
        """Raise `InputError` unless `predict` can take these settings."""
        check_scale(self.model.tiling, scale)
        self._thresholds()
        if confidence is not None:
            probability("confidence", confidence)

    def prepare(self, masks: bool = False) -> None:
        """Load the networks now; with `masks`, also one that only those need."""
        super().prepare()
        if masks and (regions := self.model.regions) and regions.outliner:
            regions.network.load(self.weights, 1, self.device)

    def explain(
        self, image: ImageLike, detection: Detections, *, depth: DepthLike | None = None
    ) -> Explanation:
        """The parts of `image` that voted for one detection, and where their votes came from."""
        if not isinstance(detection, Detections) or len(detection) != 1:
            raise InputError("explain takes one detection, such as found[0]")
        with self._running() as runtime:
            search = Search(self.model, as_raster(image, depth), runtime)
            return explain(search, detection.xyxy[0], detection.scale)

    def hough_space(
        self, image: ImageLike, *, scale: StatedScale = None, depth: DepthLike | None = None
    ) -> HoughSpace:
        """Where the votes in `image` place the centres of objects, as a map for each class."""
        self.check(None, scale)
        with self._running() as runtime:
            return hough_space(Search(self.model, as_raster(image, depth), runtime), scale)

    @property
    def thresholds(self) -> dict[str, float]:
        """The confidence from which each class is reported. Set one, or assign several at once."""
        _ = self.model
        return self._chosen

    @thresholds.setter
    def thresholds(self, changes: Mapping[str, float]) -> None:
        check_type("thresholds", changes, Mapping, "a dict from class names to numbers")
        self._thresholds(changes)
        self._chosen = {**self.thresholds, **changes}

    @property
    def category_ids(self) -> tuple[int, ...] | None:
        """The label file's own number for each class, where it had numbers."""
        return self.model.category_ids

    @property
    def summary(self) -> Summary:
        """Out-of-fold estimates of accuracy, remarks, and labels that look wrong."""
        return self.model.summary

    def describe(self) -> dict[str, Any]:
        """The model's facts as plain values, as `inspect MODEL --json` prints them."""
        model, summary = self.model, self.summary
        return {
            "format": FORMAT,
            "method": model.method,
            **{name: getattr(model.settings, name) for name in ("features", "effort", "seed")},
            "images": len(self.training_images),
            "objects": sum(estimate.objects for estimate in summary.estimates.values()),
            "classes": {name: estimate.objects for name, estimate in summary.estimates.items()},
            "thresholds": dict(zip(self.classes, self._thresholds().tolist(), strict=True)),
            "estimates": {name: each._asdict() for name, each in summary.estimates.items()},
            "expectations": {name: each._asdict() for name, each in summary.expectations.items()},
            **model.facts(),
            "notes": list(summary.notes),
            "suspects": [suspect._asdict() for suspect in summary.suspects],
        }

    def __repr__(self) -> str:
        state = "untrained" if self._model is None else ", ".join(self.classes)
        return f"<Detector {self.settings.method} on {self.settings.features}: {state}>"

    def _adopt(self, model: Model) -> None:
        self._model = model
        self._chosen = dict(zip(model.classes, model.thresholds, strict=True))

    def _to_save(self) -> Model:
        return replace(self.model, thresholds=tuple(self._thresholds().tolist()))

    def _thresholds(self, changes: Mapping[str, float] | None = None) -> Floats:
        """Checked, in the order of `classes`."""
        chosen = dict(zip(self.classes, self.model.thresholds, strict=True))
        for name, value in (self.thresholds if changes is None else changes).items():
            check_choice("the class of a threshold", name, self.classes)
            chosen[name] = probability(f"the threshold of {name}", value)
        return np.array(list(chosen.values()))
