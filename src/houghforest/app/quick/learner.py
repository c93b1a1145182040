"""Keeps the scenes of the images in use, and a quick model that follows their labels."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from houghforest.app.labels import IGNORE, LABELLED, REJECTED, Labels
from houghforest.app.outlines import Encoded
from houghforest.app.pictures import OpenImage, Window
from houghforest.app.quick.maps import CLASSES, Example
from houghforest.app.quick.model import QuickModel
from houghforest.app.quick.scene import ENCODED_CELL, Scene, points_in, small_size, tiles_of
from houghforest.data import boxes
from houghforest.data.arrays import Floats
from houghforest.metrics.overlap import share_within, touching
from houghforest.runtime import Runtime
from houghforest.tiling.tiles import Tile

LEAST_OBJECTS = 2
MOST_CELLS, TAUGHT_CELLS = 170_000, 80_000
"""Of the scenes in memory, at 1.5 kB each; and of those that are learned from."""
MOST_TILES, TAUGHT_TILES = 9, 4
"""Of one image: to search at a time, and to learn from."""
RESCALE = 1.7
"""The labelled objects must differ from the working size by this factor to change it."""

DOT_SIZE = 40.0
"""The size in pixels at which dots are outlined."""


class Doubt(NamedTuple):
    """How wrong a label seems, from 0 to 1, and the reason."""

    strength: float
    why: str


class Learner:
    """Images are known by their numbers. Any number of threads may call it at once."""

    def __init__(self, image: Callable[[int], OpenImage], runtime: Runtime) -> None:
        self._image, self._runtime = image, runtime
        self._small = 0.0
        self._sizes: dict[int, tuple[int, int]] = {}
        self._scenes: OrderedDict[tuple[int, Tile], Scene] = OrderedDict()
        self._examples: dict[Scene, tuple[Any, Example]] = {}
        self._dots: dict[tuple[int, float, float], Floats] = {}
        self._model: QuickModel | None = None
        self._lock = threading.RLock()
        self.encoded = once(lru_cache(2 * MOST_TILES)(self._encoded))
        self.scene = once(self._new_scene)

    def learn(
        self, labels: Mapping[int, Labels], classes: tuple[str, ...], wait_for: int = -1
    ) -> QuickModel | None:
        """From the images that were studied and `wait_for`. The first of `labels` count first."""
        objects = {n: self._boxes(n, own, n == wait_for) for n, own in labels.items()}
        xyxy = np.vstack([boxes.as_boxes(), *(own for own, _ in objects.values())])
        if len(xyxy) < LEAST_OBJECTS:
            return None
        small = small_size(xyxy)
        if not self._small / RESCALE < small < self._small * RESCALE:
            self._small = small
        if wait_for in labels:
            self.study(wait_for, labels[wait_for])
        with self._lock:
            examples, cells = [], 0
            for number in filter(self._sizes.__contains__, labels):
                for tile in self._labelled_tiles(number, labels[number]):
                    if cells < TAUGHT_CELLS and (scene := self._scenes.get((number, tile))):
                        self._scenes.move_to_end((number, tile))
                        own = labels[number], *objects[number]
                        examples.append(self._example(scene, *own, classes))
                        cells += len(scene.tokens)
            if sum(len(each.xyxy) for each in examples) < LEAST_OBJECTS:
                return None
            if not self._model or self._model.examples != examples:
                self._model = QuickModel.learn(examples)
            return self._model

    def study(self, number: int, labels: Labels) -> int:
        """Compute what `learn` needs of a labelled image. Returns the cells that it takes."""
        self._boxes(number, labels, True)
        self._sizes[number] = self._image(number).size
        tiles = self._labelled_tiles(number, labels) if self._small else []
        return sum(len(self.scene(number, tile).tokens) for tile in tiles)

    def tiles(self, number: int, view: Sequence[float] | None = None) -> list[Tile]:
        """Those of an image to search, from the middle of the view outwards."""
        size = self._image(number).size
        tiles, cores = _tiles_of(size, self._small)
        gaps = np.hypot(*(boxes.centres(cores) - boxes.centres(np.array(view or (0, 0, *size)))).T)
        return [tiles[i] for i in np.argsort(gaps)[:MOST_TILES]]

    def has(self, number: int, tile: Tile) -> bool:
        """Whether `scene` would answer at once."""
        return (number, tile) in self._scenes

    def doubts(self, classes: Sequence[str]) -> dict[tuple[int, tuple[float, ...]], Doubt]:
        """What the last model made of each label held out, by its image and its box."""
        with self._lock:
            model, numbers = self._model, {scene: n for (n, _), scene in self._scenes.items()}
        doubts = {}
        for each, maps in zip(model.examples, model.maps.held_out, strict=True) if model else ():
            scores = maps[each.scene.cells(points_in(each.xyxy)), CLASSES:].mean(1)
            for box, class_id, row in zip(each.xyxy.tolist(), each.class_id, scores, strict=True):
                lead = row.max() - row[class_id]
                if lead > 0 and row.max() > 0.5 and len(row) == len(classes):
                    doubt = Doubt(min(0.5 + lead, 1), f"looks like {classes[row.argmax()]}")
                else:
                    doubt = Doubt(np.clip(0.8 - row[class_id], 0, 0.8), "unlike the others")
                doubts[numbers.get(each.scene, -1), tuple(box)] = doubt
        return doubts

    @property
    def scale(self) -> float:
        """The working size of a small object. Scenes must be studied again when it changes."""
        return self._small

    def _labelled_tiles(self, number: int, labels: Labels) -> list[Tile]:
        tiles, cores = _tiles_of(self._sizes[number], self._small)
        if len(tiles) == 1:
            return tiles if labels.shapes or labels.finished else []
        marked = [*(each.box for each in labels.objects), *labels.boxes(REJECTED)]
        centres = boxes.centres(boxes.as_boxes([*marked, *labels.boxes(LABELLED)]))
        owners = touching(cores, boxes.from_centres(centres, np.ones(2)))[0]
        counts = np.bincount(owners, minlength=len(tiles)) + labels.finished
        return [tiles[i] for i in np.argsort(-counts, kind="stable")[:TAUGHT_TILES] if counts[i]]

    def _encoded(self, number: int, window: Window, side: float) -> Encoded:
        return Encoded.of(self._image(number), window, side, self._runtime)

    def _new_scene(self, number: int, tile: Tile) -> Scene:
        if not (scene := self._scenes.get((number, tile))):
            encoded = partial(self.encoded, number, tile.window, ENCODED_CELL * max(tile.size))
            scene = Scene(tile, Scene.tokens_in(self._image(number), tile, self._runtime), encoded)
        with self._lock:
            self._scenes[number, tile] = scene
            self._scenes.move_to_end((number, tile))
            while sum(len(each.tokens) for each in self._scenes.values()) > MOST_CELLS:
                self._examples.pop(self._scenes.popitem(last=False)[1], None)
        return scene

    def _boxes(self, number: int, labels: Labels, outline: bool) -> tuple[Floats, list[str]]:
        """The objects and their names. A dot has the box of its outline, once that is known."""
        xyxy, names = [], []
        for name, box, _ in labels.objects:
            key = number, box[0], box[1]
            if box[:2] == box[2:] and outline and key not in self._dots:
                self._dots[key] = self._around_dot(number, box[:2])
            own = self._dots.get(key) if box[:2] == box[2:] else box
            if own is not None and own[2] > own[0] and own[3] > own[1]:
                xyxy.append(list(own))
                names.append(name)
        return boxes.as_boxes(xyxy), names

    def _around_dot(self, number: int, point: list[float]) -> Floats:
        tiles, cores = _tiles_of(self._image(number).size, DOT_SIZE)
        tile = tiles[np.abs(np.clip(point, cores[:, :2], cores[:, 2:]) - point).sum(1).argmin()]
        encoded = self.encoded(number, tile.window, ENCODED_CELL * max(tile.size))
        known = boxes.log_sizes(boxes.as_boxes(list(self._dots.values())))
        # What people mark with dots is small, so a first dot is not taken for a clump.
        regions = encoded.clicked(point, (), known if len(known) else np.zeros(1))
        return regions[0].box if regions else np.tile(point, 2)

    def _example(
        self, scene: Scene, labels: Labels, xyxy: Floats, names: list[str], classes: tuple[str, ...]
    ) -> Example:
        key = labels, classes, len(xyxy)
        if scene not in self._examples or self._examples[scene][0] != key:
            window = boxes.as_boxes(scene.tile.window)
            here = share_within(xyxy, window) > 0.5
            rejected, complete = labels.boxes(REJECTED), labels.boxes(LABELLED)
            on_ground = share_within(rejected, xyxy) < 0.3
            example = Example(
                scene,
                xyxy[here],
                np.array([classes.index(name) for name in names], int)[here],
                len(classes),
                window if labels.finished and not len(complete) else complete,
                np.vstack([labels.boxes(IGNORE), xyxy[~here]]),
                rejected[on_ground & (share_within(rejected, window) > 0)],
            )
            self._examples[scene] = key, example
        return self._examples[scene][1]


@lru_cache(64)
def _tiles_of(size: tuple[int, int], small: float) -> tuple[list[Tile], Floats]:
    """With their cores as an array, since a slide has very many."""
    tiles = tiles_of(size, small)
    return tiles, boxes.clip(boxes.as_boxes([tile.core for tile in tiles]), size)


def once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Threads that call with equal arguments take turns, so the second finds the first's result."""
    locks: dict[Hashable, threading.Lock] = {}

    def call(*arguments: Hashable) -> Any:
        with locks.setdefault(arguments, threading.Lock()):
            return function(*arguments)

    return call
