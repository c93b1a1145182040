"""A folder of overlays: a picture for each image, and a video for each video."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from houghforest.batch.stream import Finding
from houghforest.data.arrays import Array
from houghforest.io.files import is_video
from houghforest.io.inputs import ImageFile
from houghforest.io.output import Guard
from houghforest.io.video import Video, writing_video
from houghforest.report.overlay import draw
from houghforest.report.pictures import save_picture

SLOWEST_RATE = 1.0
"""Frames a second. Sparser frames make a time-lapse."""


@contextmanager
def overlay_writer(
    folder: Path, files: Sequence[ImageFile], every: int, guard: Guard, numbers: bool = False
) -> Iterator[Callable[[Finding], None]]:
    """Checks every target, and gives `write(finding)`. A video's frames must come together."""
    paths = {f.path: folder / f"{f.stem}.{'mp4' if is_video(f.path) else 'jpg'}" for f in files}
    guard.check(*paths.values())
    filming: dict[Path, Callable[[Array], None]] = {}

    def write(finding: Finding) -> None:
        source = finding.image.path
        if source not in filming:
            filming.clear()
            film.close()
        if finding.image.frame is None:
            if not (finding.resumed and paths[source].exists()):
                save_picture(draw(finding.read(), finding.found, numbers), paths[source], guard)
            return
        if not filming:
            temporary = film.enter_context(guard.writing(paths[source]))
            rate = max(Video(source).rate / every, SLOWEST_RATE)
            filming[source] = film.enter_context(writing_video(temporary, rate))
        filming[source](draw(finding.read(), finding.found, numbers))

    with ExitStack() as film:
        yield write
