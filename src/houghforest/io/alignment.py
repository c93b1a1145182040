"""Bringing labels into the pixels of the upright image, from whichever frame they were drawn in."""

from collections.abc import Callable

import numpy as np

from houghforest.data import Crop, Outline, Polygons, Problem
from houghforest.data.arrays import Floats
from houghforest.io.sheet import Box, Row, Sheet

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
        _move(sheet, lambda points: points * stated, lambda crop: crop)
    drawn = [row.box for row in sheet.rows + sheet.unread]
    sizes = f"the labels say {stated[0]} x {stated[1]} and the image is {size[0]} x {size[1]}"
    if sheet.orientation.size(stated) == size:
        _turn(sheet)
        sheet.note("labels turned upright", f"{sizes} after its EXIF rotation")
    elif not drawn or (_fits(drawn, size) and not _fits(drawn, stated)):
        sheet.note("size disagrees", f"{sizes}; the labels fit the image and were kept")
    elif abs(stated[0] * size[1] - stated[1] * size[0]) <= max(*stated, *size):
        _scale(sheet, stated)
        sheet.note("size disagrees", f"{sizes}; the labels were scaled to the image")
    else:
        sheet.size = stated
        detail = f"{sizes}, which is another shape; correct the size or restore the image"
        sheet.fault = Problem("size disagrees, image left out", sheet.name, detail)


def _fits(boxes: list[Box], size: tuple[int, int]) -> bool:
    reach = np.array(boxes).reshape(-1, 2).max(0)
    return bool((reach <= np.multiply(size, _OVERSHOOT)).all())


def _turn(sheet: Sheet) -> None:
    def upright(points: Floats) -> Floats:
        return sheet.orientation.points(points, sheet.stated_size)

    def turned(crop: Crop) -> Crop:
        x, y = upright(np.reshape(crop.box, (2, 2))).min(0).tolist()
        return Crop(x, y, sheet.orientation.pixels(crop.pixels))

    _move(sheet, upright, turned)


def _scale(sheet: Sheet, frame: tuple[int, int]) -> None:
    def resized(crop: Crop) -> Crop:
        # The new columns and rows whose centres lie in the crop, and the old ones under them.
        spans = np.ceil(np.reshape(crop.box, (2, 2)) * factors - 0.5).astype(int).T
        columns, rows = (
            (((np.arange(*span) + 0.5) / factor).astype(int) - start).clip(0, length - 1)
            for span, factor, start, length in zip(
                spans, factors, (crop.x, crop.y), crop.pixels.shape[::-1], strict=True
            )
        )
        return Crop.around(crop.pixels[np.ix_(rows, columns)], *spans[:, 0].tolist())

    factors = np.divide(sheet.size, frame)
    _move(sheet, lambda points: points * factors, resized)


def _move(sheet: Sheet, points: Callable[[Floats], Floats], mask: Callable[[Crop], Crop]) -> None:
    def boxes(old: list[Box]) -> list[Box]:
        if not old:
            return []
        pairs = points(np.array(old, float).reshape(-1, 2)).reshape(-1, 2, 2)
        # Mirroring swaps corners, and that is not the labeller's slip.
        backwards = np.diff(points(np.array([(0.0, 0.0), (1.0, 1.0)])), axis=0) < 0
        return list(np.where(backwards, pairs[:, ::-1], pairs).reshape(-1, 4).tolist())

    def outline(old: Outline | None) -> Outline | None:
        if old is None:
            return None
        if isinstance(old, Polygons):
            return Polygons([points(np.asarray(r, float).reshape(-1, 2)) for r in old.rings])
        return mask(old.crop(sheet.stated_size))

    def rows(old: list[Row]) -> list[Row]:
        moved = zip(boxes([row.box for row in old]), old, strict=True)
        return [row._replace(box=box, outline=outline(row.outline)) for box, row in moved]

    sheet.rows, sheet.unread = rows(sheet.rows), rows(sheet.unread)
    sheet.ignore = boxes(sheet.ignore)
