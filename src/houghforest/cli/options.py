"""Options that several commands take."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from houghforest import settings

if TYPE_CHECKING:
    from houghforest.detector import Detector

AT_LEAST_ONE = validators.Number(gte=1)

Model = Annotated[Path, Parameter(help="A model file, as written by `train`.")]
Data = Annotated[Path, Parameter(help="A label file or a folder. Its format is recognised.")]
TrainingData = Annotated[
    tuple[Path, ...],
    Parameter(
        help="The labels that the model was trained on, to draw from; a model holds no pixels.",
        consume_multiple=True,
        show_default=False,
    ),
]
Images = Annotated[
    Path | None, Parameter(help="The folder of images, where they are not found beside the labels.")
]
Limit = Annotated[
    int | None, Parameter(help="Use only the first N images.", validator=AT_LEAST_ONE)
]
Jobs = Annotated[
    int | None, Parameter(help="Threads to use; by default, every core.", validator=AT_LEAST_ONE)
]
Weights = Annotated[
    Path | None,
    Parameter(
        help="A folder with the networks' weights, in place of the download.",
        env_var="HOUGHFOREST_WEIGHTS",
    ),
]
Confidence = Annotated[
    tuple[str, ...],
    Parameter(
        help="The threshold of all classes, from 0 to 1, or CLASS=0.4 for one. It may be repeated. "
        "By default each class has a learned threshold.",
        validator=lambda _, values: list(map(_threshold, values)),
        show_default=False,
    ),
]
Port = Annotated[
    int,
    Parameter(help="The port; 0 is any free one.", validator=validators.Number(gte=0, lte=65535)),
]
Json = Annotated[bool, Parameter(help="Print one JSON object.")]
Overwrite = Annotated[
    bool, Parameter(help="Replace files that houghforest did not write, or that were edited since.")
]
Scale = Annotated[
    float | Literal["image"] | None,
    Parameter(
        help="Objects' size in pixels as a multiple of training's: 1 for a mosaic, or 'image' for "
        "photos at another resolution. By default it is checked on images of an unusual size.",
        show_choices=False,
    ),
]
Device = Annotated[
    settings.Device, Parameter(help="Where the backbone runs; cuda needs onnxruntime's GPU build.")
]


def set_thresholds(model: "Detector", confidence: Sequence[str]) -> None:
    """Apply `--confidence`. A class's own value beats that for all."""
    for name, value in sorted(map(_threshold, confidence), key=lambda pair: bool(pair[0])):
        model.thresholds = dict.fromkeys([name] if name else model.classes, value)


def _threshold(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    with suppress(ValueError):
        if 0 <= float(number) <= 1:
            return name.strip(), float(number)
    raise ValueError("It must be a number from 0 to 1, alone or as in CLASS=0.4.")
