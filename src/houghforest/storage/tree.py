"""A model as JSON and named arrays, and back.

It is rebuilt from type annotations, so a file can only fill in fields: it cannot name code to run.
"""

import math
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from houghforest.data.arrays import Array
from houghforest.storage.schema import KINDS, SCHEMAS


class UnknownPart(Exception):
    """A kind, a version or a setting that only a later release can have written."""


def flatten(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """`value` as plain data. Each array goes into `arrays`, and its name takes its place."""
    if isinstance(value, np.ndarray):
        arrays[name] = np.ascontiguousarray(value)
        return name
    if schema := SCHEMAS.get(type(value)):
        settings = {
            key: flatten(getattr(value, attribute), f"{name}.{key}", arrays)
            for key, attribute in schema.fields.items()
        }
        stage = {"kind": schema.kind, "version": schema.version, "settings": settings}
        return stage if schema.kind else settings
    if isinstance(value, dict):
        return {k: flatten(v, f"{name}.{i}", arrays) for i, (k, v) in enumerate(value.items())}
    if isinstance(value, list | tuple):
        return [flatten(part, f"{name}.{i}", arrays) for i, part in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def restore(hint: Any, tree: Any, arrays: dict[str, Array]) -> Any:
    """The inverse of `flatten`, for a value of the type `hint`."""
    origin, arguments = get_origin(hint), get_args(hint)
    choices = arguments if origin in (Union, UnionType) else (hint,)
    if tree is None and NoneType in choices:
        return None
    if origin is not dict and isinstance(tree, dict) and tree.keys() == _STAGE_KEYS:
        return _stage(choices, tree, arrays)
    if len(choices) > 1:
        return restore(choices[0], tree, arrays)
    if origin is np.ndarray:
        array = arrays.pop(tree)  # Each is used once, so a small file cannot ask for much work.
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"{tree} is not finite")
        return array
    if origin is dict:
        return {key: restore(arguments[1], part, arrays) for key, part in tree.items()}
    if origin is Literal and tree in arguments:
        return tree
    if origin and origin is not Literal and isinstance(tree, list):
        fixed = origin is tuple and ... not in arguments
        hints = arguments if fixed else arguments[:1] * len(tree)
        return tuple(restore(*pair, arrays) for pair in zip(hints, tree, strict=True))
    if hint in SCHEMAS:
        return _built(hint, tree, arrays)
    if hint is float and type(tree) in (int, float) and math.isfinite(tree):
        return float(tree)
    if type(tree) is hint and hint in (bool, int, str):
        return tree
    raise ValueError(f"{tree!r:.40} is not a {hint}")


_STAGE_KEYS = {"kind", "version", "settings"}


def _stage(choices: tuple[Any, ...], tree: Any, arrays: dict[str, Array]) -> Any:
    if not (cls := KINDS.get((tree["kind"], tree["version"]))):
        raise UnknownPart(f"version {tree['version']} of {tree['kind']!r}")
    if not set(choices) & set(cls.__mro__):
        raise ValueError(f"it holds a {tree['kind']!r} where none belongs")
    return _built(cls, tree["settings"], arrays)


def _built(cls: type, settings: dict[str, Any], arrays: dict[str, Array]) -> Any:
    schema, hints = SCHEMAS[cls], get_type_hints(cls)
    if unknown := settings.keys() - schema.fields.keys():
        raise UnknownPart(f"the setting {min(unknown)!r}")
    settings = schema.added | settings
    return cls(*(restore(hints[x], settings[key], arrays) for key, x in schema.fields.items()))
