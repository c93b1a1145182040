"""The model file: one safetensors file, with everything that is not an array as JSON metadata.

A model is a tree of dataclasses and named tuples. It is rebuilt from their type annotations, so a
file can only fill in fields: it cannot name code to run. Each dataclass checks its own arrays in
`__post_init__`, and raises `ValueError` for any that compiled code could not walk safely.
"""

import dataclasses
import hashlib
import json
import math
import os
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from houghforest.data.arrays import Array
from houghforest.errors import InputError
from houghforest.io.output import atomic_write

FORMAT = 2
MAX_BYTES = 2 * 2**30
_KEY = "houghforest"


def write(path: str | os.PathLike[str], model: object) -> None:
    """Save a tree of dataclasses, named tuples, sequences, dicts, plain values and arrays."""
    arrays: dict[str, Array] = {}
    tree = _flatten(model, "model", arrays)
    header = {"format": FORMAT, "sha256": _digest(tree, arrays), "model": tree}
    with atomic_write(path) as temporary:
        temporary.write_bytes(save(arrays, {_KEY: json.dumps(header)}))


def read(path: str | os.PathLike[str], kind: Any) -> Any:
    """The model in a file, as an instance of `kind`, which is a class or a union of classes."""
    path = Path(path)
    try:
        if not path.is_file():
            raise InputError(f"{path}: no such model file")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is larger than a model file may be ({MAX_BYTES >> 30} GB)")
        with safe_open(path, "np") as file:
            if _KEY not in (file.metadata() or {}):
                raise InputError(f"{path}: is a safetensors file, but not a houghforest model")
            header = json.loads(file.metadata()[_KEY])
            if header["format"] != FORMAT:
                remedy = "upgrade houghforest" if header["format"] > FORMAT else "train it again"
                raise InputError(
                    f"{path}: has model format {header['format']}, and this houghforest reads "
                    f"format {FORMAT}; {remedy}"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path}: is not a model file, or was cut short ({error})") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except InputError:
        raise
    except _MALFORMED as error:
        raise InputError(f"{path}: is a damaged model file: {error}") from error
    try:
        if header["sha256"] != _digest(header["model"], arrays):
            raise ValueError("its checksum does not match")
        return _restore(kind, header["model"], arrays)
    except _MALFORMED as error:
        raise InputError(f"{path}: is a damaged model file: {error}") from error


_MALFORMED = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def _digest(tree: object, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(tree).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _fields(kind: type) -> tuple[str, ...]:
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind) if field.init)
    return getattr(kind, "_fields", ())


def _flatten(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name] = np.ascontiguousarray(value)
        return name
    if fields := _fields(type(value)):
        parts = {key: _flatten(getattr(value, key), f"{name}.{key}", arrays) for key in fields}
        return {"type": type(value).__name__, **parts}
    if isinstance(value, dict):
        return {k: _flatten(v, f"{name}.{i}", arrays) for i, (k, v) in enumerate(value.items())}
    if isinstance(value, list | tuple):
        return [_flatten(part, f"{name}.{i}", arrays) for i, part in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _restore(kind: Any, tree: Any, arrays: dict[str, Array]) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _restore(_choose(arguments, tree), tree, arrays)
    if origin is np.ndarray:
        array = arrays.pop(tree)  # Each is used once, so a small file cannot ask for much work.
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"{tree} is not finite")
        return array
    if origin is dict:
        return {key: _restore(arguments[1], part, arrays) for key, part in tree.items()}
    if origin is Literal and tree in arguments:
        return tree
    if origin and origin is not Literal and isinstance(tree, list):
        fixed = origin is tuple and ... not in arguments
        kinds = arguments if fixed else arguments[:1] * len(tree)
        parts = [_restore(k, part, arrays) for k, part in zip(kinds, tree, strict=True)]
        return parts if origin is list else tuple(parts)
    if fields := _fields(kind):
        if tree["type"] != kind.__name__:
            raise ValueError(f"it holds a {tree['type']} where a {kind.__name__} belongs")
        hints = get_type_hints(kind)
        return kind(**{key: _restore(hints[key], tree[key], arrays) for key in fields})
    if kind is float and type(tree) in (int, float) and math.isfinite(tree):
        return float(tree)
    if type(tree) is kind and kind in (bool, int, str, NoneType):
        return tree
    raise ValueError(f"{tree!r:.40} is not a {kind}")


def _choose(kinds: tuple[Any, ...], tree: Any) -> Any:
    """The member of a union that `tree` was written from: it says so, or there is only one."""
    name = tree.get("type") if isinstance(tree, dict) else type(tree).__name__
    named = [kind for kind in kinds if getattr(kind, "__name__", None) == name]
    return (named or [kind for kind in kinds if kind is not NoneType])[0]
