"""What `Detector` and `Segmenter` share."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar, get_args

import numpy as np

from houghforest.data import Raster, Sample
from houghforest.errors import InputError, check_choice, check_type
from houghforest.io.images import ImageLike
from houghforest.networks import cache
from houghforest.runtime import Progress, Result, Runtime, one_thread_each, silent, thread_count
from houghforest.settings import Device, Settings
from houghforest.stages import Stage
from houghforest.storage import file
from houghforest.training.record import TrainingRecord


class Learned(Protocol):
    """What a model file holds."""

    @property
    def settings(self) -> Settings: ...
    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def stages(self) -> list[Stage]: ...
    @property
    def record(self) -> TrainingRecord: ...


Saved = TypeVar("Saved", bound=Learned)


class Estimator(Generic[Saved]):
    """Settings, how to run, and the model once there is one."""

    def __init__(
        self,
        settings: Settings,
        weights: str | os.PathLike[str] | None = None,
        jobs: int | None = None,
        device: Device = "cpu",
    ) -> None:
        if check_choice("device", device, get_args(Device)) != "cpu" and settings.on_regions:
            raise InputError(f"the {settings.method} method runs only on the CPU")
        check_type("weights", weights, str | os.PathLike | None, "the path of a folder")
        thread_count(jobs)
        self.settings, self.jobs, self.device = settings, jobs, device
        self.weights = None if weights is None else Path(weights)
        self._model: Saved | None = None

    @classmethod
    def of(cls, model: Saved, **running: Any) -> Self:
        """The estimator that was saved as `model`. `running`: `jobs`, `weights`, `device`."""
        estimator = cls.__new__(cls)
        Estimator.__init__(estimator, model.settings, **running)
        estimator._adopt(model)
        return estimator

    @property
    def model(self) -> Saved:
        """All that was learned."""
        if self._model is None:
            name = type(self).__name__
            raise InputError(f"this {name} is not trained yet: call fit, or load a saved one")
        return self._model

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    @property
    def training_images(self) -> tuple[str, ...]:
        return self.model.record.images

    def trained_on(self, sample: Sample, raster: Raster | None = None) -> bool:
        """Whether the sample's image, which is `raster`, was a training image under any name."""
        return self.model.record.saw(sample, raster or sample.read())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one safetensors file, whole or not at all."""
        check_type("path", path, str | os.PathLike, "a path")
        file.write(path, self._to_save())

    def prepare(self) -> None:
        """Load the networks now, so that missing weights or a missing GPU show before any work."""
        for stage in self.model.stages:
            stage.prepare(Runtime(1, silent, self.weights, self.device))

    def on_threads(self, jobs: int | None) -> Self:
        """The same model with another budget of threads. Nothing large is copied."""
        twin = copy.copy(self)
        twin.jobs = jobs
        return twin

    def _adopt(self, model: Saved) -> None:
        self._model = model

    def _to_save(self) -> Saved:
        return self.model

    @contextmanager
    def _running(self, progress: Progress = silent, training: bool = False) -> Iterator[Runtime]:
        check_type("progress", progress, Callable, "a function of step, done and total")
        with one_thread_each():
            yield Runtime(self.jobs, progress, self.weights, self.device, remember=training)
        if training:
            cache.trim()

    def _each(
        self, predict: Callable[[ImageLike], Result], images: Iterable[ImageLike]
    ) -> Iterator[Result]:
        """Only an array with four axes is plainly a stack of images."""
        single = isinstance(images, np.ndarray) and images.ndim < 4 and images.dtype != object
        if single or isinstance(images, str) or not isinstance(images, Iterable):
            raise InputError(
                f"predict_many takes a list of images, not one {type(images).__name__}; call "
                "predict for one image, or pass list(array) for a stack of grey ones"
            )
        return Runtime(self.jobs).stream(predict, images)
