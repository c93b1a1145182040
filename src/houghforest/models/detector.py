"""The detector as users see it."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from houghforest.data import Dataset, Detections, boxes
from houghforest.errors import InputError
from houghforest.features.learned import Engine, LearnedFeatures
from houghforest.io.images import DepthLike, ImageLike, as_raster
from houghforest.models import modelfile, region_detector
from houghforest.models.choices import Device, Effort, Features, Method, Size, StatedScale
from houghforest.models.explanation import Explanation, explain
from houghforest.models.hough import HoughSpace, hough_space
from houghforest.models.masks import find_with_masks
from houghforest.models.recipe import Recipe
from houghforest.models.region_detector import InstanceModel
from houghforest.models.scale_check import choose_scale, usable
from houghforest.models.search import Search
from houghforest.models.trained import Settings, Trained
from houghforest.runtime import Progress, Workers, one_thread_each, silent, thread_count
from houghforest.training.summary import Summary


class Detector:
    """Learns to find objects from images with boxes.

    Args:
        method: The default, or one of the published methods.
        features: What the forests look at.
        effort: Trades time for accuracy, in training and in prediction.
        backbone: The size of DINOv2. By default `effort` and the number of classes decide.
        mirror: Learn from mirror images too. `None` does so unless it would merge two classes.
        channels: The bands to use and their order, counted from 1.
        use_depth: Learn from the depth maps, where the images have them.
        object_size: The least and greatest size to search for, as roots of areas in pixels. By
            default the training boxes decide.
        window: For the grouped forest, the cells along the side of a group.
        leaf_depth: For the grouped forest, the depth at which the first trees are cut.
        oblique: False makes each test of the grouped forest read one tree alone.
        weights: A folder with the DINOv2 weights, to use in place of the download.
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
        method: Method = "full",
        features: Features = "dinov2",
        *,
        effort: Effort = "balanced",
        backbone: Size | None = None,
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
        choices: dict[str, Any] = {"method": (method, Method), "features": (features, Features)}
        choices |= {"effort": (effort, Effort), "device": (device, Device)}
        choices |= {} if backbone is None else {"backbone": (backbone, Size)}
        for name, (value, kind) in choices.items():
            if value not in get_args(kind):
                raise InputError(f"{name} is {value!r}, but it must be one of {get_args(kind)}")
        if device != "cpu" and method == "hfrf":
            raise InputError("the hfrf method runs only on the CPU")
        if seed < 0:
            raise InputError(f"seed is {seed}, but it must be 0 or more")
        thread_count(jobs)
        self.settings = Settings(method, features, effort, seed)
        looking = backbone, mirror, channels, use_depth, object_size
        self.recipe = Recipe(self.settings, *looking, window, leaf_depth, oblique)
        self.weights = None if weights is None else Path(weights)
        self.jobs, self.device = jobs, device
        self._trained: Trained | InstanceModel | None = None

    @classmethod
    def of(cls, trained: Trained | InstanceModel, **running: Any) -> Self:
        """The detector that was saved as `trained`. `running`: `jobs`, `weights`, `device`."""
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
        dataset, settings, channels = images.for_training(), self.settings, self.recipe.channels
        engine = Engine(self.weights, remember=True, device=self.device)
        workers = Workers(self.jobs, progress)
        with one_thread_each():
            if settings.method == "hfrf":
                model = region_detector.train(dataset, settings, channels, self.weights, workers)
                self._trained = model
            else:
                self._trained = fit(dataset, self.recipe, engine, workers)
        return self

    def predict(
        self,
        image: ImageLike,
        *,
        confidence: float | None = None,
        masks: bool = False,
        scale: StatedScale = None,
        depth: DepthLike | None = None,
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
            progress: Told of the tiles of a large image.
        """
        self.check(confidence, scale)
        model, raster = self.model, as_raster(image, depth)
        least = model.thresholds if confidence is None else np.full(len(self.classes), confidence)
        with one_thread_each():
            if isinstance(model, InstanceModel):
                found = model.find(raster, self.weights)
                found = found if masks else replace(found, outlines=None)
                return found[found.confidence >= least[found.class_id]]
            raster = model.intensity.conform(raster)
            search = self._search(progress)
            chosen, seen = choose_scale(search, [raster], scale)
            sightings = seen or search.sightings(raster, search.frames(raster, chosen))
            if masks:
                found = find_with_masks(model, raster, sightings, least, Workers(self.jobs))
            else:
                found = model.detections(sightings, raster.size)
        return replace(found[found.confidence >= least[found.class_id]], scale=chosen)

    def predict_many(
        self,
        images: Iterable[ImageLike],
        *,
        confidence: float | None = None,
        masks: bool = False,
        scale: StatedScale = None,
    ) -> Iterator[Detections]:
        """`predict` for each image in order, with one image on each thread."""
        one = partial(self.on_threads(1).predict, confidence=confidence, masks=masks, scale=scale)
        return Workers(self.jobs).stream(one, images)

    def scale_of(self, images: Iterable[ImageLike]) -> float | None:
        """How large objects are in images of one size, as a multiple of their size in training.

        Parts of the images are searched if their size is unlike training's. `None` for hfrf.
        """
        if isinstance(self.model, InstanceModel):
            return None
        with one_thread_each():
            return choose_scale(self._search(), map(as_raster, images)).scale

    def on_threads(self, jobs: int | None) -> Self:
        """The same model with another budget of threads. Nothing large is copied."""
        twin = copy.copy(self)
        twin.jobs = jobs
        return twin

    def check(self, confidence: float | None, scale: StatedScale) -> None:
        """Raise `InputError` unless `predict` can take these settings."""
        if confidence is not None and not 0 <= confidence <= 1:
            raise InputError(f"confidence is {confidence}, but it must be from 0 to 1")
        if scale is not None and isinstance(self.model, InstanceModel):
            raise InputError("an hfrf model sees each image whole, and takes no scale")
        if scale is not None and scale != "image":
            usable(self.trained, scale)

    def prepare(self) -> None:
        """Load the backbone now, so that missing weights or a missing GPU show before any work."""
        if isinstance(self.model, Trained) and isinstance(self.model.features, LearnedFeatures):
            self.model.features.backbone.load(self.weights, 1, self.device)

    def explain(
        self, image: ImageLike, detection: Detections, *, depth: DepthLike | None = None
    ) -> Explanation:
        """The parts of `image` that voted for one detection, and where their votes came from."""
        if len(detection) != 1:
            raise InputError(f"explain takes one detection, such as found[0], not {len(detection)}")
        raster, centre = as_raster(image, depth), boxes.centres(detection.xyxy)
        search = self._search()
        with one_thread_each():
            frames = search.frames(raster, choose_scale(search, [raster], detection.scale).scale)
            sightings = list(search.sightings(raster, [f for f in frames if f.owns(centre)[0]]))
            return explain(self.trained, sightings, detection.xyxy[0])

    def hough_space(
        self, image: ImageLike, *, scale: StatedScale = None, depth: DepthLike | None = None
    ) -> HoughSpace:
        """Where the votes in `image` place the centres of objects, as a map for each class."""
        raster, search = as_raster(image, depth), self._search()
        raster = search.model.intensity.conform(raster)
        with one_thread_each():
            frames = search.frames(raster, choose_scale(search, [raster], scale).scale)
            return hough_space(self.trained, search.sightings(raster, frames), raster.size)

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

    def _search(self, progress: Progress = silent) -> Search:
        return Search(self.trained, Engine(self.weights, device=self.device), self.jobs, progress)
