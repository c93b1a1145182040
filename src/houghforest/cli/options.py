"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from houghforest import settings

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
        help="A folder with the DINOv2 weights, in place of the download.",
        env_var="HOUGHFOREST_WEIGHTS",
    ),
]
Confidence = Annotated[
    float | None,
    Parameter(
        help="Keep detections from this confidence, 0 to 1. By default, each class's threshold.",
        validator=validators.Number(gte=0, lte=1),
    ),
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
