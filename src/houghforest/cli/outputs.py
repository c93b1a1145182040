"""Everything that `predict` can write, behind one call for each image."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from houghforest.errors import InputError

if TYPE_CHECKING:
    from houghforest.data import Detections, Raster
    from houghforest.io.inputs import ImageFile
    from houghforest.io.output import Guard

Format = Literal["coco", "csv", "yolo", "voc", "labelme", "geojson", "imagej", "labels"]
Write = Callable[["ImageFile", "Raster", "Detections"], None]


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
    overlays
        A folder for a picture of each image with its detections.
    counts
        A CSV file with a row for each image and a column for each class.
    measurements
        A CSV file with a row for each object: position, size and, with --masks, area and shape.
    pixel_size
        For the measurements, such as 0.65um. By default, what each TIFF file states.
    """

    output: Annotated[Path | None, Parameter(alias="-o")] = None
    format: Format | None = None
    overlays: Path | None = None
    counts: Path | None = None
    measurements: Path | None = None
    pixel_size: str | None = None

    @property
    def paths(self) -> list[Path]:
        """The files and folders that were asked for."""
        return [p for p in (self.output, self.overlays, self.counts, self.measurements) if p]

    @contextmanager
    def open(
        self,
        images: Sequence["ImageFile"],
        classes: Sequence[str],
        category_ids: Sequence[int] | None,
        masks: bool,
        guard: "Guard",
    ) -> Iterator[Write]:
        """Check every target, and give `write(image, raster, found)`."""
        from houghforest.io import tables
        from houghforest.io.writers import open_writer

        self._check()
        pixel_size = tables.parse_pixel_size(self.pixel_size) if self.pixel_size else None
        writers: list[Write] = []
        with ExitStack() as stack:
            if self.output:
                label = stack.enter_context(
                    open_writer(
                        self.output, images, classes, category_ids, format=self.format, guard=guard
                    )
                )
                writers.append(lambda image, _, found: label(image, found))
            if self.counts:
                count = stack.enter_context(tables.count_table(self.counts, classes, guard))
                writers.append(lambda image, _, found: count(image.name, found))
            if self.measurements:
                measure = stack.enter_context(tables.object_table(self.measurements, masks, guard))
                writers.append(
                    lambda image, raster, found: measure(
                        image.name, found, pixel_size or raster.pixel_size
                    )
                )
            if self.overlays:
                writers.append(_overlay_writer(self.overlays, images, guard))

            def write(image: "ImageFile", raster: "Raster", found: "Detections") -> None:
                for writer in writers:
                    writer(image, raster, found)

            yield write

    def _check(self) -> None:
        if self.format and not self.output:
            raise InputError("--format needs -o, the file or folder to write")
        if self.pixel_size and not self.measurements:
            raise InputError("--pixel-size needs --measurements, the table that uses it")
        tables = [self.counts, self.measurements, self.output]
        if self.output and self.format == "csv":
            tables.append(self.output / "detections.csv")
        files = [path.resolve() for path in tables if path]
        if len(set(files)) < len(files):
            raise InputError("-o, --counts and --measurements each need a file of their own")


def _overlay_writer(folder: Path, images: Sequence["ImageFile"], guard: "Guard") -> Write:
    from houghforest.report.overlay import draw
    from houghforest.report.pictures import save_picture

    paths = {image: folder / f"{image.stem}.jpg" for image in images}
    guard.check(*paths.values())
    return lambda image, raster, found: save_picture(draw(raster, found), paths[image], guard)
