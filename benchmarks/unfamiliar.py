"""Which images are marked as unfamiliar: `python -m benchmarks.unfamiliar`."""

from dataclasses import replace
from pathlib import Path

import cv2
import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common

SPOILED = {
    "blurred": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), max(pixels.shape) / 130),
    "dark": lambda pixels: pixels // 5,
    "overexposed": lambda pixels: (3.0 * pixels + 40).clip(0, 255).astype(np.uint8),
    "blank": lambda pixels: np.full_like(pixels, pixels.mean()),
}


def main(*, sets: common.Names = common.TWELVE, each: int = 3, models: Path | None = None) -> None:
    """Print how many are marked, of each set's test images, of others' and of spoiled ones.

    Parameters
    ----------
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
            trained = hf.Detector().fit(common.read_split(name, "train")[: common.FEW])
        # The mark needs only the features.
        bare = replace(trained.model, heads=(), zooms=None, regions=None, outliner=None)
        own = [sample.read().pixels for sample in tests[name]]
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
        return [name, *(f"{sum(marked)} of {len(marked)}" for marked in marks)]

    common.print_table(["set", "own", "other sets", *SPOILED], map(row, sets))


if __name__ == "__main__":
    cyclopts.run(main)
