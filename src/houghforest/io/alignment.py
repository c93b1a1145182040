"""Bringing labels into the pixels of the upright image, from whichever frame they were drawn in."""

from collections.abc import Callable

import numpy as np

from houghforest.data import Crop, Outline, Polygons, Problem
from houghforest.data.arrays import Array, Floats
from houghforest.io.sheet import Box, Sheet

# Boxes often overshoot their frame a little; one that overshoots by more was drawn in another.
_OVERSHOOT = 1.1


def align(sheet: Sheet) -> None:
    """Moves the sheet's labels onto its image, or marks it as unusable if that would be a guess."""
    stated, size = sheet.stated_size, sheet.size
    if sheet.fractions and all(size) and not (all(stated) and stated != size):
        _scale(sheet, (1, 1))
    if not all(stated) or stated == size:
        return
    if sheet.fractions:
        _move(sheet, lambda points: points * stated, lambda pixels: pixels)
    sizes = f"the labels say {stated[0]} x {stated[1]} and the image is {size[0]} x {size[1]}"
    if sheet.orientation.size(stated) == size:
        _move(sheet, lambda p: sheet.orientation.points(p, stated), sheet.orientation.pixels)
        sheet.note("labels turned upright", f"{sizes} after its EXIF rotation")
    elif not sheet.rows or (_fits(sheet, size) and not _fits(sheet, stated)):
        sheet.note("size disagrees", f"{sizes}; the labels fit the image and were kept")
    elif abs(stated[0] * size[1] - stated[1] * size[0]) <= max(*stated, *size):
        _scale(sheet, stated)
        sheet.note("size disagrees", f"{sizes}; the labels were scaled to the image")
    else:
        sheet.size = stated
        detail = f"{sizes}, which is another shape; correct the size or restore the image"
        sheet.fault = Problem("size disagrees, image left out", sheet.name, detail)


def _fits(sheet: Sheet, size: tuple[int, int]) -> bool:
    reach = np.array([row.box for row in sheet.rows]).reshape(-1, 2).max(0)
    return bool((reach <= np.multiply(size, _OVERSHOOT)).all())


def _scale(sheet: Sheet, frame: tuple[int, int]) -> None:
    def resized(pixels: Array) -> Array:
        columns, rows = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for new, old in zip(sheet.size, frame, strict=True)
        )
        return pixels[np.ix_(rows, columns)]

    factors = np.divide(sheet.size, frame)
    _move(sheet, lambda points: points * factors, resized)


def _move(
    sheet: Sheet, points: Callable[[Floats], Floats], pixels: Callable[[Array], Array]
) -> None:
    def boxes(old: list[Box]) -> list[Box]:
        pairs = points(np.array(old, float).reshape(-1, 2)).reshape(-1, 2, 2)
        # Mirroring swaps corners, and that is not the labeller's slip.
        backwards = np.diff(points(np.array([(0.0, 0.0), (1.0, 1.0)])), axis=0) < 0
        return list(np.where(backwards, pairs[:, ::-1], pairs).reshape(-1, 4).tolist())

    def outline(old: Outline | None) -> Outline | None:
        if old is None:
            return None
        if isinstance(old, Polygons):
            return Polygons([points(np.asarray(r, float).reshape(-1, 2)) for r in old.rings])
        crop, whole = old.crop(sheet.stated_size), np.zeros(sheet.stated_size[::-1], bool)
        whole[crop.window] = crop.pixels
        return Crop.around(pixels(whole))

    moved = zip(boxes([row.box for row in sheet.rows]), sheet.rows, strict=True)
    sheet.rows = [row._replace(box=box, outline=outline(row.outline)) for box, row in moved]
    sheet.ignore = boxes(sheet.ignore)
