"""Accuracy and counting on every detection set: `python -m benchmarks.accuracy`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common

MOST_HELD_BACK = 60
TIMED_IMAGES = 6
COLUMNS = {
    "ap50": "AP50",
    "ap": "AP",
    "count_error": "count error",
    "count_bias": "count bias",
    "calibration_error": "calibration error",
}
MASK_COLUMNS = {"mask_ap50": "mask AP50", "mask_ap": "mask AP"}
TIMES = {"training": "train", "boxes": "predict", "masks": "with masks"}


def splits(name: str, limit: int | None, held_back: bool) -> tuple[hf.Dataset, hf.Dataset]:
    """The images to train on and the images to score on."""
    train = common.read_split(name, "train")
    count = limit or (common.FEW if name in common.TWELVE else len(train))
    if not held_back:
        return train[:count], common.read_split(name, "test")
    count = min(count, len(train) - min(MOST_HELD_BACK, len(train) // 3))
    return train[:count], train[max(count, len(train) - MOST_HELD_BACK) :]


def measure(model: hf.Detector, train: hf.Dataset, test: hf.Dataset, masks: bool) -> dict:
    """The figures of `evaluate`, with the CPU seconds of training and of predicting one image."""
    with common.empty_cache():
        _, training = common.timed(partial(model.fit, train))
    with common.remembering():
        figures = {**hf.evaluate(model, test, masks=masks).to_dict(), "training": training}
    rasters = [sample.read() for sample in test[:: -(-len(test) // TIMED_IMAGES)]]
    for kind in ["boxes", "masks"] if masks else ["boxes"]:
        found = model.predict_many(rasters, masks=kind == "masks")
        figures[kind] = common.timed(partial(list, found))[1] / len(rasters)
    return figures


def boxes_only(dataset: hf.Dataset) -> hf.Dataset:
    samples = [replace(each, objects=replace(each.objects, outlines=None)) for each in dataset]
    return replace(dataset, samples=samples)


def main(
    *,
    sets: common.Names = (),
    seeds: int = 1,
    limit: int | None = None,
    tested: int | None = None,
    held_back: bool = False,
    masks: bool = False,
    outlines: bool = False,
    effort: str = "balanced",
    method: str = "full",
    features: str = "dinov2",
    jobs: int | None = None,
    keep: Path | None = None,
) -> None:
    """Print a row for each set. Scores are in percent, times in CPU seconds.

    Parameters
    ----------
    sets
        By default, all.
    seeds
        Runs of each set; several give a mean and a standard deviation.
    limit
        Training images. By default 30, and the whole split for the literature's sets.
    tested
        Score on only this many images.
    held_back
        Score on the last training images, which are then not trained on. Use this for tuning.
    masks
        Score masks too, on the sets that have outlines.
    outlines
        Train on the labels' outlines too. By default they are hidden, and only boxes are seen.
    keep
        A folder in which to save each set's first model.
    """
    columns = COLUMNS | (MASK_COLUMNS if masks else {})

    def rows() -> Iterator[list[object]]:
        for name in sets or common.detection_sets():
            train, test = splits(name, limit, held_back)
            train, test = train if outlines else boxes_only(train), test[:tested]
            outlined = masks and any(any(s.objects.outlines or ()) for s in test)
            detector = partial(hf.Detector, method, features, effort=effort, jobs=jobs)
            models = [detector(seed=seed) for seed in range(seeds)]
            runs = [measure(model, train, test, outlined) for model in models]
            if keep:
                models[0].save(keep / f"{name}.safetensors")
            yield [
                name,
                len(train),
                *(
                    common.percent(r[key] for r in runs) if key in runs[0] else ""
                    for key in columns
                ),
                *(
                    f"{np.mean([r[key] for r in runs]):.3g}" if key in runs[0] else ""
                    for key in TIMES
                ),
            ]

    common.print_table(["set", "images", *columns.values(), *TIMES.values()], rows())


if __name__ == "__main__":
    cyclopts.run(main)
