"""All that the models do for a person who labels: outlines, proposals and the next image."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from houghforest.app import choice, proposals
from houghforest.app.labels import Labels, Shape, shape
from houghforest.app.outlines import Encoded
from houghforest.app.pictures import OpenImage, Window
from houghforest.app.quick.learner import TAUGHT_CELLS, Learner, once
from houghforest.app.quick.model import FAINTEST, QuickModel
from houghforest.data import Detections, Polygons, Raster, boxes
from houghforest.data.arrays import Floats
from houghforest.detector import Detector
from houghforest.errors import InputError
from houghforest.runtime import Runtime

View = Sequence[float] | None
"""The part of an image that is on the screen; `None` for all."""

RECENT_IMAGES = 60
"""The quick model learns from no more."""
PROMPTS, SECONDS = 60, 0.25
"""For SAM in one answer, so that it comes soon. The page asks again for more."""
OUTLINED = 0.2
"""A fainter proposal is not worth a prompt of its own."""
HUGE_PIXELS, HUGE_PART = 2**25, 2048
"""Of a huge image, the full model searches only a part of about this side."""


class Assistant:
    """`labels` gives those of the labelled images, the latest edited first.

    Attributes:
        version: Grows when work ahead has changed what would be proposed.
    """

    def __init__(
        self,
        read: Callable[[int], Raster],
        count: int,
        labels: Callable[[], Mapping[int, Labels]],
        classes: Callable[[], tuple[str, ...]],
        full: Callable[[], Detector | None],
        runtime: Runtime,
    ) -> None:
        self.image = once(lru_cache(5)(lambda number: OpenImage.of(read(number))))
        self.learner, self.version = Learner(self.image, runtime), 0
        self._read, self._count, self._runtime = read, count, runtime
        self._labels, self._classes, self._full = labels, classes, full
        self._encoded = once(lru_cache(3)(self._encode))
        self._rings = lru_cache(4000)(self._ring_in)
        self._found: dict[tuple[int, Window], tuple[Detector, Detections | None]] = {}
        self._looks: dict[int, Floats | None] = {}
        self._studied: dict[int, tuple[object, int]] = {}
        self._seen: set[int] = set()
        self._next: int | None = None

    def ready(self, number: int, view: View = None) -> Encoded:
        """Prepare for clicks in the view."""
        return self._encoded(number, _around(view, self.image(number).size))

    def outlines(self, number: int, view: View, inside: Floats, outside: Floats) -> list[Floats]:
        """The rings that some clicks may mean, the likeliest first."""
        recent = list(self._labels().values())[:5]
        xyxy = boxes.as_boxes([each.box for labels in recent for each in labels.objects])
        sizes = boxes.log_sizes(xyxy[boxes.areas(xyxy) > 0])
        return [each.ring for each in self.ready(number, view).clicked(inside, outside, sizes)]

    def quick(self, wait_for: int = -1) -> QuickModel | None:
        """The quick model, for the labels as they are now."""
        recent = dict(list(self._labels().items())[:RECENT_IMAGES])
        return self.learner.learn(recent, self._classes(), wait_for)

    def found(self, number: int, view: View = None, most: int = PROMPTS) -> tuple[Detections, bool]:
        """What the models see, labelled or not, and whether asking again would find more."""
        size, model, more = self.image(number).size, self.quick(number), False
        classes = self._classes()
        parts = [Detections(boxes.as_boxes(), np.zeros(0, int), np.zeros(0), classes, size)]
        for tile in self.learner.tiles(number, view) if model else ():
            assert model
            if most or self.learner.has(number, tile):
                asked = (scene := self.learner.scene(number, tile)).asked.sum()
                more |= model.search(scene, most, SECONDS)
                most = most if scene.asked.sum() == asked else 0
                parts.append(model.propose(scene, classes, size))
            else:
                more = True
        labels = self._labels().get(number, Labels())
        found = proposals.distinct(proposals.joined(parts))
        detector, full = self._found.get((number, _searched(view, size)), (None, None))
        if detector and full is not None:
            images = len(detector.training_images) if model else 10**6
            found = proposals.distinct(proposals.blended(found, full, images))
        return found, more and not labels.finished

    def proposals(self, number: int, view: View = None) -> tuple[list[Shape], bool]:
        """Shapes of the kind that is drawn most, each with its `score`; and as `found`."""
        labelled = self._labels()
        if (labels := labelled.get(number, Labels())).finished:
            return [], False
        found, more = self.found(number, view)
        found = proposals.undecided(found, labels)
        recent = (each for own in list(labelled.values())[:5] for each in own.objects)
        kinds = Counter(each.shapes[0].get("shape_type") for each in recent)
        kind = max(("rectangle", "point", "polygon"), key=kinds.__getitem__)
        shapes = []
        rows = found.class_name, found.xyxy, found.outlines or (), found.confidence.tolist()
        for name, box, outline, score in zip(*rows, strict=True):
            if kind == "point":
                own = shape(name, kind, boxes.centres(box))
            elif kind == "polygon" and isinstance(outline, Polygons):
                own = shape(name, kind, outline.rings[0])
            elif kind == "polygon" and score > OUTLINED and (ring := self._ring(number, view, box)):
                own = shape(name, kind, ring)
            else:
                own = shape(name, "rectangle", box)
            shapes.append(own | {"score": round(score, 3)})
        return shapes, more

    def next_image(self, current: int) -> int | None:
        """The best of those that are not finished, and have not been shown in this round."""
        labels = self._labels()
        self._seen.add(current)
        free = [n for n in range(self._count) if n not in labels or not labels[n].finished]
        if not (unseen := [n for n in free if n not in self._seen]):
            self._seen = {current}
            unseen = [n for n in free if n != current]
        if self._next not in unseen:
            looks = {n: look for n, look in list(self._looks.items()) if look is not None}
            pool = [n for n in unseen if n in looks]
            known = [look for n, look in looks.items() if n in labels or n == current]
            best = choice.chosen([looks[n] for n in pool], known, 1)
            sound = (n for n in unseen if n not in self._looks)
            self._next = pool[best[0]] if best else next(sound, None)
        return self._next

    def ahead(self, number: int, view: View = None) -> Iterator[None]:
        """Work that will be wanted, the most urgent first. It pauses after each piece."""
        with suppress(InputError):
            self.version += self.search(number, view)
        yield
        yield from self.study()
        pool = [*choice.spread(range(self._count), choice.POOL), *self._labels()][: 2 * choice.POOL]
        # A first few give a choice soon, and the rest improve later choices.
        yield from self._look([number, *choice.spread(pool, 30)])
        if (following := self.next_image(number)) is not None:
            with suppress(InputError):
                while self.found(following)[1]:
                    yield
                yield
                self.ready(following)
                yield
                self.search(following)
        yield from self._look(pool)

    def study(self) -> Iterator[None]:
        """Labels from earlier sessions, and all of them after a change of scale."""
        cells, changed = 0, False
        for number, labels in list(self._labels().items())[:RECENT_IMAGES]:
            if cells > TAUGHT_CELLS:
                break
            if not self.learner.scale:
                self.quick()
            key, taken = self._studied.get(number, (None, 0))
            if key != (self.learner.scale, labels):
                with suppress(InputError):
                    taken = self.learner.study(number, labels)
                self._studied[number], changed = ((self.learner.scale, labels), taken), True
                self.version += len(self._studied) in (1, 2, 4, 8, 16)
                yield
            cells += taken
        self.version += changed

    def _look(self, numbers: Sequence[int]) -> Iterator[None]:
        for number in numbers:
            if number not in self._looks:
                self._looks[number] = None
                with suppress(InputError):
                    self._looks[number] = choice.look_of(self._read(number), self._runtime)
                yield

    def search(self, number: int, view: View = None) -> bool:
        """With the full model. Returns whether that is news."""
        if not (detector := self._full()):
            return False
        raster = self.image(number).raster
        key = number, (window := _searched(view, raster.size))
        if self._found.get(key, [None])[0] is detector:
            return False
        if window == (0, 0, *raster.size):
            found = detector.predict(raster, confidence=FAINTEST)
        else:
            part = detector.predict(raster.part(window), confidence=FAINTEST, scale=1)
            found = replace(part, xyxy=part.xyxy + np.tile(window[:2], 2), size=raster.size)
        self._found = dict(list(self._found.items())[-20:]) | {key: (detector, found)}
        return True

    def _ring(self, number: int, view: View, box: Floats) -> list[list[float]]:
        """The outline of a proposal that came as a box, if SAM sees an object that fills it."""
        window = _around(view, self.image(number).size)
        return self._rings(number, window, tuple(box.round().tolist()))

    def _ring_in(self, number: int, window: Window, box: Sequence[float]) -> list[list[float]]:
        xyxy = boxes.as_boxes(box)
        around = boxes.from_centres(boxes.centres(xyxy), 2 * boxes.sides(xyxy))
        regions = self._encoded(number, window).regions(box, within=around)
        fits = regions and boxes.iou(xyxy, regions[0].box[None]) > 0.5
        return regions[0].ring.tolist() if fits else []

    def _encode(self, number: int, window: Window) -> Encoded:
        side = 2 * max(window[2] - window[0], window[3] - window[1])
        return Encoded.of(self.image(number), window, side, self._runtime)


def _around(view: View, size: tuple[int, int]) -> Window:
    """A window that holds the view, and stays while that moves a little. Its sizes are few."""
    shown = boxes.clip(np.array(view or (0, 0, *size), float), size)
    steps = np.floor(2 * np.log2(max(size) / (1.25 * max(*boxes.sides(shown), 64)))).clip(0)
    return _square(boxes.centres(shown), max(size) / 2 ** (steps / 2), size)


def _searched(view: View, size: tuple[int, int]) -> Window:
    if size[0] * size[1] <= HUGE_PIXELS:
        return 0, 0, *size
    return _square(boxes.centres(np.array(view or (0, 0, *size), float)), HUGE_PART, size)


def _square(middle: Floats, side: float, size: tuple[int, int]) -> Window:
    sides, step = np.minimum(side, size), side / 5
    corner = np.clip(np.round((middle - sides / 2) / step) * step, 0, size - sides)
    x0, y0, x1, y1 = np.r_[corner, corner + sides].round().astype(int).tolist()
    return x0, y0, x1, y1
