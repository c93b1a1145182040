"""Outlines from SAM, in the pixels of the image."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from houghforest.app.pictures import OpenImage, Window
from houghforest.data import boxes
from houghforest.data.arrays import Array, Floats
from houghforest.networks import sam2
from houghforest.runtime import Runtime
from houghforest.tiling.tiles import Tile

SIDES = 448, 768
"""The range of the longer side at which a window is encoded."""
SMOOTHING = 0.6
"""How far a polygon may stray from its mask, in encoded pixels."""
SIZE_PULL = 0.15
"""What an answer to a click loses in quality for each factor of e from the labelled sizes."""


class Region(NamedTuple):
    """One connected piece of a mask.

    Attributes:
        ring: `(n, 2)` points around it.
        quality: The IoU that SAM expects of it.
        stability: Its area at a strict threshold over that at a lax one.
        cut: Whether it runs out of the part of the window that was decoded.
    """

    ring: Floats
    box: Floats
    quality: float
    stability: float
    cut: bool


@dataclass(frozen=True, eq=False)
class Encoded:
    """A window of an image, ready for prompts. The tile's cells are SAM's pixels."""

    network: sam2.Network
    embedding: sam2.Embedding
    tile: Tile

    @classmethod
    def of(cls, image: OpenImage, window: Window, side: float, runtime: Runtime) -> "Encoded":
        sides = np.subtract(window[2:], window[:2])
        steps = np.round(sides / sides.max() * np.clip(side, *SIDES) / sam2.SIDE_STEP).clip(2)
        width, height = (steps * sam2.SIDE_STEP).astype(int).tolist()
        network = runtime.network(sam2.Sam())
        embedding = network.encode(image.rgb(window, (width, height)))
        return cls(network, embedding, Tile(window, embedding.size))

    def regions(
        self,
        box: ArrayLike = (),
        inside: ArrayLike = (),
        outside: ArrayLike = (),
        within: ArrayLike | None = None,
    ) -> list[Region]:
        """The answers to a prompt: up to three for a lone point, and else one."""
        prompt = sam2.Prompt.of(*map(self._encoded, (box, inside, outside)))
        part = None if within is None else self._encoded(within).ravel()
        masks = self.network.decode(self.embedding, prompt, part)
        answers = (1, 2, 3) if len(prompt.xy) == 1 else (0,)
        return [region for answer in answers if (region := self._region(masks, answer))]

    def clicked(self, inside: ArrayLike, outside: ArrayLike, sizes: Floats) -> list[Region]:
        """`regions`, the likeliest first, given the logarithms of the labelled objects' sizes."""

        def merit(region: Region) -> float:
            gaps = np.abs(sizes - boxes.log_sizes(region.box))
            return region.quality - SIZE_PULL * (np.quantile(gaps, 0.25) if len(gaps) else 0)

        return sorted(self.regions((), inside, outside), key=merit, reverse=True)

    def _encoded(self, points: ArrayLike) -> Floats:
        return self.tile.to_cells(np.reshape(points, (-1, 2)))

    def _region(self, masks: sam2.Masks, answer: int) -> Region | None:
        logits, step = masks.logits[answer], sam2.MASK_STEP
        if (piece := _largest_piece(logits > 0)) is None:
            return None
        x0, y0 = np.maximum(piece.min(0) - 2, 0)
        x1, y1 = piece.max(0) + 3
        near = logits[y0:y1, x0:x1]
        if (ring := _largest_piece(cv2.resize(near, None, fx=step, fy=step) > 0)) is None:
            return None
        corner = masks.window[:2] + step * np.array([x0, y0])
        low, high = ring.min(0) + corner, ring.max(0) + 1 + corner
        inner = np.r_[masks.window[:2] > 0, masks.window[2:] < self.embedding.size]
        cut = inner & np.r_[low <= masks.window[:2], high >= masks.window[2:]]
        simple = cv2.approxPolyDP(ring, SMOOTHING, True)[:, 0]
        if len(simple) < 3 or (spans := np.ptp(simple, axis=0)).min() == 0:
            return None
        # A contour runs through the centres of pixels, and the outline lies on their edges.
        points = self.tile.to_image((simple - simple.min(0)) / spans * (high - low) + low)
        stability = np.count_nonzero(near > 1) / np.count_nonzero(near > -1)
        box = np.r_[points.min(0), points.max(0)]
        return Region(points, box, float(masks.quality[answer]), float(stability), bool(cut.any()))


def _largest_piece(mask: Array) -> Array | None:
    rings, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return max(rings, key=cv2.contourArea)[:, 0] if rings else None
