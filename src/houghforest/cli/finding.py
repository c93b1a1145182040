"""Runs a model over image files, and carries on past a bad one."""

from collections.abc import Iterator, Sequence

from houghforest.cli import console
from houghforest.data import Detections, Raster
from houghforest.errors import InputError
from houghforest.io.images import read_image
from houghforest.io.inputs import ImageFile
from houghforest.models.detector import Detector
from houghforest.runtime import Workers

Found = tuple[ImageFile, Raster, Detections]


def find_in_each(
    model: Detector,
    images: Sequence[ImageFile],
    workers: Workers,
    confidence: float | None,
    masks: bool = False,
) -> Iterator[Found]:
    """The result of each image in order. An image that fails is reported and left out."""

    def find(image: ImageFile) -> Found | InputError:
        try:
            raster = read_image(image.path)
            return image, raster, model.predict(raster, confidence=confidence, masks=masks)
        except InputError as error:
            return error

    workers.progress("Finding objects", 0, len(images))
    for done, result in enumerate(workers.stream(find, images), 1):
        if isinstance(result, InputError):
            console.error(str(result))
        else:
            yield result
        workers.progress("Finding objects", done, len(images))
