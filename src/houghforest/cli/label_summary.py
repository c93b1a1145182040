"""Reading a command's labels, and what the commands say about them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from houghforest.cli.console import note, plural, say, table
from houghforest.data import Dataset
from houghforest.data.combine import combine
from houghforest.io import read_dataset
from houghforest.io.problems import problems_by_kind, warn_of_problems

SPLITS = {"train": "training", "val": "validation", "test": "test"}
EXAMPLES = 10
"""Of each kind of problem. `--json` lists them all."""


def read_training(data: Sequence[Path], images: Path | None) -> Dataset:
    """The training split of each file or folder, joined."""
    parts = [read_dataset(path, images).first_split("train", "") for path in data]
    return combine(parts).for_training()


def describe_labels(dataset: Dataset, doing: str) -> Dataset:
    """Say what reading mended or left out, and which images are used.

    Returns the dataset without its problems, so that `fit` does not repeat them.
    """
    warn_of_problems(dataset)
    splits = " and ".join(SPLITS[s] for s in SPLITS if any(each.split == s for each in dataset))
    objects = sum(len(sample.objects) for sample in dataset)
    note(
        f"{doing} {plural(len(dataset), 'image')}"
        + (splits and f" of the {splits} split")
        + (f" with {plural(objects, 'object')}" if objects else "")
    )
    return replace(dataset, problems=())


def print_statistics(counts: dict[str, Any]) -> None:
    """What `statistics` counted."""

    def details(*parts: tuple[int, str]) -> str:
        text = ", ".join(f"{count:,} {what}" for count, what in parts if count)
        return text and f" ({text})"

    splits = [(count, split) for split, count in counts["splits"].items()]
    empty = counts["images_without_objects"], "without objects"
    unusable = counts["images"] - counts["usable_images"], "missing or unusable"
    say(plural(counts["images"], "image") + details(*splits, empty, unusable))
    if pixels := counts.get("pixels"):
        table(["class", "pixels"], [(name, f"{count:,}") for name, count in pixels.items()])
    else:
        kinds = (counts["outlines"], "outlined"), (counts["crowd"], "marked crowd or difficult")
        say(plural(counts["objects"], "object") + details((counts["dots"], "by a dot"), *kinds))
    if counts["classes"]:
        rows = []
        for name, count in counts["classes"].items():
            sizes = [f"{size:.0f} px" for size in counts["sizes"].get(name, {}).values()]
            rows.append([name, f"{count:,}", *(sizes or "---")])
        say("")
        table(["class", "objects", "smallest", "median", "largest"], rows)
    if unused := counts["unused_classes"]:
        more = f" and {len(unused) - EXAMPLES} more" if unused[EXAMPLES:] else ""
        say(f"\nNamed but not used: {', '.join(unused[:EXAMPLES])}{more}")


def print_problems(dataset: Dataset) -> None:
    """The first few problems of each kind, with their files."""
    if not dataset.problems:
        say("\nNo problems.")
    for kind, lines in problems_by_kind(dataset).items():
        say(f"\n{kind} ({len(lines):,})")
        for line in lines[:EXAMPLES]:
            say(f"  {line}")
        if lines[EXAMPLES:]:
            say(f"  and {len(lines) - EXAMPLES:,} more, which --json lists")
