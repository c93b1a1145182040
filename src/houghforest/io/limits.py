"""How large an input may be. Each limit is checked before the memory would be taken."""

from pathlib import Path

from houghforest.errors import InputError

MAX_PIXELS = 500_000_000
MAX_WINDOWED_PIXELS = 4_000_000_000
MAX_DECODED_BYTES = 2**32
MAX_LABEL_BYTES = 2**30
MAX_ROI_BYTES = 2**28
MAX_YAML_BYTES = 2**20
MAX_COORDINATE = 1e9


def check_pixels(name: Path | str, width: int, height: int, limit: int = MAX_PIXELS) -> None:
    """Refuses a picture or mask that is empty or too large."""
    if min(width, height) < 1 or width * height > limit:
        raise InputError(f"{name}: is {width} x {height} pixels, and the limits are 1 to {limit:,}")


def check_bytes(name: Path | str, size: int, limit: int) -> None:
    """Refuses content of more than `limit` bytes."""
    if size > limit:
        raise InputError(f"{name}: holds {size:,} bytes, and the limit is {limit:,}")
