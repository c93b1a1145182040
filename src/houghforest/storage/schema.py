"""What the model file calls each class and field. These names outlive the code's own."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Class = TypeVar("Class", bound=type)


class Schema(NamedTuple):
    """How one class is stored. `fields` leads from the file's names to the attributes."""

    kind: str
    version: int
    fields: dict[str, str]
    added: dict[str, Any]


SCHEMAS: dict[type, Schema] = {}
KINDS: dict[tuple[str, int], type] = {}


def stored(names: str, kind: str = "", version: int = 1, **added: Any) -> Callable[[Class], Class]:
    """Let a dataclass or a named tuple be part of a model.

    Args:
        names: What the file calls each field, in the order of the fields. They never change.
        kind: What the file calls the class, where it must say which of several it holds.
        version: Fixes whatever else the class's predictions depend on.
        added: For each name that earlier files lack, the value that they stand for.
    """

    def register(cls: Any) -> Any:
        attributes = getattr(cls, "_fields", None) or [x.name for x in dataclasses.fields(cls)]
        SCHEMAS[cls] = Schema(
            kind, version, dict(zip(names.split(), attributes, strict=True)), added
        )
        if kind:
            KINDS[kind, version] = cls
        return cls

    return register
