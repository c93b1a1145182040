"""Runs a model over image files, and carries on past a bad one."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from houghforest.cli import console
from houghforest.data import Detections, Raster
from houghforest.errors import InputError
from houghforest.io.images import read_image
from houghforest.io.inputs import ImageFile
from houghforest.models.detector import Detector
from houghforest.runtime import Result, Workers

Found = tuple[ImageFile, Raster, Detections]


def find_in_each(
    model: Detector,
    images: Sequence[ImageFile],
    workers: Workers,
    confidence: float | None,
    masks: bool = False,
) -> Iterator[Found]:
    """The detections in each image in order."""
    find = partial(model.predict, confidence=confidence, masks=masks)
    return on_each(find, images, workers, "Finding objects")


def on_each(
    work: Callable[[Raster], Result], images: Sequence[ImageFile], workers: Workers, step: str
) -> Iterator[tuple[ImageFile, Raster, Result]]:
    """The result of each image in order. An image that fails is reported and left out."""

    def attempt(image: ImageFile) -> tuple[ImageFile, Raster, Result] | InputError:
        try:
            raster = read_image(image.path)
            return image, raster, work(raster)
        except InputError as error:
            return error

    workers.progress(step, 0, len(images))
    for done, result in enumerate(workers.stream(attempt, images), 1):
        if isinstance(result, InputError):
            console.error(str(result))
        else:
            yield result
        workers.progress(step, done, len(images))
