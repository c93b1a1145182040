"""`houghforest suggest`."""

import heapq
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from houghforest.cli import console, options
from houghforest.errors import InputError

if TYPE_CHECKING:
    from houghforest.io.inputs import ImageFile


def suggest(
    model: options.Model,
    folder: Path,
    /,
    *,
    count: Annotated[int, Parameter(alias="-n", validator=options.AT_LEAST_ONE)] = 10,
    among: Annotated[int, Parameter(validator=options.AT_LEAST_ONE)] = 300,
    weights: options.Weights = None,
    jobs: options.Jobs = None,
) -> int:
    """Choose the images to label next, and fill in their labels for LabelMe.

    Each gets a new .json file beside it. No file that exists is changed.

    Parameters
    ----------
    folder
        The images to choose from. Those that are labelled already are passed over.
    count
        How many to suggest.
    among
        How many to look at, spread evenly over the folder.
    """
    from houghforest.batch.job import Job
    from houghforest.batch.stream import findings
    from houghforest.cli.progress import showing_progress
    from houghforest.io.formats.labelme import write_suggestion
    from houghforest.io.inputs import find_images
    from houghforest.io.output import Guard
    from houghforest.loading import load_detector
    from houghforest.metrics.counting import passes
    from houghforest.tiling.rescan import doubt

    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder of images")
    failed = console.Failures()
    images = find_images([folder], failed)
    with showing_progress() as progress:
        trained = load_detector(model, jobs=jobs, weights=weights)
        images = _spread(_unlabelled(images, folder, trained.training_images), max(among, count))
        Guard().check(*(image.path.with_suffix(".json") for image in images))
        job = Job(trained, confidence=0)
        results = findings(job, images, failed, progress=progress)
        seen = [(result.image, result.found) for result in results]
    rows = []
    for image, found in heapq.nlargest(count, seen, key=lambda result: doubt(result[1])):
        confident = found[passes(found, trained.thresholds)]
        if write_suggestion(image, confident):
            rows.append([image.name, len(confident), f"{doubt(found):.1f}"])
    if rows:
        console.table(["image", "boxes", "doubt"], rows)
        place = shlex.quote(str(folder))
        console.note(
            f"Wrote {console.plural(len(rows), 'suggestion')}. Open them with `labelme {place}`, "
            "and correct each, or tick 'accepted' if it is right.\n"
            f"Then train again. If your other labels are elsewhere, name both: train DATA {place}"
        )
    return failed.exit_status()


def _unlabelled(
    images: list["ImageFile"], folder: Path, training_images: Collection[str]
) -> list["ImageFile"]:
    from houghforest.io.suggestions import has_label_file

    known = {Path(name).name for name in training_images}
    free = [i for i in images if i.path.name not in known and not has_label_file(i.path)]
    summary = f"{folder}: {len(free):,} of {console.plural(len(images), 'image')}"
    if not free:
        raise InputError(f"{summary} are left; each has a label file or a training image's name")
    console.note(f"{summary} have neither a label file nor a training image's name.")
    return free


def _spread(images: list["ImageFile"], most: int) -> list["ImageFile"]:
    count = min(most, len(images))
    return [images[i * len(images) // count] for i in range(count)]
