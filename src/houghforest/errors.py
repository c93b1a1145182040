"""What the library raises and warns about its input."""

from collections.abc import Hashable, Sequence
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Something that the user can put right. The message names the file and the cause."""


class InputWarning(UserWarning):
    """Input that was usable, with a doubt that the user should hear of."""


def check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    """Raise `InputError` for an argument of another kind, in place of a `TypeError` deep inside."""
    if not isinstance(value, kind):
        raise InputError(f"{name} is of type {type(value).__name__}, but it must be {wanted}")


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> Any:
    """The one of `choices` that equals `value`, or an `InputError`."""
    if not isinstance(value, Hashable) or value not in choices:
        raise InputError(f"{name} is {value!r}, but it must be one of {choices}")
    return choices[choices.index(value)]


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """`value`, or an `InputError`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}, but it must be a whole number, at least {least}")
    return int(value)


def probability(name: str, value: Any) -> float:
    """`value`, or an `InputError`."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} is {value!r}, but it must be a number from 0 to 1")
    return float(value)
