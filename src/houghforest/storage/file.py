"""One safetensors file, with everything that is not an array as JSON metadata."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from houghforest.data.arrays import Array
from houghforest.errors import InputError
from houghforest.io.output import atomic_write
from houghforest.storage import format2
from houghforest.storage.tree import UnknownPart, flatten, restore

FORMAT = 3
MIGRATIONS = {2: format2.migrate}
"""From each released format to the next."""

MAX_BYTES = 2 * 2**30
_KEY = "houghforest"
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def write(path: str | os.PathLike[str], model: object) -> None:
    """Save a tree of `stored` classes, sequences, dicts, plain values and arrays."""
    arrays: dict[str, Array] = {}
    tree = flatten(model, "model", arrays)
    header = {"format": FORMAT, "sha256": digest(tree, arrays), "model": tree}
    with atomic_write(path) as temporary:
        temporary.write_bytes(save(arrays, {_KEY: json.dumps(header)}))


def read(path: str | os.PathLike[str], hint: Any) -> Any:
    """The model in a file, as an instance of `hint`, which is a class or a union of classes.

    Each class raises `ValueError` for arrays that compiled code could not walk safely.
    """
    path = Path(path)
    try:
        header, arrays = _contents(path)
        number, tree = header["format"], header["model"]
        if number != FORMAT and number not in MIGRATIONS:
            raise InputError(
                f"{path}: has model format {number}, and this houghforest reads formats "
                f"{min(MIGRATIONS)} to {FORMAT}; "
                + ("upgrade houghforest" if number > FORMAT else "train it again")
            )
        if header["sha256"] != digest(tree, arrays):
            raise ValueError("its checksum does not match")
        for older in range(number, FORMAT):
            tree = MIGRATIONS[older](tree, arrays)
        return restore(hint, tree, arrays)
    except SafetensorError as error:
        raise InputError(f"{path}: is not a model file, or was cut short ({error})") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except UnknownPart as error:
        raise InputError(f"{path}: has {error}, which is newer; upgrade houghforest") from error
    except _MALFORMED as error:
        if isinstance(error, InputError) and str(error).startswith(f"{path}: "):
            raise
        raise InputError(f"{path}: is a damaged model file: {error}") from error


def digest(tree: object, arrays: dict[str, Array]) -> str:
    """The checksum of a model."""
    sha256 = hashlib.sha256(json.dumps(tree).encode())
    for name, array in sorted(arrays.items()):
        sha256.update(f"{name} {array.dtype} {array.shape}".encode())
        sha256.update(array.tobytes())
    return sha256.hexdigest()


def _contents(path: Path) -> tuple[Any, dict[str, Array]]:
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is larger than a model file may be ({MAX_BYTES >> 30} GB)")
    with safe_open(path, "np") as file:
        if _KEY not in (file.metadata() or {}):
            raise InputError(f"{path}: is a safetensors file, but not a houghforest model")
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return json.loads(file.metadata()[_KEY]), arrays
