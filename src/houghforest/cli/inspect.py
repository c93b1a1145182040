"""`houghforest inspect`: what a dataset or a model holds."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from houghforest.cli import console, options
from houghforest.errors import InputError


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
    if _is_model(data_or_model):
        if sheet:
            _draw_suspects(data_or_model, sheet, data, images, overwrite)
        _describe_model(data_or_model, json)
    else:
        _inspect_labels(data_or_model, images, sheet, json, overwrite)


def _is_model(path: Path) -> bool:
    """By its suffix, or by how safetensors begins: a small 64-bit length, and then JSON."""
    with suppress(OSError), path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(9)[4:] == b"\0\0\0\0{"
    return False


def _inspect_labels(
    path: Path, images: Path | None, sheet: Path | None, json: bool, overwrite: bool
) -> None:
    from houghforest.cli.label_summary import print_problems, print_statistics
    from houghforest.io import read_dataset
    from houghforest.report.statistics import statistics

    dataset = read_dataset(path, images)
    if sheet:
        from houghforest.io.output import Guard
        from houghforest.report.contact_sheet import contact_sheet
        from houghforest.report.pictures import check_picture, save_picture

        check_picture(sheet, guard := Guard(dataset.files, overwrite))
        save_picture(contact_sheet(dataset), sheet, guard)
        console.note(f"Wrote {sheet}")
    if json:
        console.print_json(statistics(dataset))
    else:
        print_statistics(statistics(dataset))
        print_problems(dataset)


def _describe_model(path: Path, json: bool) -> None:
    from houghforest.cli.model_summary import print_model
    from houghforest.loading import load

    if json:
        console.print_json(load(path).describe())
    else:
        print_model(load(path), path.name)


def _draw_suspects(
    path: Path, sheet: Path, data: tuple[Path, ...], images: Path | None, overwrite: bool
) -> None:
    from houghforest.cli.label_summary import read_training
    from houghforest.io.output import Guard
    from houghforest.loading import load_detector
    from houghforest.report.evidence import draw_suspects
    from houghforest.report.pictures import check_picture, save_picture

    if not data:
        raise InputError(f"{path}: a model holds no pixels; name its training labels with --data")
    training = read_training(data, images)
    check_picture(sheet, guard := Guard([path, *training.files], overwrite))
    model = load_detector(path)
    if suspects := model.summary.suspects:
        save_picture(draw_suspects(suspects, model.classes, training), sheet, guard)
        console.note(f"Wrote {sheet}")
    else:
        console.note(f"No label is in doubt, so {sheet} is not written.")
