"""What GDAL reads in a TIFF and its `.aux.xml`: the no-data value, and size on the ground."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.warp import transform

from houghforest.data import PixelSize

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
