"""Extra training views, packed with objects at other sizes, offsets and orientations.

The backbone costs the same for every cell, and in most images most cells are background. For the
price of one mirrored copy of the images, collages show each object several times over, and those
of rare classes most often.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Array, Floats
from houghforest.tiling.scale import LARGEST_CELLS, Scale
from houghforest.tiling.views import Picture, View, resize
from houghforest.training.pastes import Paste, pooled
from houghforest.training.symmetry import Symmetry

ZOOM = 0.35
"""Sizes vary by up to this much in their logarithm."""

SIDES = 16, 32
SURROUND, SURROUND_CELLS, LEAST_CELLS = 1.3, 4, 6
"""A paste's side: its object's times the first, plus the second, and at least the third."""


def collages(
    labels: Sequence[Detections],
    scale: Scale,
    symmetry: Symmetry,
    cells: float,
    usual_side: float,
    random: np.random.Generator,
) -> list[list[Paste]]:
    """Squares of about `cells` in all, each about as large as the usual tile."""
    side = max(int(np.clip(usual_side, *SIDES)), min(2 * scale.margin, SIDES[1]))
    planner = _Planner(labels, scale, symmetry, random)
    return [list(planner.fill(0, 0, side, side)) for _ in range(round(cells / side**2))]


class _Planner:
    def __init__(
        self,
        labels: Sequence[Detections],
        scale: Scale,
        symmetry: Symmetry,
        random: np.random.Generator,
    ) -> None:
        self._symmetry, self._random = symmetry, random
        self._image, xyxy, self._chance = pooled(labels)
        steps = scale.step * np.array([scale.expected(x.size) for x in labels])[self._image]
        longest, self._centre = boxes.sides(xyxy).max(1), boxes.centres(xyxy)
        self._level = np.searchsorted(scale.levels[:-1], longest / steps / LARGEST_CELLS)
        self._step = steps * np.take(scale.levels, self._level)
        self._cells = longest / self._step

    def fill(self, x: int, y: int, width: int, height: int) -> Iterator[Paste]:
        room = min(width, height) / 1.15
        chance = self._chance * np.where(self._cells * np.exp(-ZOOM) < room, 1, 1e-9)
        chosen = self._random.choice(len(chance), p=chance / chance.sum())
        zoom = min(np.exp(self._random.uniform(-ZOOM, ZOOM)), room / self._cells[chosen])
        needed = max(int(self._cells[chosen] * zoom * SURROUND) + SURROUND_CELLS, LEAST_CELLS)
        across, down = _share(width, needed), _share(height, needed)

        turn = self._symmetry.draw(self._random) * zoom / self._step[chosen]
        middle = self._random.uniform(-0.5, 0.5, 2) + np.array([x + across / 2, y + down / 2])
        shift, window = middle - turn @ self._centre[chosen], (x, y, x + across, y + down)
        yield Paste(self._image[chosen], turn, shift, window, self._level[chosen])
        if down < height:
            yield from self.fill(x, y + down, across, height - down)
        if across < width:
            yield from self.fill(x + across, y, width - across, height)


def _share(length: int, needed: int) -> int:
    """How much of `length` to take, so that no useless sliver is left."""
    if length < needed + LEAST_CELLS:
        return length
    return length // round(length / needed) if length > 2 * needed else needed


def blank(pastes: Sequence[Paste], cell: int, bands: int, with_depth: bool) -> View:
    """An empty view, of the size that `pastes` fill."""
    columns, rows = np.max([paste.window[2:] for paste in pastes], axis=0)
    shape = rows * cell, columns * cell
    depth = np.full(shape, np.nan, np.float32) if with_depth else None
    return View(np.zeros((*shape, bands), np.uint8), np.zeros((rows, columns), bool), depth)


def paint(collage: View, paste: Paste, picture: Picture) -> None:
    """Fill one paste's window. Whatever lies outside the image is a plain colour, and invalid."""
    cell = collage.cell
    source = boxes.clip(paste.source_window(), picture.size)
    x0, y0, x1, y1 = np.concatenate([np.floor(source[:2]), np.ceil(source[2:])]).astype(int)
    placed = paste.place(boxes.as_boxes([x0, y0, x1, y1]))[0] - paste.window[:2] * 2
    left, top, right, bottom = np.round(placed * cell).astype(int)
    size = max(right - left, 1), max(bottom - top, 1)
    upright = size if paste.turn[0, 0] else size[::-1]
    piece = picture.view((x0, y0, x1, y1), upright, upright)

    x0, y0, x1, y1 = paste.window
    window = slice(y0 * cell, y1 * cell), slice(x0 * cell, x1 * cell)
    collage.pixels[window] = np.median(piece.pixels[::cell, ::cell], (0, 1))
    _copy(_oriented(piece.pixels, paste.turn), collage.pixels[window], left, top)
    if collage.depth is not None and piece.depth is not None:
        _copy(_oriented(piece.depth, paste.turn), collage.depth[window], left, top)
    valid = np.zeros((*collage.pixels[window].shape[:2], 1), np.float32)
    _copy(_oriented(piece.valid, paste.turn), valid[..., 0], left, top)
    collage.valid[y0:y1, x0:x1] = resize(valid, (x1 - x0, y1 - y0))[..., 0] > 0.25


def _oriented(pixels: Array, turn: Floats) -> Array:
    across, down = np.sign(turn.sum(1)).astype(int)
    return (pixels if turn[0, 0] else pixels.swapaxes(0, 1))[::down, ::across]


def _copy(piece: Array, target: Array, left: int, top: int) -> None:
    piece = piece[max(-top, 0) :, max(-left, 0) :]
    target = target[max(top, 0) :, max(left, 0) :][: piece.shape[0], : piece.shape[1]]
    target[:] = piece[: target.shape[0], : target.shape[1]]
