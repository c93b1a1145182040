"""Training on dots beside training on boxes: `python -m benchmarks.dots`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common
from benchmarks.accuracy import boxes_only, splits
from houghforest.data import boxes
from houghforest.metrics import counting
from houghforest.metrics.matching import match

JITTER = 0.1
"""The deviation of a dot from its box's centre, as a share of each side."""
MBM_RADIUS = 10
"""In pixels: about the radius of a nucleus."""


def jittered(dataset: hf.Dataset, seed: int) -> hf.Dataset:
    """Each box as a dot near its centre. A crowd keeps its box."""
    random, samples = np.random.default_rng(seed), []
    for sample in dataset:
        objects, crowd = sample.objects, sample.crowd[:, None]
        shift = random.normal(0, JITTER, (len(objects), 2)).clip(-3 * JITTER, 3 * JITTER)
        dots = objects.points + shift * boxes.sides(objects.xyxy)
        xyxy, dots = np.where(crowd, objects.xyxy, np.tile(dots, 2)), np.where(crowd, np.nan, dots)
        samples.append(replace(sample, objects=replace(objects, xyxy=xyxy, dots=dots)))
    return replace(dataset, samples=samples)


def by_distance(dataset: hf.Dataset) -> hf.Dataset:
    """Labels that a centre matches within the ellipse in the true box, whatever the model."""
    return replace(
        dataset,
        samples=[
            replace(
                x,
                objects=replace(
                    x.objects, dots=np.where(x.crowd[:, None], np.nan, x.objects.points)
                ),
            )
            for x in dataset
        ],
    )


def main(
    *,
    sets: common.Names = ("mbm", *common.TWELVE),
    seed: int = 0,
    tested: int | None = None,
    held_back: bool = False,
    effort: str = "balanced",
    features: str = "dinov2",
    jobs: int | None = None,
) -> None:
    """Print a row for each set and kind of label. Scores are in percent, times in CPU seconds.

    Parameters
    ----------
    tested
        Score on only this many images.
    held_back
        Score on the last training images, which are then not trained on. Use this for tuning.
    """

    def row(train: hf.Dataset, test: hf.Dataset) -> list[str]:
        model = hf.Detector(features=features, effort=effort, seed=seed, jobs=jobs)
        _, seconds = common.timed(partial(model.fit, train))
        dotted = test[0].objects.is_dot.any()
        with common.remembering():
            result = hf.evaluate(
                model, test if dotted else by_distance(test), radius=MBM_RADIUS if dotted else None
            )
        plain = [match(m.found, x) for m, x in zip(result.matches, test, strict=True)]
        shares = [result.overall[key] for key in ("precision", "recall", "f1", "count_error")]
        shares.append(counting.count(plain, result.thresholds).f1)
        return [*(common.percent([share]) for share in shares), f"{seconds:.0f}"]

    def rows() -> Iterator[list[object]]:
        for name in sets:
            train, test = splits(name, None if name == "mbm" else common.FEW, held_back)
            train, test = boxes_only(train), test[:tested]
            if name != "mbm":
                yield [name, "boxes", len(test), *row(train, test)]
                train = jittered(train, seed)
            yield [name, "dots", len(test), *row(train, test)]

    header = ["set", "trained on", "test images", "precision", "recall", "F1", "count error"]
    common.print_table([*header, "F1 by evaluate's default", "train"], rows())


if __name__ == "__main__":
    cyclopts.run(main)
