"""Telling the user what reading the labels mended or left out."""

import warnings

from houghforest.data import Dataset
from houghforest.errors import InputWarning


def warn_of_problems(dataset: Dataset) -> None:
    """Issues one `InputWarning` for each kind of problem, at the line that called our caller."""
    for kind, lines in problems_by_kind(dataset).items():
        sentence = f"{kind} ({len(lines):,}){', such as' if lines[1:] else ':'} {lines[0]}"
        warnings.warn(sentence, InputWarning, stacklevel=3)


def problems_by_kind(dataset: Dataset) -> dict[str, list[str]]:
    """A line for each problem. The commonest kind comes first."""
    kinds: dict[str, list[str]] = {}
    for kind, file, detail in dataset.problems:
        kinds.setdefault(kind, []).append(f"{file}: {detail}")
    return dict(sorted(kinds.items(), key=lambda item: -len(item[1])))
