"""Where the pixels of a GeoTIFF lie on the map, through rasterio."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.io.files import reading

LONGITUDE_LATITUDE = "OGC:CRS84"

# Of a compound CRS, the first part is the horizontal one.
_CODE = re.compile(
    r"(?:urn:ogc:def:crs(?:,crs)?:|http\S+/crs/)?([a-z]\w*)[:/](?:[\d.]*[:/])?(\w+)(?:[,+].*)?",
    re.I,
)


class Place(NamedTuple):
    """An image's size, its affine map from pixel edges as a 2 x 3 matrix, and that map's CRS."""

    size: tuple[int, int]
    matrix: Floats
    crs: Any

    def to_map(self, pixels: Floats) -> Floats:
        """`(n, 2)` points of the image, in its own CRS."""
        return pixels @ self.matrix[:, :2].T + self.matrix[:, 2]

    def to_pixels(self, points: Floats, crs: Any) -> Floats:
        """`(n, 2)` points of any CRS, east first, in the image. `None` is the image's own."""
        if crs and self.crs and crs != self.crs:
            from rasterio.warp import transform

            points = np.column_stack(transform(crs, self.crs, *points.T))
        return (points - self.matrix[:, 2]) @ np.linalg.inv(self.matrix[:, :2]).T

    @property
    def crs_name(self) -> str | None:
        """The CRS as the `crs` member of a GeoJSON file names it."""
        if not self.crs:
            return None
        code = self.crs.to_epsg(confidence_threshold=100)
        return f"urn:ogc:def:crs:EPSG::{code}" if code else self.crs.to_wkt()


def place_of(image: Path) -> Place | None:
    """`None` for an image that is not a GeoTIFF."""
    if image.suffix.lower() not in (".tif", ".tiff"):
        return None
    from houghforest.io.tiff import is_on_map

    with reading(image, "a GeoTIFF"):
        if not (image.is_file() and is_on_map(image)):
            return None
        import rasterio  # GDAL is slow to import.

        with rasterio.open(image.absolute(), driver="GTiff") as file:
            matrix = np.reshape(file.transform[:6], (2, 3))
            return Place((file.width, file.height), matrix, file.crs)


def crs_named(name: str) -> Any:
    """The CRS of an authority's code, such as EPSG's, or of well-known text."""
    from rasterio.crs import CRS

    # GDAL's general parser would also open a name as a file or fetch it as an address.
    if name.endswith("CRS84"):
        return CRS.from_epsg(4326)
    if code := _CODE.fullmatch(name):
        return CRS.from_user_input(f"urn:ogc:def:crs:{code[1].upper()}::{code[2]}")
    return CRS.from_wkt(name)
