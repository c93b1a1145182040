"""What `predict` does with a model that gives a class to every pixel."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from houghforest.batch.class_maps import MapJob
from houghforest.batch.job import Task
from houghforest.batch.journal import Journal, key_of
from houghforest.batch.stream import outcomes
from houghforest.cli import console
from houghforest.cli.outputs import NOTHING_WRITTEN, Outputs
from houghforest.data import PixelSize
from houghforest.data.arrays import Ints
from houghforest.errors import InputError
from houghforest.io.files import is_video
from houghforest.io.images import indexed_png, read_image
from houghforest.io.inputs import Failed, ImageFile
from houghforest.io.output import Guard, names_a_file
from houghforest.io.places import Place, place_of
from houghforest.io.tables import area_table, parse_pixel_size
from houghforest.report.class_map import class_areas, class_shares, draw_class_map
from houghforest.report.pictures import class_colour, save_picture
from houghforest.runtime import Progress
from houghforest.segmenter import Segmenter
from houghforest.settings import StatedScale

MOST_CLASSES = 255


def write_class_maps(
    model: Segmenter,
    images: Sequence[ImageFile],
    scale: StatedScale,
    outputs: Outputs,
    guard: Guard,
    journal: Journal | None,
    client: Any,
    failed: Failed,
    progress: Progress,
) -> None:
    """A map and an overlay for each image, and the area of each class.

    The journal keeps only the areas: an image is done if it has those and its files are there.
    """
    files = _Files(model.classes, images, outputs, guard)
    stated = parse_pixel_size(outputs.pixel_size) if outputs.pixel_size else None
    waiting: deque[tuple[ImageFile, str | None, Any]] = deque()

    def tasks(some: Iterable[ImageFile]) -> Iterator[Task | None]:
        for image in some:
            if is_video(image.path):
                failed(
                    InputError(
                        f"{image.path}: this model takes no video; save its frames as images"
                    )
                )
                continue
            key = key_of(image)
            known = journal and all(map(Path.exists, files.of(image))) and journal.facts(key)
            waiting.append((image, key, known))
            yield None if known else Task(image.path, scale)

    if client is None:
        model.prepare()
    done = 0
    with ExitStack() as stack:
        table = outputs.measurements and area_table(outputs.measurements, model.classes, guard)
        add_areas = stack.enter_context(table) if table else None
        for number, result in enumerate(
            outcomes(MapJob(model), images, tasks, client, progress), 1
        ):
            image, key, facts = waiting.popleft()
            progress("Labelling pixels", number, len(images))
            if isinstance(result, InputError):
                failed(result)
                continue
            if result:
                files.write(image, result.classes)
                facts = class_areas(result.classes, len(model.classes)).tolist(), result.pixel_size
                if journal:
                    journal.add_facts(key, facts)
            areas, pixel_size = np.array(facts[0]), stated or (facts[1] and PixelSize(*facts[1]))
            if add_areas:
                add_areas(image.name, areas, pixel_size)
            shares = class_shares(areas, model.classes, pixel_size)
            console.say(f"{image.name}: {', '.join(shares.values()) or 'nothing'}")
            done += 1
        if not done:
            raise InputError(NOTHING_WRITTEN)


def check_outputs(outputs: Outputs, model: Segmenter) -> None:
    """Refuse those that need objects."""
    if (
        outputs.counts
        or outputs.numbers
        or outputs.points
        or outputs.format not in (None, "labels")
    ):
        raise InputError(
            "this model gives a class to every pixel and finds no objects, so it takes only "
            "-o FOLDER, --overlays FOLDER and --measurements FILE"
        )
    if outputs.output and names_a_file(outputs.output):
        raise InputError(f"{outputs.output}: class maps are one file an image; name a folder")
    if outputs.output and len(model.classes) > MOST_CLASSES:
        raise InputError(f"a class map holds {MOST_CLASSES} classes, and the model has more")


class _Files:
    """A GeoTIFF's map is a GeoTIFF, and any other an indexed PNG. Overlays go beside the maps."""

    def __init__(
        self, names: Sequence[str], images: Sequence[ImageFile], outputs: Outputs, guard: Guard
    ) -> None:
        self._names, self._guard, folder = names, guard, outputs.output
        overlays = outputs.overlays or (folder and folder / "overlays")
        self._overlays = {x: overlays / f"{x.stem}.jpg" for x in images} if overlays else {}
        self._places = {image: _place(image) for image in images} if folder else {}
        self._maps = {
            image: folder / f"{image.stem}{'.tif' if place else '.png'}"
            for image, place in self._places.items()
            if folder
        }
        guard.check(*self._maps.values(), *self._overlays.values())

    def of(self, image: ImageFile) -> list[Path]:
        return [paths[image] for paths in (self._maps, self._overlays) if paths]

    def write(self, image: ImageFile, classes: Ints) -> None:
        palette = np.array([class_colour(i) for i in range(len(self._names))])
        if place := self._places.get(image):
            from houghforest.io.geotiff import class_geotiff

            self._guard.write(
                self._maps[image], class_geotiff(classes, self._names, palette, place)
            )
        elif self._maps:
            self._guard.write(self._maps[image], indexed_png(classes, palette))
        if self._overlays:
            drawn = draw_class_map(read_image(image.path), classes, self._names)
            save_picture(drawn, self._overlays[image], self._guard)


def _place(image: ImageFile) -> Place | None:
    """An image that cannot be read is named when its turn comes."""
    with suppress(InputError):
        return place_of(image.path)
    return None
