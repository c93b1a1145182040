"""Which images are marked as unfamiliar: `python -m benchmarks.unfamiliar`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common
from houghforest.training.familiarity import Familiarity

SPOILED = {
    "blurred": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), max(pixels.shape) / 130),
    "dark": lambda pixels: pixels // 5,
    "overexposed": lambda pixels: (3.0 * pixels + 40).clip(0, 255).astype(np.uint8),
    "blank": lambda pixels: np.full_like(pixels, pixels.mean()),
}


def share_of_time(model: hf.Detector, images: Sequence[np.ndarray]) -> float:
    """Of a prediction on one thread, what the mark takes."""
    measure, spent = Familiarity.measure, []

    def clocked(*arguments: object) -> np.ndarray:
        measures, seconds = common.timed(partial(measure, *arguments))
        spent.append(seconds)
        return measures

    model.predict(images[0])
    with mock.patch.object(Familiarity, "measure", clocked):
        _, seconds = common.timed(lambda: list(map(model.on_threads(1).predict, images)))
    return sum(spent) / seconds


def main(
    *,
    sets: common.Names = common.TWELVE,
    limit: int = common.FEW,
    tested: int | None = None,
    each: int = 3,
    timed: int = 4,
    effort: str = "balanced",
    models: Path | None = None,
) -> None:
    """Print how many are marked, of each set's test images, of others' and of spoiled ones.

    Parameters
    ----------
    limit
        The training images.
    tested
        Take only this many of a set's own test images.
    timed
        On this many of them, find the mark's percentage of the time.
    each
        The images that are spoiled in each way. Every other set gives one, at this set's size.
    models
        A folder with SET.safetensors, in place of training.
    """
    tests = {name: common.read_split(name, "test") for name in common.TWELVE}

    def row(name: str) -> list[str]:
        if models:
            trained = hf.load(models / f"{name}.safetensors")
        else:
            trained = hf.Detector(effort=effort).fit(common.read_split(name, "train")[:limit])
        # The mark needs only the features.
        bare = replace(trained.model, heads=(), zooms=None, regions=None, outliner=None)
        own = [sample.read().pixels for sample in tests[name][:tested]]
        size = own[0].shape[1::-1]
        others = [
            cv2.resize(x[0].read().pixels, size, interpolation=cv2.INTER_AREA)
            for k, x in tests.items()
            if k != name
        ]
        groups = own, others, *(list(map(spoil, own[:each])) for spoil in SPOILED.values())
        marks = (
            [x.unfamiliar for x in hf.Detector.of(bare).predict_many(group)] for group in groups
        )
        share = f"{100 * share_of_time(trained, own[:timed]):.2f}" if timed else ""
        return [name, *(f"{sum(marked)} of {len(marked)}" for marked in marks), share]

    common.print_table(["set", "own", "other sets", *SPOILED, "time"], map(row, sets))


if __name__ == "__main__":
    cyclopts.run(main)
