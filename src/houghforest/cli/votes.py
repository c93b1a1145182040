"""`houghforest votes`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from houghforest.cli import console, options
from houghforest.errors import InputError


def votes(
    model: options.Model,
    image: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    class_name: Annotated[str | None, Parameter("--class")] = None,
    scale: options.Scale = None,
    weights: options.Weights = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw the Hough space of an image as a heat map.

    Parameters
    ----------
    image
        The image to vote on.
    output
        The .png or .jpg file to write.
    class_name
        Draw this class alone. By default, the strongest class at each place.
    """
    from houghforest.cli.progress import showing_progress
    from houghforest.io.images import read_image
    from houghforest.io.output import Guard
    from houghforest.loading import load_detector
    from houghforest.report.heat_map import draw_heat_map
    from houghforest.report.pictures import check_picture, save_picture

    guard = Guard([model, image], overwrite)
    check_picture(output, guard)
    with showing_progress():
        detector, raster = load_detector(model, weights=weights), read_image(image)
        if class_name not in (None, *detector.classes):
            raise InputError(f"{model}: has no class {class_name!r}, only {detector.classes}")
        heights, classes = detector.hough_space(raster, scale=scale)
    chosen = heights.max(0) if class_name is None else heights[classes.index(class_name)]
    save_picture(draw_heat_map(raster, chosen), output, guard)
    console.note(f"Wrote {output}")
