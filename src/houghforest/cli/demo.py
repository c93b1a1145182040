"""`houghforest demo`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from houghforest.cli import console, options
from houghforest.cli.evaluate import evaluate
from houghforest.cli.outputs import Outputs
from houghforest.cli.predict import predict
from houghforest.cli.train import train

if TYPE_CHECKING:
    from houghforest.io.output import Guard

CUT = 152
"""The row between the upper twelve coins and the lower twelve."""

# The boxes of a watershed segmentation of the photograph, row by row.
COINS = """
22 35 67 74     81 39 120 74    132 28 179 74    192 30 240 73    255 34 297 72    305 16 365 72
25 104 67 145   84 108 122 145  134 110 173 145  186 105 226 144  245 95 296 144   317 106 356 145
26 179 63 217   80 175 124 217  135 179 174 217  189 170 237 217  251 172 297 217  315 156 380 218
18 233 75 288   93 245 136 287  144 236 201 288  220 240 269 288  276 239 326 289  336 248 382 289
"""


def demo(
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("houghforest-demo"),
    weights: options.Weights = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train on the upper half of a photograph of coins, and find those in the lower half.

    Parameters
    ----------
    output
        The folder for the images, labels, model and results.
    """
    from houghforest.io.output import Guard

    model, unseen = output / "coins.safetensors", output / "images" / "test.png"
    labels, answers = output / "train.json", output / "test.json"
    pictures, report = output / "found", output / "report.html"
    guard = Guard(overwrite=overwrite)
    guard.check(model, unseen, labels, answers, pictures / "test.jpg", report)
    _write_halves(output, guard)

    _announce("train", labels, "-o", model)
    train([labels], output=model, weights=weights, overwrite=overwrite)
    _announce("predict", model, unseen, "--overlays", pictures)
    outputs = Outputs(overlays=pictures)
    predict(model, [unseen], outputs=outputs, weights=weights, overwrite=overwrite)
    _announce("evaluate", model, answers, "--report", report)
    evaluate(model, answers, report=report, weights=weights, overwrite=overwrite)
    console.say(f"\nOpen {pictures / 'test.jpg'} to see the coins that the model had never seen.")


def _announce(*words: object) -> None:
    console.out.print(
        f"\n$ houghforest {shlex.join(map(str, words))}", style="bold", soft_wrap=True
    )


def _write_halves(folder: Path, guard: "Guard") -> None:
    """Save each half of scikit-image's coins (from the Brooklyn Museum) with a COCO file."""
    import numpy as np
    from PIL import Image
    from skimage.data import coins

    from houghforest.data import Detections, boxes
    from houghforest.io.inputs import ImageFile
    from houghforest.io.writers import open_writer

    upper, lower = np.split(boxes.as_boxes(COINS.split()), 2)
    halves = {"train": (coins()[:CUT], upper), "test": (coins()[CUT:], lower - [0, CUT] * 2)}
    for name, (pixels, xyxy) in halves.items():
        image = ImageFile(folder / "images" / f"{name}.png", f"{name}.png", name)
        with guard.writing(image.path, result=False) as temporary:
            Image.fromarray(pixels).save(temporary)
        size, count = pixels.shape[::-1], len(xyxy)
        labels = Detections(xyxy, np.zeros(count, int), np.ones(count), ("coin",), size)
        with open_writer(folder / f"{name}.json", [image], labels.classes, guard=guard) as write:
            write(image, labels)
