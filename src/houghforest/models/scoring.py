"""What scoring objects and scoring pixels share."""

import warnings
from collections.abc import Callable, Collection, Sequence

from houghforest.data import Dataset, Problem, Sample
from houghforest.errors import InputError, InputWarning
from houghforest.runtime import Result, Workers


def require_shared_class(dataset: Dataset, labelled: Collection[str], known: Sequence[str]) -> None:
    """Raise `InputError` if the model knows none of the classes that are labelled."""
    if set(labelled).isdisjoint(known):
        raise InputError(
            f"{dataset.source} labels {', '.join(labelled)}, but the model knows "
            f"{', '.join(known)}. Classes are matched by name."
        )


def score_each(
    score: Callable[[Sample], Result], dataset: Dataset, workers: Workers
) -> tuple[list[Result], list[Problem]]:
    """The result of each sample in order, and a problem and a warning for each that fails."""

    def attempt(sample: Sample) -> Result | Problem:
        try:
            return score(sample)
        except InputError as error:
            return Problem("unreadable image", sample.name, str(error))

    results = workers.map(attempt, dataset.samples, "Evaluating")
    problems = [result for result in results if isinstance(result, Problem)]
    for problem in problems:
        warnings.warn(f"{problem.detail}; it is not scored", InputWarning, stacklevel=4)
    return [result for result in results if not isinstance(result, Problem)], problems
