"""The detector as users see it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from houghforest.data import Dataset, Detections, Raster, boxes
from houghforest.errors import InputError
from houghforest.features.learned import Engine
from houghforest.io.images import DepthLike, ImageLike, as_raster
from houghforest.models import modelfile, region_detector
from houghforest.models.choices import Effort, Features, Method
from houghforest.models.explanation import Explanation, explain
from houghforest.models.masks import find_with_masks
from houghforest.models.region_detector import InstanceModel
from houghforest.models.trained import Settings, Sighting, Trained
from houghforest.runtime import Progress, Workers, one_thread_each, silent, thread_count
from houghforest.training.summary import Summary


class Detector:
    """Learns to find objects from images with boxes.

    Args:
        method: The default, or one of the published methods.
        features: What the forests look at.
        effort: Trades time for accuracy, in training and in prediction.
        mirror: Learn from mirror images too. `None` does so unless it would merge two classes.
        channels: The bands to use and their order, counted from 1.
        weights: A folder with the DINOv2 weights, to use in place of the download.
        seed: The same data and seed give the same model, on any number of threads.
        jobs: How many threads to use; `None` is one for each core.

    Example:
        >>> model = Detector().fit(read_dataset("train.json"))  # doctest: +SKIP
        >>> model.predict("smear.jpg").counts  # doctest: +SKIP
        {'RBC': 17, 'WBC': 1, 'Platelets': 2}
    """

    def __init__(
        self,
        method: Method = "full",
        features: Features = "dinov2",
        *,
        effort: Effort = "balanced",
        mirror: bool | None = None,
        channels: Sequence[int] | None = None,
        weights: str | os.PathLike[str] | None = None,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        choices = {"method": (method, Method), "features": (features, Features)}
        for name, (value, kind) in (choices | {"effort": (effort, Effort)}).items():
            if value not in get_args(kind):
                raise InputError(f"{name} is {value!r}, but it must be one of {get_args(kind)}")
        if features == "classic" and method == "full":
            raise InputError("the full method needs the dinov2 features")
        if seed < 0:
            raise InputError(f"seed is {seed}, but it must be 0 or more")
        thread_count(jobs)
        self.settings = Settings(method, features, effort, seed)
        self.mirror, self.channels, self.jobs = mirror, channels, jobs
        self.weights = None if weights is None else Path(weights)
        self._trained: Trained | InstanceModel | None = None

    @classmethod
    def of(cls, trained: Trained | InstanceModel, **running: Any) -> Self:
        """The detector that was saved as `trained`. `running` may hold `jobs` and `weights`."""
        settings: dict[str, Any] = trained.settings._asdict()
        detector = cls(**settings, channels=trained.intensity.channels, **running)
        detector._trained = trained
        return detector

    def fit(
        self,
        images: Dataset | Sequence[ImageLike],
        boxes: Sequence[ArrayLike] | None = None,
        labels: Sequence[Sequence[str | int]] | None = None,
        *,
        depths: Sequence[DepthLike | None] | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Train on a dataset's training split, or on lists with one entry for each image.

        Args:
            images: A `Dataset`; or paths, RGB arrays or Pillow images.
            boxes: `(n, 4)` corners `x0, y0, x1, y1`. An image without boxes is a negative example.
            labels: The class name or number of each box; one class if left out.
            depths: Depth maps, aligned with the images.
            progress: Told of each step as it advances.
        """
        from houghforest.io.arrays import dataset_from_arrays
        from houghforest.models.fitting import fit

        if not isinstance(images, Dataset):
            if boxes is None:
                raise InputError("fit takes a Dataset from read_dataset, or images and their boxes")
            images = dataset_from_arrays(images, boxes, labels, depths)
        dataset, settings, channels = images.for_training(), self.settings, self.channels
        engine, workers = Engine(self.weights, remember=True), Workers(self.jobs, progress)
        with one_thread_each():
            if settings.method == "hfrf":
                model = region_detector.train(dataset, settings, channels, self.weights, workers)
                self._trained = model
            else:
                self._trained = fit(dataset, settings, self.mirror, channels, engine, workers)
        return self

    def predict(
        self,
        image: ImageLike,
        *,
        confidence: float | None = None,
        masks: bool = False,
        depth: DepthLike | None = None,
    ) -> Detections:
        """The objects in one image, strongest first.

        Args:
            image: A path, an RGB array or a Pillow image.
            confidence: The least to report. By default each class has its learned threshold.
            masks: Outline each object too.
            depth: A depth map, for a model that was trained with them.
        """
        return self._predict(as_raster(image, depth), confidence, masks, self.jobs)

    def predict_many(
        self, images: Iterable[ImageLike], *, confidence: float | None = None, masks: bool = False
    ) -> Iterator[Detections]:
        """`predict` for each image in order, with one image on each thread."""
        return Workers(self.jobs).stream(
            lambda image: self._predict(as_raster(image), confidence, masks, jobs=1), images
        )

    def explain(
        self, image: ImageLike, detection: Detections, *, depth: DepthLike | None = None
    ) -> Explanation:
        """The parts of `image` that voted for one detection, and where their votes came from."""
        if len(detection) != 1:
            raise InputError(f"explain takes one detection, such as found[0], not {len(detection)}")
        raster, centre = as_raster(image, depth), boxes.centres(detection.xyxy)
        frames = [frame for frame in self.trained.frames(raster) if frame.owns(centre)[0]]
        with one_thread_each():
            sightings = [self.trained.look(raster, f, Engine(self.weights)) for f in frames]
            return explain(self.trained, sightings, detection.xyxy[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one safetensors file, whole or not at all."""
        modelfile.write(path, self.model)

    @property
    def model(self) -> Trained | InstanceModel:
        """All that was learned."""
        if self._trained is None:
            raise InputError("this detector is not trained yet: call fit, or load a saved one")
        return self._trained

    @property
    def trained(self) -> Trained:
        """`model`, for what only the voting methods can do."""
        if not isinstance(self.model, Trained):
            raise InputError("an hfrf model keeps no votes to show; train with the default method")
        return self.model

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    @property
    def category_ids(self) -> tuple[int, ...] | None:
        """The label file's own number for each class, where it had numbers."""
        return self.model.category_ids

    @property
    def thresholds(self) -> dict[str, float]:
        """The confidence from which `predict` reports each class by default."""
        return dict(zip(self.classes, self.model.thresholds.tolist(), strict=True))

    @property
    def summary(self) -> Summary:
        """Out-of-fold estimates of accuracy, remarks, and labels that look wrong."""
        return self.model.summary

    @property
    def training_images(self) -> tuple[str, ...]:
        return self.model.training_images

    def describe(self) -> dict[str, Any]:
        """The model's facts as plain values, as `inspect MODEL --json` prints them."""
        summary = self.summary
        return {
            "format": modelfile.FORMAT,
            **self.model.settings._asdict(),
            "images": len(self.training_images),
            "objects": sum(estimate.objects for estimate in summary.estimates.values()),
            "classes": {name: estimate.objects for name, estimate in summary.estimates.items()},
            "thresholds": self.thresholds,
            "estimates": {name: each._asdict() for name, each in summary.estimates.items()},
            **self.model.facts(),
            "notes": list(summary.notes),
            "suspects": [suspect._asdict() for suspect in summary.suspects],
        }

    def __repr__(self) -> str:
        state = "untrained" if self._trained is None else ", ".join(self.classes)
        return f"<Detector {self.settings.method} on {self.settings.features}: {state}>"

    def _predict(
        self, raster: Raster, confidence: float | None, masks: bool, jobs: int | None
    ) -> Detections:
        if confidence is not None and not 0 <= confidence <= 1:
            raise InputError(f"confidence is {confidence}, but it must be from 0 to 1")
        model = self.model
        least = model.thresholds if confidence is None else np.full(len(self.classes), confidence)
        with one_thread_each():
            if isinstance(model, InstanceModel):
                found = model.find(raster, self.weights)
                found = found if masks else replace(found, outlines=None)
            elif masks:
                sightings = self._sightings(raster, jobs)
                return find_with_masks(model, raster, sightings, least, Workers(jobs))
            else:
                found = model.detections(self._sightings(raster, jobs), raster.size)
        return found[found.confidence >= least[found.class_id]]

    def _sightings(self, raster: Raster, jobs: int | None) -> Iterator[Sighting]:
        frames = self.trained.frames(raster)
        # Threads share out the frames where there are enough, and otherwise the backbone's work.
        tiled = len(frames) > len(self.trained.scale.levels)
        engine = Engine(self.weights, 1 if tiled else thread_count(jobs))
        workers = Workers(jobs if tiled else 1)
        return workers.stream(lambda frame: self.trained.look(raster, frame, engine), frames)
