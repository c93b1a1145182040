"""GeoTIFFs through GDAL: the no-data value and the size on the ground, and writing class maps."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.transform import Affine
from rasterio.warp import transform

from houghforest.data import PixelSize
from houghforest.data.arrays import Array, Ints
from houghforest.io.places import Place
from houghforest.io.provenance import COMMENT

_EARTH_CENTRED = "EPSG:4978"
# A projection that distorts lengths by more than this share gives no pixel size.
_DISTORTION = 0.02


def nodata_and_pixel_size(path: Path) -> tuple[float | None, PixelSize | None]:
    """Each is `None` where the file does not state it."""
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        file = rasterio.open(path.absolute(), driver="GTiff")
    # Asked for a mask, GDAL would open whichever file or address the metadata names as overviews.
    with file:
        return file.nodata, _pixel_size(file)


def class_geotiff(classes: Ints, names: Sequence[str], palette: Array, place: Place) -> bytes:
    """A map of `classes` at a place, in the `(n, 3)` colours. `VOID` becomes 255, no data."""
    (width, height), affine = place.size, Affine(*place.matrix.ravel())
    layout = {"tiled": True, "compress": "deflate", "nodata": 255, "dtype": "uint8", "count": 1}
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", width, height, crs=place.crs, transform=affine, **layout) as file:
            file.update_tags(TIFFTAG_IMAGEDESCRIPTION=COMMENT.decode())
            file.update_tags(1, **{f"CLASS_{number}": name for number, name in enumerate(names)})
            file.write_colormap(1, dict(enumerate(map(tuple, palette.tolist()))))
            file.write(classes.astype(np.uint8), 1)
        return bytes(memory.read())


def _pixel_size(file: Any) -> PixelSize | None:
    """In metres, if the map's lengths are those on the ground where the image lies."""
    crs, affine = file.crs, file.transform
    is_mercator = crs and crs.to_dict().get("proj") in ("merc", "webmerc")
    if not crs or crs.is_geographic or is_mercator or affine.is_identity:
        return None
    unit, metres = crs.units_factor
    x, y = np.hypot([affine.a, affine.b], [affine.d, affine.e]) * metres
    if crs.is_projected:
        corners = np.add([(0, 0), (1, 0), (0, 1)], (file.width / 2, file.height / 2))
        with suppress(Exception):  # PROJ's errors have no public type. Not every map is of Earth.
            east, north = np.reshape(affine[:6], (2, 3)) @ np.c_[corners, np.ones(3)].T
            here, right, below = np.transpose(transform(crs, _EARTH_CENTRED, east, north, [0] * 3))
            lengths = np.linalg.norm([right - here, below - here, right - below], axis=1)
            if not np.allclose(lengths, (x, y, np.hypot(x, y)), rtol=_DISTORTION, atol=0):
                return None
    return None if unit == "unknown" else PixelSize(round(float(x), 12), round(float(y), 12), "m")
