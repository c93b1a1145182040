"""`houghforest count`."""

import shlex
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from houghforest.cli import console, options

if TYPE_CHECKING:
    from houghforest.counting.totals import Count

ADVISED_SAMPLE = 20
LISTED_FILES = 3


def count(
    model: options.Model,
    inputs: Annotated[list[Path], Parameter(help="Images, folders or patterns such as '*.tif'.")],
    /,
    *,
    check: Annotated[int | None, Parameter(validator=options.AT_LEAST_ONE)] = None,
    checked: Path | None = None,
    images: options.Images = None,
    sample: Path | None = None,
    json: options.Json = False,
    confidence: options.Confidence = (),
    scale: options.Scale = None,
    device: options.Device = "cpu",
    weights: options.Weights = None,
    jobs: options.Jobs = None,
    restart: bool = False,
) -> int:
    """Give the total of each class over many images, with a 95% interval.

    Draw a sample with --check, correct its labels, and run the command again.

    Parameters
    ----------
    check
        Draw this many images at random, or tiles of a huge one, and write them with the model's
        labels for you to correct. A larger number extends the sample.
    checked
        True labels that you have for some of the images, which must be a random choice.
    sample
        The folder of the sample. By default, houghforest-check in the images' folder.
    restart
        Search again, in place of using the results that are kept with the sample.
    """
    from houghforest.batch.job import Job, deciding_settings
    from houghforest.batch.journal import kept_journal
    from houghforest.batch.stream import findings
    from houghforest.cli.progress import showing_progress
    from houghforest.counting.collection import count_findings, images_to_count
    from houghforest.counting.sample import default_folder
    from houghforest.io import read_dataset
    from houghforest.io.output import check_writable
    from houghforest.loading import load_detector

    failed = console.Failures()
    files = images_to_count(inputs, failed)
    folder = sample or default_folder(files)
    if check:
        check_writable(folder, folder=True)
    labels = read_dataset(checked, images) if checked else None
    with showing_progress() as progress:
        trained = load_detector(model, jobs=jobs, weights=weights, device=device)
        options.set_thresholds(trained, confidence)
        job = Job(trained, scale=scale)
        kept = kept_journal(folder, trained.classes, deciding_settings(model, job), restart)
        with (
            kept if check or folder.is_dir() else nullcontext() as journal,
            closing(findings(job, files, failed, None, journal, progress)) as results,
        ):
            result = count_findings(trained, results, folder, check, labels, progress)
    if json:
        console.print_json(result.to_dict())
    else:
        _print_totals(result, len(trained.training_images))
    if result.waiting:
        _ask_to_check(result, folder)
    return failed.exit_status()


def _print_totals(result: "Count", training_images: int) -> None:
    from houghforest.metrics.correction import FEWEST_CHECKED

    if len(result.folders) > 1:
        totals = ((name, own.values()) for name, own in result.folders.items())
        rows = [[name, *(f"{each.total:,}" for each in own)] for name, own in totals]
        console.table(["folder", *result.classes], rows)
        console.say("")
    console.table(*result.table())
    tiles = f" in {result.tiles:,} tiles" if result.tiles else ""
    known = f", and {result.known:,} more taken from labels" if result.known else ""
    searched = console.plural(result.images, "image")
    console.say(f"\n{searched}{tiles}: {result.checked:,} checked at random{known}.")
    console.warn_of_unfamiliar(result.unfamiliar)
    more = [total.more_to_halve for total in result.classes.values()]
    if None in more:
        advice = "" if result.waiting else f"; add --check {ADVISED_SAMPLE}"
        console.say(
            "The rest is unchecked, and rests on a model of "
            f"{console.plural(training_images, 'training image')}.\n"
            f"An interval needs a checked random sample of at least {FEWEST_CHECKED}{advice}."
        )
    elif most := max(filter(None, more), default=0):
        console.say(f"Checking about {most:,} more would halve each interval.")


def _ask_to_check(result: "Count", folder: Path) -> None:
    first = ", ".join(str(path.relative_to(folder)) for path in result.waiting[:LISTED_FILES])
    border = " Label all that reaches into the yellow frame." if result.tiles else ""
    console.note(
        f"Still to check: {len(result.waiting):,}, starting with {first}.\n"
        f"Open them with `labelme {shlex.quote(str(folder))}`. Correct each, or tick 'accepted' "
        f"if it is right.{border}\nThen run this command again."
    )
