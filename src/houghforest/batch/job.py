"""What is done to each image of a long job, wherever that runs."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from houghforest.data import Detections, PixelSize, Raster
from houghforest.detector import Detector
from houghforest.errors import InputError
from houghforest.estimator import Estimator
from houghforest.io.images import as_raster
from houghforest.runtime import Progress, Result, silent
from houghforest.settings import StatedScale


class Task(NamedTuple):
    """An image file or the pixels of a frame, and the scale to search it at."""

    source: Path | Raster
    scale: StatedScale

    @property
    def name(self) -> str:
        """What messages call it."""
        return str(self.source) if isinstance(self.source, Path) else self.source.name


class Outcome(NamedTuple):
    """All that the outputs need of an image, its pixels aside."""

    found: Detections
    pixel_size: PixelSize | None


class Work(Protocol):
    """What threads and a cluster need of a job."""

    @property
    def model(self) -> Estimator[Any]: ...
    def prepare(self) -> None: ...
    def __call__(
        self, task: Task | None, jobs: int | None = 1, progress: Progress = silent
    ) -> Any: ...


@dataclass(frozen=True)
class Job:
    """A model, and the settings that decide its results."""

    model: Detector
    confidence: float | None = None
    masks: bool = False
    scale: StatedScale = None
    every: int = 1

    def __post_init__(self) -> None:
        self.model.check(self.confidence, self.scale)
        if self.every < 1:
            raise InputError(f"every is {self.every}, but it must be at least 1")

    def prepare(self) -> None:
        self.model.prepare(self.masks)

    def __call__(
        self, task: Task | None, jobs: int | None = 1, progress: Progress = silent
    ) -> Outcome | InputError | None:
        def search(raster: Raster, scale: StatedScale) -> Outcome:
            found = self.model.on_threads(jobs).predict(
                raster, confidence=self.confidence, masks=self.masks, scale=scale, progress=progress
            )
            return Outcome(found, raster.pixel_size)

        return attempt(search, task)


def attempt(
    work: Callable[[Raster, StatedScale], Result], task: Task | None
) -> Result | InputError | None:
    """A bad image's error is its result, so that the rest go on. No task has no result."""
    if task is None:
        return None
    try:
        return work(as_raster(task.source), task.scale)
    except InputError as error:
        return error
    except MemoryError:
        return InputError(f"{task.name}: there is not enough memory to search it")


def model_digest(model: Path) -> str:
    with model.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def deciding_settings(model: Path, job: Job) -> dict[str, object]:
    """All that decides the results of a job, as messages call it."""
    return {
        "the model": model_digest(model),
        "--confidence": job.model.thresholds,
        "--masks": job.masks,
        "--scale": job.scale,
        "--every": job.every,
        "--device": job.model.device,
    }
