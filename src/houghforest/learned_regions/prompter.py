"""Asking SAM about one image, in that image's pixels."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Array, Floats
from houghforest.learned_regions.windows import Window, grown, sizes
from houghforest.masks.lattice import Lattice
from houghforest.networks.sam2 import SIDE_STEP, Embedding, Network, Prompt, Sam
from houghforest.runtime import Runtime, silent
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Picture

Result = TypeVar("Result")

KEPT, REPORTED = 12, 16
"""So many windows stay encoded from the boxes to the masks, and more show their progress."""

BOX_REACH, POINT_REACH, LEAST_REACH = 0.3, 0.6, 8
"""A mask may pass the expected box by this share of its size, plus that many of SAM's pixels."""

CRUMB = 0.15
"""A piece of a mask with less than this share of the largest is dropped."""


class Answer(NamedTuple):
    """SAM's four masks: `(4, rows, columns)` logits on a lattice, and the IoU expected of each."""

    logits: Floats
    lattice: Lattice
    quality: Floats


class Encoded(NamedTuple):
    """A window that is ready for prompts. The tile's cells are SAM's pixels."""

    window: Window
    tile: Tile
    network: Network
    embedding: Embedding

    def ask(self, box: Floats, point: Floats | None = None) -> Answer:
        """About the object in a box, or about that at a point, which may be about as large."""
        box = self.tile.to_cells(box)
        prompt = Prompt.of(box) if point is None else Prompt.of(inside=self.tile.to_cells(point))
        reach = LEAST_REACH + (BOX_REACH if point is None else POINT_REACH) * sizes(box)
        logits, extent, quality = self.network.decode(self.embedding, prompt, grown(box, reach))
        return Answer(logits, Lattice(self.tile.to_image(extent), logits.shape[:0:-1]), quality)


class Prompter:
    """Encodes the windows of a picture, and remembers them while they are few.

    Attributes:
        windows: Those that have been used.
    """

    def __init__(self, sam: Sam, picture: Picture, runtime: Runtime) -> None:
        self.sam, self.picture, self.runtime = sam, picture, runtime
        self.windows: list[Window] = []
        self._kept: dict[Window, Encoded] = {}

    def each(
        self, work: Callable[[Encoded, int], Result], numbers: Sequence[int]
    ) -> Iterator[Result]:
        """`work` in some of `windows`. Threads share them out, or else the encoder's work."""
        shared, alone = self.runtime, self.runtime.alone
        outer, inner = (shared, alone) if len(numbers) > 1 else (alone, shared)
        report = shared.progress if len(numbers) > REPORTED else silent

        def one(number: int) -> Result:
            window = self.windows[number]
            encoded = self._kept.get(window) or self._encode(window, inner.network(self.sam))
            if number < KEPT:
                self._kept[window] = encoded
            return work(encoded, number)

        for done, result in enumerate(outer.stream(one, numbers), 1):
            report("Drawing regions", done, len(numbers))
            yield result

    def _encode(self, window: Window, network: Network) -> Encoded:
        x0, y0, x1, y1 = window.box
        across, down = (max(round(x * window.zoom / SIDE_STEP), 1) for x in (x1 - x0, y1 - y0))
        tile = Tile((x0, y0, x1, y1), (across, down))
        embedding = network.encode(_as_rgb(tile.view(self.picture, SIDE_STEP).pixels))
        return Encoded(window, tile._replace(size=embedding.size), network, embedding)


def _as_rgb(pixels: Array) -> Array:
    """The last of too few bands is repeated, and further ones are averaged into the three."""
    bands = pixels.shape[2]
    if bands <= 3:
        return pixels[..., np.minimum(range(3), bands - 1)]
    return np.dstack([pixels[..., i::3].mean(2) for i in range(3)]).round().astype(np.uint8)


def without_crumbs(logits: Floats) -> Floats:
    count, pieces, facts, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
    if count <= 2:
        return logits
    areas = facts[1:, cv2.CC_STAT_AREA]
    return np.where(np.r_[False, areas < CRUMB * areas.max()][pieces], -logits, logits)


def bounds(logits: Floats, lattice: Lattice, levels: Sequence[float] = (0,)) -> Floats:
    """For each level, the box around the logits above it, between cells; NaN if there are none."""
    across, down, result = logits.max(0), logits.max(1), []
    for level in levels:
        (x0, x1), (y0, y1) = _span(across - level), _span(down - level)
        result.append([[x0, y0], [x1, y1]])
    return boxes.as_boxes(np.array(result) * lattice.cell + lattice.extent[:2])


def _span(profile: Floats) -> tuple[float, float]:
    (above,), values = np.nonzero(profile > 0), profile.tolist()
    if not len(above):
        return np.nan, np.nan

    def beyond(last: int, next_: int) -> float:
        return values[last] / (values[last] - values[next_]) if 0 <= next_ < len(values) else 0.5

    first, last = int(above[0]), int(above[-1])
    return first + 0.5 - beyond(first, first - 1), last + 0.5 + beyond(last, last + 1)
