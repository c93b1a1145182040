"""What several commands say about their labels and their model."""

from collections.abc import Sequence
from pathlib import Path

from houghforest.cli import console
from houghforest.cli.inspect import problem_summary
from houghforest.data import Dataset
from houghforest.data.combine import combine
from houghforest.io import read_dataset
from houghforest.models.detector import Detector
from houghforest.training.summary import Suspect

SPLITS = {"train": "training", "val": "validation", "test": "test"}
LISTED_SUSPECTS = 20


def read_training(data: Sequence[Path], images: Path | None) -> Dataset:
    """The training split of each file or folder, joined."""
    return combine([read_dataset(path, images).for_training() for path in data])


def describe_labels(dataset: Dataset, doing: str) -> None:
    """Say which images are used, and what reading mended or left out."""
    for line in problem_summary(dataset):
        console.note(line, "Warning")
    splits = " and ".join(SPLITS[s] for s in SPLITS if any(each.split == s for each in dataset))
    objects = sum(len(sample.objects) for sample in dataset)
    console.note(
        f"{doing} {console.plural(len(dataset), 'image')}"
        + (splits and f" of the {splits} split")
        + (f" with {console.plural(objects, 'object')}" if objects else "")
    )


def print_estimates(model: Detector) -> None:
    """Each class's out-of-fold accuracy and threshold, and the remarks of training."""
    rows = [
        [name, f"{estimate.objects:,}", f"{model.thresholds[name]:.2f}"]
        + (
            ["too few to estimate", ""]
            if estimate.ap50 is None
            else [console.percent(estimate.ap50), console.percent(estimate.ap)]
        )
        for name, estimate in model.summary.estimates.items()
    ]
    console.table(["class", "objects", "threshold", "AP50", "AP"], rows)
    console.say("AP is in percent, estimated on each training image by trees that did not see it.")
    for remark in model.summary.notes:
        console.say(remark)


def print_suspects(suspects: Sequence[Suspect]) -> None:
    """The labels that out-of-fold detection disputes, clearest first."""
    if not suspects:
        console.say("No label looks wrong or missing.")
        return
    more = ", of which --json lists all" if suspects[LISTED_SUSPECTS:] else ""
    console.say(f"{console.plural(len(suspects), 'place')} worth a second look{more}:")
    rows = [
        [s.image, console.corners(s.xyxy), s.kind, s.class_name, f"{s.confidence:.2f}"]
        for s in suspects[:LISTED_SUSPECTS]
    ]
    console.table(["image", "box", "doubt", "class", "confidence"], rows, names=4)
