"""Folders, patterns and videos as one stream of results, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

from houghforest.batch.job import Job, Outcome, Task, Work
from houghforest.batch.journal import Journal, key_of
from houghforest.batch.tracking import tracked
from houghforest.data import Detections, PixelSize, Raster
from houghforest.data.arrays import Array
from houghforest.data.measurements import band_columns, measure
from houghforest.detector import Detector
from houghforest.errors import InputError, check_type
from houghforest.io.files import is_video
from houghforest.io.images import as_raster
from houghforest.io.inputs import Failed, ImageFile, find_images, warn
from houghforest.runtime import Progress, Workers, silent, thread_count
from houghforest.settings import StatedScale

LARGE_FILE_BYTES = 2**25
"""A larger image gets all the threads to itself, so that only one such is in memory."""

GLIMPSES = 6
"""The frames that decide a video's scale."""


class Finding(NamedTuple):
    """The result of one image, or of one frame of a video.

    Attributes:
        image: Its file and name. `image.frame` holds a frame's number and time.
        found: The objects.
        pixel_size: Where the file states one.
        source: The file, or a frame's pixels.
        resumed: Whether an earlier run found it.
        tracks: With `track`, a number for each object of a frame, which it keeps in the video.
    """

    image: ImageFile
    found: Detections
    pixel_size: PixelSize | None
    source: Path | Raster
    resumed: bool = False
    tracks: Sequence[int] | None = None

    def read(self) -> Raster:
        """The pixels that were searched."""
        return as_raster(self.source)

    def measurements(self, pixel_size: PixelSize | None = None) -> dict[str, Array]:
        """The columns of `predict --measurements`. The pixels are read only for masks."""
        bands = {} if self.found.outlines is None else band_columns(self.found, self.read())
        return measure(self.found, pixel_size or self.pixel_size) | bands


def predict_files(
    model: Detector,
    inputs: str | Path | Iterable[str | Path],
    *,
    confidence: float | None = None,
    masks: bool = False,
    scale: StatedScale = None,
    every: int = 1,
    track: bool = False,
    client: Any = None,
    progress: Progress = silent,
) -> Iterator[Finding]:
    """`model.predict` for each image and video frame, in order. A bad file gives a warning.

    Args:
        inputs: Images, videos, folders and patterns.
        every: Of a video, search one frame in this many.
        track: Follow the objects of a video from frame to frame.
        client: A `dask.distributed.Client`, whose workers see the images at the same paths.
    """
    paths = input_paths(inputs)
    check_type("model", model, Detector, "a Detector; hf.load(path) reads one from its file")
    check_type("confidence", confidence, Real | None, "a number")
    check_type("scale", scale, Real | str | None, "a number or 'image'")
    check_type("every", every, Integral, "a whole number")
    if client is not None:
        from houghforest.batch.cluster import Client

        check_type("client", client, Client, "a dask.distributed.Client(address)")
    job = Job(model, confidence, masks, scale, every)
    results = findings(job, find_images(paths, videos=True), warn, client, progress=progress)
    return tracked(results) if track else results


def input_paths(inputs: Any) -> list[str | Path]:
    """One path or several, as a list."""
    is_many = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes)
    for path in (paths := list(inputs) if is_many else [inputs]):
        check_type("an input", path, str | os.PathLike, "a path; model.predict_many takes pixels")
    return paths


def is_lone_image(files: Sequence[ImageFile]) -> bool:
    """Whether a run has just one result to give."""
    return len(files) == 1 and not is_video(files[0].path)


def findings(
    job: Job,
    files: Sequence[ImageFile],
    failed: Failed,
    client: Any = None,
    journal: Journal | None = None,
    progress: Progress = silent,
) -> Generator[Finding, None, None]:
    """What the journal holds is not searched again. The rest enter it once they have been used."""
    waiting: deque[tuple[ImageFile, Task, str | None, Outcome | None]] = deque()

    def tasks(some: Iterable[ImageFile]) -> Iterator[Task | None]:
        for file in some:
            for image, task in _tasks_in(file, job, failed, progress):
                key = key_of(image) if journal else None
                known = journal.get(key) if journal else None
                waiting.append((image, task, key, known))
                yield None if known else task

    place = {file.path: number for number, file in enumerate(files)}
    if not is_lone_image(files):
        # Missing weights then give one message. A lone image loads the backbone for all threads.
        if client is None:
            job.prepare()
        progress("Finding objects", 0, len(files))
    for outcome in outcomes(job, files, tasks, client, progress):
        image, task, key, known = waiting.popleft()
        if isinstance(outcome, InputError):
            failed(outcome)
        elif known:
            yield Finding(image, *known, task.source, resumed=True)
        elif outcome:
            yield Finding(image, outcome.found, outcome.pixel_size, task.source)
            if journal:
                journal.add(key, outcome)
        progress("Finding objects", place[image.path] + (image.frame is None), len(files))


def outcomes(
    job: Work,
    files: Sequence[ImageFile],
    tasks: Callable[[Iterable[ImageFile]], Iterator[Task | None]],
    client: Any,
    progress: Progress,
) -> Iterator[Any]:
    """On a cluster; or with an image on each thread; or with all the threads on one image."""
    if client is not None:
        from houghforest.batch.cluster import spread

        yield from spread(client, job, tasks(files))
        return
    jobs = job.model.jobs
    few = len(files) < thread_count(jobs)
    for alone, some in groupby(files, lambda f: not is_video(f.path) and (few or _is_large(f))):
        if alone:
            yield from (job(task, jobs, progress) for task in tasks(some))
        else:
            yield from Workers(jobs).stream(job, tasks(some))


def _is_large(file: ImageFile) -> bool:
    with suppress(OSError):
        return file.path.stat().st_size > LARGE_FILE_BYTES
    return False


def _tasks_in(
    file: ImageFile, job: Job, failed: Failed, progress: Progress
) -> Iterator[tuple[ImageFile, Task]]:
    if not is_video(file.path):
        yield file, Task(file.path, job.scale)
        return
    from houghforest.io.video import Video

    try:
        video = Video(file.path)
        # One scale for all the frames: it costs less, and empty frames could not tell.
        scale = job.scale or job.model.scale_of(video.glimpses(GLIMPSES))
        for number, seconds, pixels in video.stills(job.every):
            progress("Frames of the video", number + 1, video.length)
            frame = file._replace(name=f"{file.name}#{number}", frame=(number, seconds))
            yield frame, Task(Raster(pixels, name=str(file.path)), scale)
    except InputError as error:
        failed(error)
