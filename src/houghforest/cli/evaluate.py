"""`houghforest evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING

from houghforest.cli import console, options
from houghforest.errors import InputError

if TYPE_CHECKING:
    from houghforest.evaluation.objects import Evaluation


def evaluate(
    model: options.Model,
    data: options.Data,
    /,
    *,
    images: options.Images = None,
    masks: bool = False,
    radius: float | None = None,
    report: Path | None = None,
    json: options.Json = False,
    confidence: options.Confidence = (),
    scale: options.Scale = None,
    device: options.Device = "cpu",
    weights: options.Weights = None,
    jobs: options.Jobs = None,
    overwrite: options.Overwrite = False,
) -> int:
    """Score a model on labelled images that it did not train on.

    Parameters
    ----------
    masks
        Score the outlines too.
    radius
        Match centres within this many pixels. By default a dot is matched within the detection's
        own radius, and a box by overlap.
    report
        Write an HTML page with curves, counts and pictures of the worst mistakes.
    """
    import houghforest as hf
    from houghforest.cli.label_summary import describe_labels
    from houghforest.cli.progress import showing_progress
    from houghforest.evaluation.scoring import TRAINED_ON
    from houghforest.io.output import Guard
    from houghforest.runtime import Workers

    dataset = hf.read_dataset(data, images)
    guard = Guard([model, *dataset.files], overwrite)
    if report:
        guard.check(report)
        if report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{report}: the report is a web page; name a .html file")
    with showing_progress() as progress:
        trained = hf.load(model, jobs=jobs, weights=weights, device=device)
        describe_labels(dataset.for_testing(), "Scoring on")
        if isinstance(trained, hf.Detector):
            options.set_thresholds(trained, confidence)
        elif option := "--report" if report else confidence and "--confidence":
            raise InputError(f"{model}: gives a class to every pixel, and {option} is for objects")
        result = hf.evaluate(
            trained, dataset, masks=masks, scale=scale, radius=radius, progress=progress
        )
        if report and isinstance(result, hf.Evaluation):
            title = f"{model.name} on {data.name}"
            page = hf.html_report(result, title, Workers(jobs, progress), console.warned)
            guard.write(report, page.encode())
            console.note(f"Wrote {report}")
    if json:
        console.print_json(result.to_dict())
    elif isinstance(result, hf.Evaluation):
        _print_scores(result)
    else:
        console.table(*result.table())
        console.say("Scores are in percent.")
    if isinstance(result, hf.Evaluation):
        console.warn_of_unfamiliar(result.unfamiliar)
    return int(any(problem.kind != TRAINED_ON for problem in result.problems))


def _print_scores(result: "Evaluation") -> None:
    console.table(*result.table())
    if result.dots:
        console.say(f"A right detection has {result.rule}.")
    gap = console.percent(result.to_dict()["calibration_error"])
    console.say(
        "Scores are in percent. The count error is the images' miscounts over their true count.\n"
        f"Confidence is within {gap} points of the truth, on average."
    )
