"""Mask AP of the default detector, and what masks cost: `python -m benchmarks.masks`."""

from dataclasses import replace

import cyclopts

import houghforest as hf
from benchmarks import common
from benchmarks.accuracy import splits

TIMED_IMAGES = 8


def measure(name: str, outlines: bool, held_back: bool) -> list[str]:
    train, test = splits(name, None, held_back)
    if not outlines:
        samples = [replace(each, objects=replace(each.objects, outlines=None)) for each in train]
        train = replace(train, samples=samples)
    model = hf.Detector(jobs=1).fit(train)
    scores = hf.evaluate(model, test, masks=True).overall
    rasters = [sample.read() for sample in test[:TIMED_IMAGES]]

    def seconds(masks: bool) -> float:
        return common.timed(lambda: [model.predict(each, masks=masks) for each in rasters])[1]

    figures = [common.percent([scores[key]]) for key in ("ap50", "ap", "mask_ap50", "mask_ap")]
    return [name, *figures, f"{seconds(True) / seconds(False):.2f}"]


def main(*, sets: common.Names = (), outlines: bool = False, held_back: bool = False) -> None:
    """Print a row for each set, from 30 training images.

    Parameters
    ----------
    sets
        By default, pennfudan and dsb2018.
    outlines
        Train on the labels' outlines too. By default they are hidden, and only boxes are seen.
    held_back
        Score on the last training images. Use this for tuning.
    """
    header = ["set", "AP50", "AP", "mask AP50", "mask AP", "time with masks over time without"]
    rows = (measure(name, outlines, held_back) for name in sets or ("pennfudan", "dsb2018"))
    common.print_table(header, rows)


if __name__ == "__main__":
    cyclopts.run(main)
