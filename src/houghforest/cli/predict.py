"""`houghforest predict`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from houghforest.cli import console, options
from houghforest.cli.outputs import NOTHING_WRITTEN, Outputs, Write
from houghforest.cli.pipes import PIPE, piped
from houghforest.errors import InputError

if TYPE_CHECKING:
    from houghforest.batch.job import Job
    from houghforest.batch.journal import Journal
    from houghforest.batch.stream import Finding
    from houghforest.io.inputs import Failed, ImageFile
    from houghforest.io.output import Guard
    from houghforest.runtime import Progress

USUAL_SCALES = 0.8, 1.25
"""Another scale is printed beside the image's counts."""


def predict(
    model: options.Model,
    inputs: Annotated[
        list[Path],
        Parameter(
            help="Images, videos, folders, patterns such as '*.tif', or -.",
        ),
    ],
    /,
    *,
    outputs: Outputs | None = None,
    masks: bool = False,
    json: bool = False,
    confidence: options.Confidence = (),
    scale: options.Scale = None,
    every: Annotated[int, Parameter(validator=options.AT_LEAST_ONE)] = 1,
    track: bool = False,
    scheduler: str | None = None,
    device: options.Device = "cpu",
    weights: options.Weights = None,
    jobs: options.Jobs = None,
    restart: bool = False,
    overwrite: options.Overwrite = False,
) -> int:
    """Find and count objects in images and videos.

    A run that was stopped goes on where it was when you give the same command again.

    Parameters
    ----------
    masks
        Outline each object too.
    json
        Print a line of JSON for each image, in place of its counts.
    every
        Of a video, search one frame in this many.
    track
        Follow the objects of a video, so that each counts once in the total.
    scheduler
        The address of a Dask scheduler, whose workers see the images at the same paths.
    restart
        Discard the results of a run that was stopped.
    """
    from houghforest.batch.job import Job, deciding_settings, model_digest
    from houghforest.cli.progress import showing_progress
    from houghforest.detector import Detector
    from houghforest.io.inputs import find_images
    from houghforest.io.output import Guard
    from houghforest.loading import load

    asked, failed = outputs or Outputs(), console.Failures()
    if json and PIPE in asked.paths:
        raise InputError("--json and - would share the standard output; write the file by name")
    with piped(inputs, asked) as (inputs, outputs), showing_progress() as progress:
        outputs.check()
        files = find_images(inputs, failed, videos=True)
        given = [model, *(file.path for file in files)]
        trained = load(model, jobs=jobs, weights=weights, device=device)
        resuming = trained.classes, files, outputs, restart, overwrite
        if isinstance(trained, Detector):
            options.set_thresholds(trained, confidence)
            job = Job(trained, None, masks or outputs.format == "labels", scale, every)
            with _journal(partial(deciding_settings, model, job), *resuming) as journal:
                guard = Guard(given, overwrite, lock=journal.path if journal else None)
                say = console.note if PIPE in asked.paths else console.say
                report = partial(_print_json, job) if json else partial(_report, say)
                where = guard, journal, scheduler, track
                _find_objects(job, files, outputs, *where, report, failed, progress)
        else:
            from houghforest.cli.class_maps import check_outputs, write_class_maps

            if confidence or json or PIPE in asked.paths:
                raise InputError(
                    f"{model}: gives a class to every pixel, and has no confidence, --json or "
                    "output to -"
                )
            check_outputs(outputs, trained)
            trained.check(scale)
            with (
                _journal(
                    lambda: {"the model": model_digest(model), "--scale": scale}, *resuming
                ) as journal,
                _client(scheduler) as client,
            ):
                guard = Guard(given, overwrite, lock=journal.path if journal else None)
                _note_resuming(journal)
                write_class_maps(
                    trained, files, scale, outputs, guard, journal, client, failed, progress
                )
    for path in asked.paths:
        if path != PIPE:
            console.note(f"Wrote {path}")
    return failed.exit_status()


def _find_objects(
    job: "Job",
    files: Sequence["ImageFile"],
    outputs: Outputs,
    guard: "Guard",
    journal: "Journal | None",
    scheduler: str | None,
    track: bool,
    report: Callable[[Iterable["Finding"], Write], int],
    failed: "Failed",
    progress: "Progress",
) -> None:
    """Search, print and write."""
    from houghforest.batch.stream import findings
    from houghforest.batch.tracking import tracked

    with outputs.open(files, job, guard, track) as write, _client(scheduler) as client:
        _note_resuming(journal)
        with closing(findings(job, files, failed, client, journal, progress)) as results:
            if not report(tracked(results) if track else results, write):
                raise InputError(NOTHING_WRITTEN)


def _note_resuming(journal: "Journal | None") -> None:
    if known := journal and journal.count():
        console.note(f"Resuming after {console.plural(known, 'result')}.")


@contextmanager
def _client(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
        return
    from houghforest.batch.cluster import connect

    with connect(scheduler) as client:
        if not client.nthreads():
            console.note(f"{scheduler} has no workers yet; the run starts when one joins.")
        yield client


def _journal(
    deciding: Callable[[], dict[str, object]],
    classes: tuple[str, ...],
    files: Sequence["ImageFile"],
    outputs: Outputs,
    restart: bool,
    overwrite: bool,
) -> AbstractContextManager["Journal | None"]:
    """The journal, with all that a run must share with the one that it resumes."""
    from houghforest.batch.journal import open_journal
    from houghforest.batch.stream import is_lone_image

    # A lone image leaves nothing to resume, and making a journal waits for the disk.
    if not outputs.journal or (is_lone_image(files) and not outputs.journal.exists()):
        return nullcontext()
    overlays = outputs.overlays and outputs.overlays.resolve()
    settings = deciding() | {
        "--overlays": overlays,
        "--numbers": outputs.numbers,
    }
    return open_journal(outputs.journal, classes, settings, restart, overwrite)


def _print_json(job: "Job", results: Iterable["Finding"], write: Write) -> int:
    """`_report` for programs."""
    from houghforest.io.lines import as_json
    from houghforest.io.output import writing_to
    from houghforest.io.results import Result

    count = 0
    for finding in results:
        write(finding)
        result = Result(finding.image, finding.found, finding.tracks)
        line = dumps(as_json(result, job.model.thresholds))
        writing_to("the standard output")(console.out.out)(line)
        count += 1
    return count


def _report(say: Callable[[str], None], results: Iterable["Finding"], write: Write) -> int:
    """Write and print each result, and then the totals. Returns how many there were."""
    from houghforest.batch.tracking import Tally
    from houghforest.io.output import writing_to

    say = writing_to("the standard output")(say)
    tally = Tally()
    kinds: Counter[str] = Counter()
    unfamiliar = []
    for finding in results:
        write(finding)
        counts, scale = finding.found.counts, finding.found.scale or 1
        remark = "" if USUAL_SCALES[0] <= scale <= USUAL_SCALES[1] else f" (at scale {scale:.3g})"
        if finding.found.unfamiliar:
            remark += " (unfamiliar)"
            unfamiliar.append(finding.image.name)
        say(f"{finding.image.name}: {_listed(counts)}{remark}")
        tally.add(finding)
        kinds["frame" if finding.image.frame else "image"] += 1
    if kinds.total() > 1:
        searched = " and ".join(console.plural(count, kind) for kind, count in kinds.items())
        say(f"Total in {searched}: {_listed(tally.totals)}")
    console.warn_of_unfamiliar(unfamiliar)
    return kinds.total()


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count) or "nothing"
