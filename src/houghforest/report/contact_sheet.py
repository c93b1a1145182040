"""One picture of a dataset's labels as they were read, so that a misreading is seen at a glance."""

import math

import cv2
import numpy as np

from houghforest.data import VOID, Dataset, Sample
from houghforest.data.arrays import Array
from houghforest.errors import InputError
from houghforest.report import pictures
from houghforest.report.pictures import INK, LINE_HEIGHT, PAPER, class_colour
from houghforest.report.viewing import at_zoom

MOST_IMAGES = 20
TILE = 400
GAP = 6
GREY, NO_IMAGE = (150, 150, 150), (60, 60, 60)
TINT = 0.4


def contact_sheet(dataset: Dataset) -> Array:
    """An RGB grid of images from all through the dataset. Crowds and ignored areas are grey."""
    if not len(dataset):
        raise InputError(f"{dataset.source}: has no labelled images to draw")
    samples = [sample for sample in dataset if sample.usable] or list(dataset)
    picked = np.linspace(0, len(samples) - 1, min(len(samples), MOST_IMAGES)).round().astype(int)
    shown = [samples[index] for index in picked]
    tiles = [_tile(sample) for sample in shown]
    columns = math.ceil(math.sqrt(len(tiles)))
    height, width = max(len(tile) for tile in tiles) + GAP, TILE + GAP
    grid = np.full((math.ceil(len(tiles) / columns) * height, columns * width, 3), PAPER, np.uint8)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        grid[row * height :, column * width :][: tile.shape[0], : tile.shape[1]] = tile
    seen = {i for sample in shown for i in _classes_in(sample)}
    return pictures.with_caption(
        grid, [(dataset.classes[i], class_colour(i)) for i in sorted(seen)]
    )


def _classes_in(sample: Sample) -> set[int]:
    ids = sample.read_classes() if sample.read_classes else sample.objects.class_id
    return set(np.unique(ids).tolist()) - {VOID}


def _tile(sample: Sample) -> Array:
    found, title = sample.objects, sample.name
    size = found.size if all(found.size) else found.xyxy.reshape(-1, 2).max(0, initial=1e-3)
    zoom = TILE / max(size)
    try:
        canvas = at_zoom(sample.read(), zoom)
    except InputError:
        width, height = (max(round(side * zoom), 1) for side in size)
        canvas = np.full((height, width, 3), NO_IMAGE, np.uint8)
        title = f"no image: {title}"
    _tint(canvas, _class_map(sample, canvas.shape[1::-1], zoom))
    for box in sample.ignore:
        pictures.frame(canvas, box * zoom, GREY, 1)
    # A dot becomes a small square.
    shown = np.where(found.is_dot[:, None], found.as_dots(3 / zoom).xyxy, found.xyxy)
    for box, class_id, crowd in zip(shown, found.class_id, sample.crowd, strict=True):
        pictures.frame(canvas, box * zoom, GREY if crowd else class_colour(class_id), 1)
    strip = np.full((LINE_HEIGHT, TILE, 3), PAPER, np.uint8)
    pictures.write(strip, title, 2, 0, INK)
    padded = np.full((len(canvas), TILE, 3), PAPER, np.uint8)
    padded[:, : canvas.shape[1]] = canvas
    return np.vstack([strip, padded])


def _class_map(sample: Sample, size: tuple[int, ...], zoom: float) -> Array:
    """The class of each pixel of the tile that an outline or a label image covers."""
    if sample.read_classes:
        return cv2.resize(sample.read_classes(), size, interpolation=cv2.INTER_NEAREST)
    classes = np.full(size[::-1], VOID)
    columns, rows = (((np.arange(side) + 0.5) / zoom).astype(int) for side in size)
    found = sample.objects
    for class_id, crop in zip(found.class_id, found.crops if sample.usable else (), strict=False):
        if crop is not None:
            x0, y0, x1, y1 = crop.box
            down = slice(*rows.searchsorted([y0, y1]))
            across = slice(*columns.searchsorted([x0, x1]))
            inside = crop.pixels[np.ix_(rows[down] - y0, columns[across] - x0)]
            classes[down, across][inside] = class_id
    return classes


def _tint(canvas: Array, classes: Array) -> None:
    for class_id in np.setdiff1d(classes, VOID):
        inside = classes == class_id
        canvas[inside] = canvas[inside] * (1 - TINT) + np.multiply(class_colour(class_id), TINT)
