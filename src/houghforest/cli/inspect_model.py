"""`houghforest inspect MODEL`."""

from collections.abc import Sequence
from pathlib import Path

import houghforest as hf
from houghforest.cli import console
from houghforest.cli.semantic import print_accuracies
from houghforest.cli.summary import print_estimates, print_suspects, read_training
from houghforest.errors import InputError
from houghforest.io.output import Guard
from houghforest.models.loading import load_detector
from houghforest.report.evidence import draw_suspects
from houghforest.report.pictures import save_picture


def describe_model(path: Path, json: bool) -> None:
    """Print a model's facts, its estimates and the labels that it doubts."""
    model = hf.load(path)
    facts = model.describe()
    if json:
        console.print_json(facts)
        return
    if isinstance(model, hf.Segmenter):
        images = console.plural(facts["training_images"], "image")
        console.say(f"{path.name}: method rfrf on {facts['features']} features, from {images}\n")
        print_accuracies(model)
        return
    objects, images = (console.plural(facts[f"{noun}s"], noun) for noun in ("object", "image"))
    console.say(
        f"{path.name}: method {facts['method']} on {facts['features']} features, trained on "
        f"{objects} in {images}\n"
    )
    print_estimates(model)
    console.say("")
    print_suspects(model.summary.suspects)


def save_suspects(
    path: Path, sheet: Path, data: Sequence[Path], images: Path | None, overwrite: bool
) -> None:
    """Draw the doubted labels from the training images."""
    if not data:
        raise InputError(f"{path}: a model holds no pixels; name its training labels with --data")
    model, training = load_detector(path), read_training(data, images)
    if not model.summary.suspects:
        console.note(f"No label is in doubt, so {sheet} is not written.")
        return
    picture = draw_suspects(model.summary.suspects, model.classes, training)
    save_picture(picture, sheet, Guard([path, *training.files], overwrite))
    console.note(f"Wrote {sheet}")
