"""Accuracy and counting on every detection set: `python -m benchmarks.accuracy`."""

from collections.abc import Iterator
from functools import partial

import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common

MOST_HELD_BACK = 60
COLUMNS = {
    "ap50": "AP50",
    "ap": "AP",
    "count_error": "count error",
    "count_bias": "count bias",
    "calibration_error": "calibration error",
}
MASK_COLUMNS = {"mask_ap50": "mask AP50", "mask_ap": "mask AP"}


def splits(name: str, limit: int | None, held_back: bool) -> tuple[hf.Dataset, hf.Dataset]:
    """The images to train on and the images to score on."""
    train = common.read_split(name, "train")
    count = limit or (common.FEW if name in common.FEW_SHOT_SETS else len(train))
    if not held_back:
        return train[:count], common.read_split(name, "test")
    count = min(count, len(train) - min(MOST_HELD_BACK, len(train) // 3))
    return train[:count], train[max(count, len(train) - MOST_HELD_BACK) :]


def measure(model: hf.Detector, train: hf.Dataset, test: hf.Dataset, masks: bool) -> dict:
    """The figures of `evaluate`, with the CPU seconds of training and of scoring one image."""
    with common.empty_cache():
        _, training = common.timed(partial(model.fit, train))
        result, scoring = common.timed(partial(hf.evaluate, model, test, masks=masks))
    return {**result.to_dict(), "training": training, "scoring": scoring / len(test)}


def main(
    *,
    sets: common.Names = (),
    seeds: int = 1,
    limit: int | None = None,
    held_back: bool = False,
    masks: bool = False,
    method: str = "full",
    features: str = "dinov2",
    jobs: int | None = None,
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
    held_back
        Score on the last training images, which are then not trained on. Use this for tuning.
    masks
        Score masks too, on the sets that have outlines.
    """
    columns = COLUMNS | (MASK_COLUMNS if masks else {})

    def rows() -> Iterator[list[object]]:
        for name in sets or common.detection_sets():
            train, test = splits(name, limit, held_back)
            outlined = masks and any(any(s.objects.outlines or ()) for s in test)
            models = (hf.Detector(method, features, seed=seed, jobs=jobs) for seed in range(seeds))
            runs = [measure(model, train, test, outlined) for model in models]
            yield [
                name,
                len(train),
                *(
                    common.percent(r[key] for r in runs) if key in runs[0] else ""
                    for key in columns
                ),
                f"{np.mean([run['training'] for run in runs]):.1f}",
                f"{np.mean([run['scoring'] for run in runs]):.2f}",
            ]

    common.print_table(["set", "images", *columns.values(), "train", "an image"], rows())


if __name__ == "__main__":
    cyclopts.run(main)
