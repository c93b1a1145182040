"""`houghforest suggest`."""

import shlex
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from houghforest.cli import console, options
from houghforest.errors import InputError

if TYPE_CHECKING:
    from houghforest.io.inputs import Failed, ImageFile
    from houghforest.runtime import Runtime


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
    from houghforest.app.choice import spread
    from houghforest.batch.job import Job
    from houghforest.batch.stream import findings
    from houghforest.cli.progress import showing_progress
    from houghforest.io.formats.labelme import write_suggestion
    from houghforest.io.inputs import find_images
    from houghforest.io.output import Guard
    from houghforest.loading import load_detector
    from houghforest.runtime import Runtime

    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder of images")
    failed = console.Failures()
    images = find_images([folder], failed)
    with showing_progress() as progress:
        trained = load_detector(model, jobs=jobs, weights=weights)
        free = _unlabelled(images, folder, trained.training_images)
        labelled = spread(sorted(set(images) - set(free)), among)
        free = spread(free, max(among, count))
        Guard().check(*(image.path.with_suffix(".json") for image in free))
        if trained.settings.features == "classic":  # Such a model needs no download.
            chosen = spread(free, count)
        else:
            chosen = _chosen(free, labelled, count, Runtime(jobs, progress, weights), failed)
        results = list(findings(Job(trained), chosen, failed, progress=progress))
    rows = [[x.image.name, len(x.found)] for x in results if write_suggestion(x.image, x.found)]
    if rows:
        console.table(["image", "boxes"], rows)
        place = shlex.quote(str(folder))
        console.note(
            f"Wrote {console.plural(len(rows), 'suggestion')}. Correct them with `houghforest "
            f"label {place}`; or in LabelMe, where you tick 'accepted' if one is right.\n"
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


def _chosen(
    free: list["ImageFile"],
    labelled: list["ImageFile"],
    count: int,
    runtime: "Runtime",
    failed: "Failed",
) -> list["ImageFile"]:
    from houghforest.app import choice
    from houghforest.app.quick.scene import BACKBONE
    from houghforest.io.images import read_image
    from houghforest.runtime import one_thread_each

    def look(image: "ImageFile") -> Any:
        try:
            return choice.look_of(read_image(image.path), runtime.alone)
        except InputError as error:
            return error

    images, looks = [*free, *labelled], {}
    runtime.alone.network(BACKBONE)
    with one_thread_each():
        for image, own in zip(images, runtime.map(look, images, "Comparing images"), strict=True):
            if isinstance(own, InputError):
                failed(own)
            else:
                looks[image] = own
    free, known = [i for i in free if i in looks], [looks[i] for i in labelled if i in looks]
    return [free[i] for i in choice.chosen([looks[image] for image in free], known, count)]
