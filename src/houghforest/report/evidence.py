"""Pictures of a model's evidence: the votes for a detection, and objects of its training set."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data import Dataset, Detections, Raster, boxes
from houghforest.data.arrays import Array
from houghforest.errors import InputError
from houghforest.pipeline.explanation import Explanation
from houghforest.report import pictures
from houghforest.report.pictures import LINE_HEIGHT, PAPER, Colour, class_colour
from houghforest.report.viewing import close_ups
from houghforest.training.summary import Suspect

TILE_SIDE, GAP = 176, 6
TILE_HEIGHT = TILE_SIDE + 2 * LINE_HEIGHT + GAP
SOURCE_ROWS, SOURCE_COLUMNS = 2, 4
SUSPECT_ROWS, SUSPECT_COLUMNS = 6, 6
VOTE: Colour = (255, 225, 60)
FAINT: Colour = (160, 167, 178)


class Tile(NamedTuple):
    """A box in a training image, and what to say about it."""

    image: str
    xyxy: Sequence[float]
    title: str
    colour: Colour


def draw_explanation(
    raster: Raster, detection: Detections, explanation: Explanation, training: Dataset | None = None
) -> Array:
    """The places that voted for a detection and, given the training set, their sources."""
    picture = _votes(raster, detection, explanation)
    if training is None or not explanation.sources:
        return picture
    tiles = [
        Tile(
            source.image,
            source.xyxy,
            f"{source.share:.1%} {source.class_name}",
            class_colour(detection.classes.index(source.class_name)),
        )
        for source in explanation.sources[: SOURCE_ROWS * SOURCE_COLUMNS]
    ]
    sources = _sheet(tiles, training, SOURCE_COLUMNS, SOURCE_ROWS)
    return np.hstack([picture, np.full((len(picture), 2 * GAP, 3), PAPER, np.uint8), sources])


def draw_suspects(suspects: Sequence[Suspect], classes: Sequence[str], training: Dataset) -> Array:
    """The first of the labels that look wrong or missing."""
    tiles = [
        Tile(
            s.image, s.xyxy, f"{s.kind}: {s.class_name}", class_colour(classes.index(s.class_name))
        )
        for s in suspects[: SUSPECT_ROWS * SUSPECT_COLUMNS]
    ]
    return _sheet(tiles, training, SUSPECT_COLUMNS, -(-len(tiles) // SUSPECT_COLUMNS))


def _votes(raster: Raster, detection: Detections, explanation: Explanation) -> Array:
    """A close-up with a dot on each patch. A dot's area follows its share of the vote."""
    side, box = SOURCE_ROWS * TILE_HEIGHT - 2 * LINE_HEIGHT - GAP, detection.xyxy[0]
    (view,) = close_ups(raster, detection.xyxy, side)
    patches, colour = view.pixels(explanation.patches), class_colour(detection.class_id[0])
    shares = explanation.weights / explanation.weights.max(initial=0)
    radii = np.maximum(boxes.sides(patches).min(1) / 4 * np.sqrt(shares), 2)
    target = boxes.centres(view.pixels(box)).round().astype(int).tolist()
    dots = boxes.centres(patches).round().astype(int).tolist()
    for dot, radius in zip(dots, radii.round().astype(int).tolist(), strict=True):
        cv2.line(view.rgb, dot, target, VOTE, 1, cv2.LINE_AA)
        cv2.circle(view.rgb, dot, radius, VOTE, cv2.FILLED, cv2.LINE_AA)
    pictures.frame(view.rgb, view.pixels(box), colour)
    title = f"{detection.class_name[0]} {detection.confidence[0]:.2f}"
    return _titled(view.rgb, title, colour, f"votes from {len(dots)} places")


def _sheet(tiles: Sequence[Tile], training: Dataset, columns: int, rows: int) -> Array:
    samples = {sample.name: sample for sample in training}
    sheet = np.full((rows * TILE_HEIGHT, columns * (TILE_SIDE + GAP), 3), PAPER, np.uint8)
    for image in dict.fromkeys(tile.image for tile in tiles):
        if image not in samples:
            raise InputError(f"{training.source}: has no {image}, which the model trained on")
        numbers = [number for number, tile in enumerate(tiles) if tile.image == image]
        xyxy = boxes.as_boxes([tiles[number].xyxy for number in numbers])
        views = close_ups(samples[image].read(), xyxy, TILE_SIDE)
        for number, box, view in zip(numbers, xyxy, views, strict=True):
            tile = tiles[number]
            pictures.frame(view.rgb, view.pixels(box), tile.colour)
            top, left = number // columns * TILE_HEIGHT, number % columns * (TILE_SIDE + GAP)
            titled = _titled(view.rgb, tile.title, tile.colour, image)
            sheet[top : top + TILE_HEIGHT, left : left + TILE_SIDE] = titled
    return sheet


def _titled(view: Array, title: str, colour: Colour, remark: str) -> Array:
    strip = np.full((2 * LINE_HEIGHT + GAP, view.shape[1], 3), PAPER, np.uint8)
    pictures.write(strip, title, 2, 2, colour)
    pictures.write(strip, remark, 2, LINE_HEIGHT, FAINT)
    return np.vstack([view, strip])
