"""What scoring objects and scoring pixels share."""

import warnings
from collections.abc import Callable, Collection, Sequence

from houghforest.data import Dataset, Problem, Raster, Sample
from houghforest.errors import InputError, InputWarning
from houghforest.estimator import Estimator
from houghforest.runtime import Progress, Result, Workers
from houghforest.training.record import fingerprint

TRAINED_ON = "training image"


def require_shared_class(dataset: Dataset, labelled: Collection[str], known: Sequence[str]) -> None:
    """Raise `InputError` if the model knows none of the classes that are labelled."""
    if set(labelled).isdisjoint(known):
        raise InputError(
            f"{dataset.source} labels {', '.join(labelled)}, but the model knows "
            f"{', '.join(known)}. Classes are matched by name."
        )


def score_each(
    score: Callable[[Sample, Raster], Result],
    model: Estimator,
    dataset: Dataset,
    progress: Progress,
) -> tuple[list[Result], list[Problem]]:
    """The result of each sample in order, and a problem and a warning for each that is left out.

    Training images are left out, unless the dataset is plainly the one that was trained on.
    """
    named = sorted({sample.name for sample in dataset}.intersection(model.training_images))
    all_named = len(named) == len(dataset)
    known, taught = model.model.record.taught_images, []

    def attempt(sample: Sample) -> tuple[bool, Result | Problem | None]:
        try:
            seen = model.trained_on(sample, raster := sample.read())
            if known and fingerprint(raster) in known:
                taught.append(sample.name)
            return seen, score(sample, raster) if all_named or not seen else None
        except InputError as error:
            return False, Problem("unreadable image", sample.name, str(error))

    attempts = Workers(model.jobs, progress).map(attempt, dataset.samples, "Evaluating")
    seen = [sample.name for sample, (own, _) in zip(dataset, attempts, strict=True) if own]
    problems = [result for _, result in attempts if isinstance(result, Problem)]
    for problem in problems:
        _warn(f"{problem.detail}; it is not scored")
    if seen and len(seen) + len(problems) == len(dataset):
        if not all_named:
            raise InputError(
                f"{dataset.source}: the model was trained on every image to score, such as "
                f"{seen[0]}, some under other names; label new images to test on"
            )
        _warn("These are the training images, so the scores are higher than on new ones")
        seen = []
    elif seen:
        _warn(f"{len(seen):,} of the images, such as {seen[0]}, were trained on and are not scored")
    elif named and not model.model.record.fingerprints:
        _warn(
            f"{len(named):,} of these images, such as {named[0]}, have the name of a training "
            "image. If they are the same, the scores are too high."
        )
    if taught:
        _warn(
            f"{len(taught):,} of the images, such as {min(taught)}, were model-labelled in "
            "training, so the scores may be higher than on new ones"
        )
    kept = (result for own, result in attempts if not (own and seen))
    results = [result for result in kept if not (result is None or isinstance(result, Problem))]
    return results, problems + [Problem(TRAINED_ON, name) for name in seen]


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=5)
