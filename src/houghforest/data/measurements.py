"""The position, size, shape and brightness of each object, as the columns of a table."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Array
from houghforest.data.masks import Crop
from houghforest.data.raster import PixelSize, Raster
from houghforest.errors import check_type

if TYPE_CHECKING:
    from houghforest.data.detections import Detections

BORDER = 1.5
"""An object that comes within this many pixels of the image's edge counts as cut by it."""
BORDER_SHARE = 0.05
"""So does a box within this share of its own size: a detector's edges are no more exact."""


class Shape(NamedTuple):
    """Measures of a mask.

    `length`, `breadth` and `angle` are those of the ellipse of equal moments. The `rect_` ones are
    those of the smallest rotated rectangle that holds every pixel.
    """

    area: float
    perimeter: float
    diameter: float
    length: float
    breadth: float
    angle: float
    circularity: float
    rect_length: float
    rect_breadth: float
    rect_angle: float


NO_SHAPE = Shape(*[np.nan] * len(Shape._fields))
UNITLESS = ("angle", "circularity", "rect_angle")
BAND_STATISTICS = ("mean", "sum", "sd")


def measure(found: "Detections", pixel_size: PixelSize | None = None) -> dict[str, Array]:
    """One row an object. Columns ending in `_px` are in pixels, and their twins in `unit`.

    Shapes are there if `found` has outlines. Without a pixel size the twins are NaN.
    """
    check_type("pixel_size", pixel_size, PixelSize | None, "like hf.PixelSize(0.65, 0.65, 'µm')")
    sides = boxes.sides(found.xyxy)
    reach = np.tile(np.maximum(sides * BORDER_SHARE, BORDER), 2)
    clearance = np.hstack([found.xyxy[:, :2], found.size - found.xyxy[:, 2:]])
    columns: dict[str, Any] = {
        "class": np.array(found.class_name, object),
        "confidence": found.confidence,
        "on_border": (clearance <= reach).any(1),
    }
    crops = None if found.outlines is None else found.crops
    pixels = _sizes(found, crops, (1, 1))
    if pixel_size is None:
        world = {name: np.full(len(found), np.nan) for name in pixels}
    else:
        world = _sizes(found, crops, (pixel_size.x, pixel_size.y))
    scaled = [name for name in pixels if name not in UNITLESS]
    columns |= {f"{name}_px": pixels[name] for name in scaled}
    columns |= {
        name: (world if pixel_size else pixels)[name] for name in UNITLESS if name in pixels
    }
    columns["unit"] = np.full(len(found), pixel_size.unit if pixel_size else "", object)
    columns |= {name: world[name] for name in scaled}
    if found.unfamiliar is not None:
        columns["unfamiliar"] = np.full(len(found), int(found.unfamiliar))
    return columns


def band_columns(found: "Detections", raster: Raster) -> dict[str, Array]:
    """Each band's mean, sum and standard deviation in each mask, over the pixels with data."""
    bands = raster.part((0, 0, 1, 1)).pixels.shape[2]
    table = np.full((bands, len(BAND_STATISTICS), len(found)), np.nan)
    for index, crop in enumerate(found.crops):
        if crop is None or not crop.area:
            continue
        part = raster.part(crop.box)
        inside = crop.pixels if part.valid is None else crop.pixels & part.valid
        if len(values := part.pixels[inside].astype(float)):
            table[..., index] = np.c_[values.mean(0), values.sum(0), values.std(0)]
    return dict(zip(band_names(bands), np.concatenate(table), strict=True))


def band_names(bands: int) -> list[str]:
    """The names of `band_columns`."""
    return [f"band{band + 1}_{name}" for band in range(bands) for name in BAND_STATISTICS]


def _sizes(
    found: "Detections", crops: list[Crop | None] | None, spacing: tuple[float, float]
) -> dict[str, Array]:
    x, y = (boxes.centres(found.xyxy) * spacing).T
    width, height = (boxes.sides(found.xyxy) * spacing).T
    sizes = {"x": x, "y": y, "width": width, "height": height}
    if crops is not None:
        shapes = np.reshape([shape_of(crop, spacing) for crop in crops], (-1, len(NO_SHAPE)))
        sizes |= zip(Shape._fields, shapes.T, strict=True)
    return sizes


def shape_of(crop: Crop | None, spacing: tuple[float, float] = (1, 1)) -> Shape:
    """Measure a mask whose pixels have this width and height."""
    if crop is None or not crop.area:
        return NO_SHAPE
    area = crop.area * spacing[0] * spacing[1]
    perimeter = _perimeter(crop, spacing)
    points = np.argwhere(crop.pixels)[:, ::-1] * spacing
    # A pixel is a rectangle, with a spread of its own.
    spread = np.cov(points.T, bias=True) + np.diag(np.square(spacing)) / 12
    breadth, length = 4 * np.sqrt(np.linalg.eigvalsh(spread))
    # Anticlockwise from the x axis as the image is shown, with y pointing down.
    angle = np.degrees(np.arctan2(-2 * spread[0, 1], spread[0, 0] - spread[1, 1]) / 2)
    circularity = min(4 * np.pi * area / perimeter**2, 1)
    diameter, rectangle = 2 * np.sqrt(area / np.pi), _rectangle(crop, spacing)
    return Shape(area, perimeter, diameter, length, breadth, angle, circularity, *rectangle)


def _rectangle(crop: Crop, spacing: tuple[float, float]) -> tuple[float, float, float]:
    """The long side, short side and angle of the smallest rectangle around the pixels' corners."""
    import cv2

    hull = cv2.convexHull(np.argwhere(crop.pixels)[:, ::-1].astype(np.int32))
    corners = (hull.reshape(-1, 1, 2) + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])) * spacing
    # In pixel widths, since OpenCV's single precision has absolute tolerances.
    rectangle = cv2.minAreaRect((corners.reshape(-1, 2) / spacing[0]).astype(np.float32))
    edges = np.diff(cv2.boxPoints(rectangle)[:3].astype(float), axis=0) * spacing[0]
    short, long = sorted(edges, key=lambda edge: (np.hypot(*edge), abs(edge[0])))
    degrees = round(np.degrees(np.arctan2(-long[1], long[0])), 3)
    return np.hypot(*long), np.hypot(*short), 90 - (90 - degrees) % 180


def _perimeter(crop: Crop, spacing: tuple[float, float]) -> float:
    """Crofton's formula: count where lines in four directions cross the outline.

    Summing pixel edges would make every disc 27% too long.
    """
    mask, (dx, dy) = np.pad(crop.pixels, 1), spacing
    across = np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    down = np.count_nonzero(mask[1:] != mask[:-1])
    slanted = np.count_nonzero([mask[1:, 1:] != mask[:-1, :-1], mask[1:, :-1] != mask[:-1, 1:]])
    # Each count is weighted by the gap between its lines and by the angles that it stands for.
    slope = np.arctan2(dy, dx)
    weighted = across * dy * slope + down * dx * (np.pi / 2 - slope)
    return float(weighted + slanted * dx * dy / np.hypot(dx, dy) * np.pi / 4) / 2
