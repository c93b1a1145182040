"""`houghforest inspect`: what a dataset or a model holds."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from houghforest.cli import options
from houghforest.cli.console import note, plural, print_json, say, table

if TYPE_CHECKING:
    from houghforest.data import Dataset, Problem

EXAMPLES = 10
"""Of each kind of problem. `--json` lists them all."""


def inspect(
    data_or_model: Annotated[Path, Parameter(help="A label file or folder, or a model file.")],
    /,
    *,
    images: options.Images = None,
    sheet: Annotated[
        Path | None,
        Parameter(
            ["--sheet", "-o"],
            help="Draw the labels as read, or those that a model doubts, in a .jpg or .png file.",
        ),
    ] = None,
    data: options.TrainingData = (),
    json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Show what a dataset holds and each problem with it, or describe a model."""
    from houghforest.io import read_dataset
    from houghforest.report.census import census

    if _is_model(data_or_model):
        from houghforest.cli.inspect_model import describe_model, save_suspects

        if sheet:
            save_suspects(data_or_model, sheet, data, images, overwrite)
        describe_model(data_or_model, json)
        return
    dataset = read_dataset(data_or_model, images)
    if sheet:
        _save_sheet(dataset, sheet, overwrite)
    if json:
        print_json(census(dataset))
    else:
        _print_census(census(dataset))
        _print_problems(dataset)


def problem_summary(dataset: "Dataset") -> list[str]:
    """A line for each kind of problem, with its count and first example."""
    from houghforest.report.census import by_kind

    return [
        f"{kind} ({len(problems):,}){', such as' if problems[1:] else ':'} {_example(problems[0])}"
        for kind, problems in by_kind(dataset).items()
    ]


def _is_model(path: Path) -> bool:
    """By its suffix, or by how safetensors begins: a small 64-bit length, and then JSON."""
    with suppress(OSError), path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(9)[4:] == b"\0\0\0\0{"
    return False


def _example(problem: "Problem") -> str:
    return f"{problem.file}: {problem.detail}"


def _save_sheet(dataset: "Dataset", path: Path, overwrite: bool) -> None:
    from houghforest.io.output import Guard
    from houghforest.report.contact_sheet import contact_sheet
    from houghforest.report.pictures import save_picture

    save_picture(contact_sheet(dataset), path, Guard(dataset.files, overwrite))
    note(f"Drew the labels in {path}.")


def _print_census(counts: dict[str, Any]) -> None:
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
        say(plural(counts["objects"], "object") + details(*kinds))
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


def _print_problems(dataset: "Dataset") -> None:
    from houghforest.report.census import by_kind

    if not dataset.problems:
        say("\nNo problems.")
    for kind, problems in by_kind(dataset).items():
        say(f"\n{kind} ({len(problems):,})")
        for problem in problems[:EXAMPLES]:
            say(f"  {_example(problem)}")
        if problems[EXAMPLES:]:
            say(f"  and {len(problems) - EXAMPLES:,} more, which --json lists")
