"""Everything that `predict` can write, behind one call for each image."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from houghforest.errors import InputError

if TYPE_CHECKING:
    from houghforest.batch.job import Job
    from houghforest.batch.stream import Finding
    from houghforest.io.inputs import ImageFile
    from houghforest.io.output import Guard

Format = Literal["coco", "csv", "yolo", "voc", "labelme", "geojson", "imagej", "labels"]
Write = Callable[["Finding"], None]

NOTHING_WRITTEN = "every image failed, so nothing was written"


@Parameter(name="*", group="Outputs")
@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Where results go.

    Parameters
    ----------
    output
        The file or folder for the detections.
    format
        By default the one that the output's suffix implies; COCO for a folder.
    points
        Write the centre of each object in place of its box. Not for yolo, voc or labels.
    overlays
        A folder for a picture of each image, and a copy of each video, with its detections.
    numbers
        Write each object's number, as in the measurements, on the overlays.
    counts
        A CSV file with a row for each image and a column for each class.
    measurements
        A CSV file with a row for each object: position, size and, with --masks, shape and
        brightness. For class maps, the area of each class.
    pixel_size
        For the measurements, such as 0.65um. By default, what each TIFF file states.
    """

    output: Annotated[Path | None, Parameter(alias="-o")] = None
    format: Format | None = None
    points: bool = False
    overlays: Path | None = None
    numbers: bool = False
    counts: Path | None = None
    measurements: Path | None = None
    pixel_size: str | None = None

    @property
    def paths(self) -> list[Path]:
        """The files and folders that were asked for."""
        return [p for p in (self.output, self.overlays, self.counts, self.measurements) if p]

    @property
    def journal(self) -> Path | None:
        """Where the results wait until the run is finished: with the first of `paths`."""
        from houghforest.io.output import names_a_file

        if not self.paths:
            return None
        first = self.paths[0]
        return Path(f"{first}.journal") if names_a_file(first) else first / "unfinished.journal"

    def check(self) -> None:
        """Refuse what is wrong whatever the model and the images are."""
        from houghforest.io.output import check_writable, names_a_file

        if self.format and not self.output:
            raise InputError("--format needs -o, the file or folder to write")
        if self.points and not self.output:
            raise InputError("--points needs -o, the file or folder to write")
        if self.pixel_size and not self.measurements:
            raise InputError("--pixel-size needs --measurements, the table that uses it")
        if self.numbers and not self.overlays:
            raise InputError("--numbers needs --overlays, the pictures that show them")
        if self.overlays and names_a_file(self.overlays):
            raise InputError(f"{self.overlays}: --overlays needs a folder, and not a file")
        for path in self.paths:
            check_writable(path, folder=not names_a_file(path))
        tables = [self.counts, self.measurements, self.output]
        if self.output and self.format == "csv":
            tables.append(self.output / "detections.csv")
        files = [path.resolve() for path in tables if path]
        if len(set(files)) < len(files):
            raise InputError("-o, --counts and --measurements each need a file of their own")

    @contextmanager
    def open(
        self, files: Sequence["ImageFile"], job: "Job", guard: "Guard", tracked: bool
    ) -> Iterator[Write]:
        """Check every target, and give `write(finding)`."""
        import numpy as np

        from houghforest.io.files import is_video
        from houghforest.io.output import writing_to
        from houghforest.io.writers import open_writer

        classes, ids = job.model.classes, job.model.category_ids
        writers: list[tuple[Path, Write]] = []
        with ExitStack() as stack:
            if self.output:
                label = stack.enter_context(
                    open_writer(
                        self.output,
                        files,
                        classes,
                        ids,
                        format=self.format,
                        guard=guard,
                        points=self.points,
                        tracked=tracked,
                    )
                )
                writers.append((self.output, lambda one: label(one.image, one.found, one.tracks)))
            if self.counts:
                from houghforest.io.tables import count_table

                timed = any(is_video(file.path) for file in files)
                marked = job.model.model.familiarity is not None
                count = stack.enter_context(count_table(self.counts, classes, guard, timed, marked))
                writers.append(
                    (self.counts, lambda one: count(one.image.name, one.found, one.image.frame))
                )
            if self.measurements:
                from houghforest.io.tables import object_table, parse_pixel_size

                pixel_size = parse_pixel_size(self.pixel_size) if self.pixel_size else None
                add = stack.enter_context(object_table(self.measurements, guard))

                def measure_objects(one: "Finding") -> None:
                    tracks = {"track": np.full(len(one.found), one.tracks or "")}
                    add(one.image.name, (tracks if tracked else {}) | one.measurements(pixel_size))

                writers.append((self.measurements, measure_objects))
            if self.overlays:
                from houghforest.report.overlay_files import overlay_writer

                overlays = overlay_writer(self.overlays, files, job.every, guard, self.numbers)
                writers.append((self.overlays, stack.enter_context(overlays)))

            def write(finding: "Finding") -> None:
                for path, writer in writers:
                    # Else the file that was opened last would be blamed.
                    with writing_to(path):
                        writer(finding)

            yield write
