"""The pixel size that OME and ImageJ record in a TIFF, and their use of its palette."""

import math
import re
from typing import Any

import numpy as np

from houghforest.data import PixelSize

_SPELLINGS = dict.fromkeys(("um", "micron", "microns", "\N{GREEK SMALL LETTER MU}m"), "µm")
_METRES = {"pm": 1e-12, "\N{LATIN CAPITAL LETTER A WITH RING ABOVE}": 1e-10, "nm": 1e-9}
_METRES |= {"µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "dm": 0.1, "m": 1, "in": 0.0254, "inch": 0.0254}
_NO_UNITS = ("", "pixel", "pixels", "reference frame")
# Neighbouring entries of a lookup table typically differ by less than this share of the range.
_SMOOTH = 1 / 16


def pixel_size(file: Any, page: Any) -> PixelSize | None:
    """Both sides in the unit of the width, if the file states them."""
    if file.is_ome:
        from defusedxml.ElementTree import fromstring

        pixels = fromstring(file.ome_metadata).find(".//{*}Pixels")
        if pixels is None or pixels.get("PhysicalSizeX") is None:
            return None
        axes = "XY" if pixels.get("PhysicalSizeY") else "XX"
        x, y = (float(pixels.get(f"PhysicalSize{axis}")) for axis in axes)
        units = [pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in axes]
    else:
        facts = file.imagej_metadata or {}
        x, y = (1 / per_unit if per_unit else 0 for per_unit in page.resolution)
        units = [facts.get("unit", ""), facts.get("yunit", facts.get("unit", ""))]
    unit, y_unit = map(_unit, units)
    if y_unit != unit:
        y *= _METRES.get(y_unit, math.nan) / _METRES.get(unit, math.nan)
    return PixelSize(x, y, unit) if 0 < x * y < math.inf and unit not in _NO_UNITS else None


def has_lookup_table(file: Any, page: Any) -> bool:
    """Whether a palette or an inverted scale is only a way to display measured values.

    A lookup table is a ramp, whereas the colours of an indexed picture are in no order.
    """
    if not (file.is_imagej or file.is_ome) or (file.imagej_metadata or {}).get("8bitcolor"):
        return False
    if page.colormap is None or not page.colormap.any():
        return True
    used = page.colormap[:, : np.flatnonzero(page.colormap.any(0))[-1] + 2].astype(int)
    return bool(np.median(np.abs(np.diff(used)).max(0)) < _SMOOTH * used.max())


def _unit(stated: object) -> str:
    # ImageJ escapes letters outside ASCII.
    unit = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(stated))
    return _SPELLINGS.get(unit, unit)
