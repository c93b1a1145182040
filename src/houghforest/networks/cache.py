"""A folder of things that are slow to make and safe to delete."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from houghforest.data.arrays import Array
from houghforest.errors import InputError
from houghforest.io.output import atomic_write

MAX_FEATURE_BYTES = 2 * 2**30


def folder() -> Path:
    """`$HOUGHFOREST_CACHE`, or the system's place for a user's caches."""
    return Path(os.environ.get("HOUGHFOREST_CACHE") or user_cache_path("houghforest"))


def stored(name: str, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """The arrays kept under `name`. If they are absent or damaged, they are made and kept."""
    path = folder() / f"{name}.npz"
    # A zip file carries checksums, so every kind of damage shows as some exception.
    with suppress(Exception), path.open("rb") as file, np.load(file) as kept:
        arrays = dict(kept)
        with suppress(OSError):
            path.touch()
        return arrays
    arrays = make()
    with suppress(InputError), atomic_write(path) as temporary:
        np.savez(temporary, allow_pickle=False, **arrays)
    return arrays


def features_of(pixels: Array, settings: str, compute: Callable[[Array], Array]) -> Array:
    """`compute(pixels)`, looked up by the pixels' content and the settings that shape it."""
    key = hashlib.sha256(f"{settings} {pixels.shape}".encode())
    key.update(pixels.tobytes())
    return stored(f"features/{key.hexdigest()}", lambda: {"grid": compute(pixels)})["grid"]


def trim() -> None:
    """Delete the least recently used features that do not fit in `MAX_FEATURE_BYTES`."""
    with suppress(OSError):
        files = [(path.stat(), path) for path in folder().glob("features/*.npz")]
        total = 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            total += status.st_size
            if total > MAX_FEATURE_BYTES:
                path.unlink()
