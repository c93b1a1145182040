"""`houghforest predict`."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from houghforest.cli import console, options
from houghforest.cli.outputs import Outputs, Write
from houghforest.errors import InputError

if TYPE_CHECKING:
    from houghforest.batch.job import Job
    from houghforest.batch.stream import Finding

USUAL_SCALES = 0.8, 1.25
"""Another scale is printed beside the image's counts."""


def predict(
    model: options.Model,
    inputs: Annotated[
        list[Path], Parameter(help="Images, videos, folders or patterns such as '*.tif'.")
    ],
    /,
    *,
    outputs: Outputs | None = None,
    masks: bool = False,
    confidence: options.Confidence = None,
    scale: options.Scale = None,
    every: Annotated[int, Parameter(validator=options.AT_LEAST_ONE)] = 1,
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
    every
        Of a video, search one frame in this many.
    scheduler
        The address of a Dask scheduler, whose workers see the images at the same paths.
    restart
        Discard the results of a run that was stopped.
    """
    import houghforest as hf
    from houghforest.batch.job import Job
    from houghforest.batch.journal import open_journal
    from houghforest.batch.stream import find_files, findings
    from houghforest.io.output import Guard

    outputs = outputs or Outputs()
    files = find_files(inputs, skip=outputs.overlays or outputs.output)
    guard = Guard([model, *(file.path for file in files)], overwrite)
    failures = 0

    def failed(error: InputError) -> None:
        nonlocal failures
        failures += 1
        console.error(str(error))

    with console.progress_bars() as progress, ExitStack() as stack:
        trained = hf.load(model, jobs=jobs, weights=weights, device=device)
        if isinstance(trained, hf.Segmenter):
            from houghforest.cli.semantic import write_class_maps
            from houghforest.runtime import Workers

            if (confidence, scale, scheduler) != (None, None, None):
                raise InputError(
                    f"{model}: gives a class to every pixel, and has no confidence, --scale or "
                    "--scheduler"
                )
            done = write_class_maps(trained, files, outputs, guard, Workers(jobs, progress))
            return _finish(len(files) - done, len(files), outputs)
        job = Job(trained, confidence, masks or outputs.format == "labels", scale, every)
        client, journal = _client(scheduler, stack), None
        if client is None:
            trained.prepare()
        if outputs.journal:
            settings = _settings(model, job, outputs)
            journal = stack.enter_context(
                open_journal(outputs.journal, trained.classes, settings, restart)
            )
            outputs.tidy(files)
            if known := journal.count():
                console.note(f"Resuming after {console.plural(known, 'result')}.")
        write = stack.enter_context(outputs.open(files, job, guard))
        results = findings(job, files, failed, client, journal, progress)
        _report(stack.enter_context(closing(results)), write)
    return _finish(min(failures, len(files)), len(files), outputs)


def _client(scheduler: str | None, stack: ExitStack) -> Any:
    if scheduler is None:
        return None
    from houghforest.batch.cluster import connect

    client = stack.enter_context(connect(scheduler))
    if not client.nthreads():
        console.note(f"{scheduler} has no workers yet; the run starts when one joins.")
    return client


def _settings(model: Path, job: "Job", outputs: Outputs) -> dict[str, object]:
    """What a run must share with the one that it resumes."""
    with model.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "the model": digest,
        "--confidence": job.confidence,
        "--masks": job.masks,
        "--scale": job.scale,
        "--every": job.every,
        "--device": job.model.device,
        "--overlays": outputs.overlays and outputs.overlays.resolve(),
    }


def _report(results: Iterable["Finding"], write: Write) -> None:
    totals: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    for finding in results:
        write(finding)
        counts, scale = finding.found.counts, finding.found.scale or 1
        remark = "" if USUAL_SCALES[0] <= scale <= USUAL_SCALES[1] else f" (at scale {scale:.3g})"
        console.say(f"{finding.image.name}: {_listed(counts)}{remark}")
        totals.update(counts)
        kinds["frame" if finding.image.frame else "image"] += 1
    if kinds.total() > 1:
        searched = " and ".join(console.plural(count, kind) for kind, count in kinds.items())
        console.say(f"Total in {searched}: {_listed(totals)}")


def _finish(failed: int, total: int, outputs: Outputs) -> int:
    for path in outputs.paths:
        console.note(f"Wrote {path}")
    if failed:
        console.error(f"{failed:,} of {console.plural(total, 'image')} failed; see above")
    return 1 if failed else 0


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count) or "nothing"
