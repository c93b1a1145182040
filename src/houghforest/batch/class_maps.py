"""A segmenter at work on many images, on threads or on a cluster."""

from dataclasses import dataclass
from typing import NamedTuple

from houghforest.batch.job import Task, attempt
from houghforest.data import PixelSize, Raster
from houghforest.data.arrays import Ints
from houghforest.errors import InputError
from houghforest.runtime import Progress, silent
from houghforest.segmenter import Segmenter
from houghforest.settings import StatedScale


class ClassMap(NamedTuple):
    classes: Ints
    pixel_size: PixelSize | None


@dataclass(frozen=True)
class MapJob:
    """What `Job` is for a detector."""

    model: Segmenter

    def prepare(self) -> None:
        self.model.prepare()

    def __call__(
        self, task: Task | None, jobs: int | None = 1, progress: Progress = silent
    ) -> ClassMap | InputError | None:
        def label(raster: Raster, scale: StatedScale) -> ClassMap:
            classes = self.model.on_threads(jobs).predict(raster, scale=scale, progress=progress)
            return ClassMap(classes, raster.pixel_size)

        return attempt(label, task)
