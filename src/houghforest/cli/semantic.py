"""What `train`, `predict` and `inspect` do differently for a class for every pixel."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from houghforest.cli import console
from houghforest.cli.finding import on_each
from houghforest.cli.outputs import Outputs
from houghforest.errors import InputError
from houghforest.io.images import indexed_png
from houghforest.io.inputs import ImageFile
from houghforest.io.output import Guard
from houghforest.models.segmenter import Segmenter
from houghforest.report.class_map import class_shares, draw_class_map
from houghforest.report.pictures import class_colour, save_picture
from houghforest.runtime import Workers

MOST_PNG_CLASSES = 255


def print_accuracies(model: Segmenter) -> None:
    """Each class's accuracy on the training images that were held back."""
    estimate = model.model.estimate
    rows = [
        [name, console.percent(estimate[name]) if name in estimate else "too few to estimate"]
        for name in model.classes
    ]
    console.table(["class", "accuracy"], rows)
    console.say("Accuracy is in percent of pixels, on training images that were held back.")


def write_class_maps(
    model: Segmenter, images: Sequence[ImageFile], outputs: Outputs, guard: Guard, workers: Workers
) -> int:
    """An indexed PNG and an overlay for each image; returns how many images were done.

    Overlays go to `--overlays`, or else to the folder `overlays` beside the maps.
    """
    folder = _checked(outputs, model)
    overlays = outputs.overlays or (folder and folder / "overlays")
    maps = {image: folder / f"{image.stem}.png" for image in images} if folder else {}
    pictures = {image: overlays / f"{image.stem}.jpg" for image in images} if overlays else {}
    guard.check(*maps.values(), *pictures.values())
    palette = np.array([class_colour(i) for i in range(len(model.classes))])
    done = 0
    for image, raster, classes in on_each(model.predict, images, workers, "Labelling pixels"):
        if maps:
            guard.write(maps[image], indexed_png(classes, palette))
        if pictures:
            save_picture(draw_class_map(raster, classes, model.classes), pictures[image], guard)
        shares = class_shares(classes, model.classes)
        console.say(f"{image.name}: {', '.join(shares.values()) or 'nothing'}")
        done += 1
    return done


def _checked(outputs: Outputs, model: Segmenter) -> Path | None:
    if outputs.counts or outputs.measurements or outputs.format not in (None, "labels"):
        raise InputError(
            "this model gives a class to every pixel and finds no objects, so it takes only "
            "-o FOLDER and --overlays FOLDER"
        )
    if outputs.output and outputs.output.suffix and not outputs.output.is_dir():
        raise InputError(f"{outputs.output}: class maps are one PNG an image; name a folder")
    if outputs.output and len(model.classes) > MOST_PNG_CLASSES:
        raise InputError(f"an indexed PNG holds {MOST_PNG_CLASSES} classes, and the model has more")
    return outputs.output
