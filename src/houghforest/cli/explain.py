"""`houghforest explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from houghforest.cli import console, options
from houghforest.errors import InputError

if TYPE_CHECKING:
    from houghforest.data import Detections

LISTED_SOURCES = 8


def explain(
    model: options.Model,
    image: Path,
    /,
    *,
    at: tuple[float, float] | None = None,
    number: Annotated[int | None, Parameter("--object", validator=options.AT_LEAST_ONE)] = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    data: options.TrainingData = (),
    images: options.Images = None,
    scale: options.Scale = None,
    weights: options.Weights = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show which places voted for a detection, and which training objects taught them to.

    Parameters
    ----------
    image
        The image that holds the detection.
    at
        X Y in pixels: explain the strongest detection there, however weak.
    number
        Explain the object with this number in the table of measurements. By default, the first.
    output
        Draw the explanation in this .png or .jpg file.
    """
    from houghforest.cli.label_summary import read_training
    from houghforest.cli.progress import showing_progress
    from houghforest.io.images import read_image
    from houghforest.io.output import Guard
    from houghforest.loading import load_detector
    from houghforest.report.evidence import draw_explanation
    from houghforest.report.pictures import check_picture, save_picture

    if at and number:
        raise InputError("--at and --object each choose a detection; give one of them")
    if output:
        check_picture(output, Guard([model, image], overwrite))
    training = read_training(data, images) if data else None
    guard = Guard([model, image, *(training.files if training else ())], overwrite)
    with showing_progress() as progress:
        trained, raster = load_detector(model, weights=weights), read_image(image)
        least = 0 if at else None
        found = trained.predict(raster, confidence=least, scale=scale, near=at, progress=progress)
        chosen = _at(found, at, image) if at else _numbered(found, number or 1, image)
        explanation = trained.explain(raster, chosen)
    places = console.plural(len(explanation.weights), "place")
    teachers = console.plural(len(explanation.sources), "training object")
    console.say(
        f"{chosen.class_name[0]} at {console.corners(chosen.xyxy[0])}, confidence "
        f"{chosen.confidence[0]:.2f}. Its votes come from {places} and {teachers}, led by:"
    )
    rows = [
        [source.image, source.class_name, console.corners(source.xyxy), f"{source.share:.1%}"]
        for source in explanation.sources[:LISTED_SOURCES]
    ]
    console.table(["training image", "class", "box", "share"], rows, names=3)
    if output:
        save_picture(draw_explanation(raster, chosen, explanation, training), output, guard)
        console.note(f"Wrote {output}" + ("" if data else "; --data adds the training objects"))


def _at(found: "Detections", point: tuple[float, float], image: Path) -> "Detections":
    x, y = point
    x0, y0, x1, y1 = found.xyxy.T
    there = found[(x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1)]
    if not len(there):
        raise InputError(
            f"{image}: nothing was found at x {x:g}, y {y:g}, not even weakly; "
            f"the image is {found.size[0]} x {found.size[1]} pixels"
        )
    return there[0]


def _numbered(found: "Detections", number: int, image: Path) -> "Detections":
    if number > len(found):
        raise InputError(
            f"{image}: {console.plural(len(found), 'object')} found, so there is no object "
            f"{number}; --at X Y explains a weaker detection"
        )
    return found[number - 1]
