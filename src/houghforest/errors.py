"""What the library raises and warns about its input."""

from typing import Any


class InputError(ValueError):
    """Something that the user can put right. The message names the file and the cause."""


class InputWarning(UserWarning):
    """Input that was usable, with a doubt that the user should hear of."""


def check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    """Raise `InputError` for an argument of another kind, in place of a `TypeError` deep inside."""
    if not isinstance(value, kind):
        raise InputError(f"{name} is of type {type(value).__name__}, but it must be {wanted}")
