"""A folder of things that are slow to make and safe to delete."""

import hashlib
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from houghforest.data.arrays import Array
from houghforest.errors import InputError
from houghforest.io.output import atomic_write

Arrays = dict[str, Array]

MAX_FEATURE_BYTES = 2 * 2**30
_UNUSABLE = InputError, OSError, RuntimeError


def folder() -> Path:
    """`$HOUGHFOREST_CACHE`, or the system's place for a user's caches."""
    return Path(os.environ.get("HOUGHFOREST_CACHE") or user_cache_path("houghforest"))


def stored(name: str, make: Callable[[], Arrays]) -> Arrays:
    """The arrays kept under `name`. If they are absent or damaged, they are made and kept."""
    # Damage, or a user without a home, can show as nearly any exception.
    with suppress(Exception), (path := folder() / f"{name}.npz").open("rb") as file:
        arrays = dict(np.load(file))
        if arrays.pop("checksum") == _checksum(arrays):
            with suppress(OSError):
                path.touch()
            return arrays
    arrays = make()
    with suppress(*_UNUSABLE), atomic_write(folder() / f"{name}.npz") as temporary:
        np.savez(temporary, allow_pickle=False, checksum=_checksum(arrays), **arrays)
    return arrays


def _checksum(arrays: Arrays) -> int:
    """Zip's checksums miss a lost member, and a shape that makes NumPy stop reading early."""
    return sum(
        zlib.crc32(np.ascontiguousarray(x).data, zlib.crc32(f"{name} {x.dtype} {x.shape}".encode()))
        for name, x in arrays.items()
    )


def features_of(pixels: Array, settings: str, compute: Callable[[Array], Arrays]) -> Arrays:
    """`compute(pixels)`, looked up by the pixels' content and the settings that shape it."""
    key = hashlib.sha256(f"{settings} {pixels.shape}".encode())
    key.update(pixels.tobytes())
    return stored(f"features/{key.hexdigest()}", lambda: compute(pixels))


def trim() -> None:
    """Delete the least recently used features that do not fit in `MAX_FEATURE_BYTES`."""
    with suppress(*_UNUSABLE):
        files = [(path.stat(), path) for path in folder().glob("features/*.npz")]
        total = 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            total += status.st_size
            if total > MAX_FEATURE_BYTES:
                path.unlink()
