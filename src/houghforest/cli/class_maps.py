"""What `predict` does with a model that gives a class to every pixel."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from houghforest.cli import console
from houghforest.cli.outputs import NOTHING_WRITTEN, Outputs
from houghforest.data import Raster
from houghforest.data.arrays import Ints
from houghforest.errors import InputError
from houghforest.io.files import is_video
from houghforest.io.images import indexed_png, read_image
from houghforest.io.inputs import Failed, ImageFile
from houghforest.io.output import Guard, names_a_file
from houghforest.report.class_map import class_shares, draw_class_map
from houghforest.report.pictures import class_colour, save_picture
from houghforest.runtime import Progress, Workers
from houghforest.segmenter import Segmenter

MOST_PNG_CLASSES = 255


def write_class_maps(
    model: Segmenter,
    images: Sequence[ImageFile],
    outputs: Outputs,
    guard: Guard,
    failed: Failed,
    progress: Progress,
) -> None:
    """An indexed PNG and an overlay for each image.

    Overlays go to `--overlays`, or else to the folder `overlays` beside the maps.
    """
    folder = _checked(outputs, model)
    overlays = outputs.overlays or (folder and folder / "overlays")
    maps = {image: folder / f"{image.stem}.png" for image in images} if folder else {}
    pictures = {image: overlays / f"{image.stem}.jpg" for image in images} if overlays else {}
    guard.check(*maps.values(), *pictures.values())
    palette = np.array([class_colour(i) for i in range(len(model.classes))])
    model.prepare()

    def attempt(image: ImageFile) -> tuple[Raster, Ints] | InputError:
        if is_video(image.path):
            return InputError(f"{image.path}: this model takes no video; save its frames as images")
        try:
            raster = read_image(image.path)
            return raster, model.predict(raster)
        except InputError as error:
            return error

    failures = 0
    for number, result in enumerate(Workers(model.jobs).stream(attempt, images)):
        progress("Labelling pixels", number + 1, len(images))
        if isinstance(result, InputError):
            failed(result)
            failures += 1
            continue
        image, (raster, classes) = images[number], result
        if maps:
            guard.write(maps[image], indexed_png(classes, palette))
        if pictures:
            save_picture(draw_class_map(raster, classes, model.classes), pictures[image], guard)
        shares = class_shares(classes, model.classes)
        console.say(f"{image.name}: {', '.join(shares.values()) or 'nothing'}")
    if failures == len(images):
        raise InputError(NOTHING_WRITTEN)


def _checked(outputs: Outputs, model: Segmenter) -> Path | None:
    per_object = outputs.counts or outputs.measurements or outputs.numbers or outputs.points
    if per_object or outputs.format not in (None, "labels"):
        raise InputError(
            "this model gives a class to every pixel and finds no objects, so it takes only "
            "-o FOLDER and --overlays FOLDER"
        )
    if outputs.output and names_a_file(outputs.output):
        raise InputError(f"{outputs.output}: class maps are one PNG an image; name a folder")
    if outputs.output and len(model.classes) > MOST_PNG_CLASSES:
        raise InputError(f"an indexed PNG holds {MOST_PNG_CLASSES} classes, and the model has more")
    return outputs.output
