"""How often the intervals of `count` hold the truth: `python -m benchmarks.intervals`."""

from collections.abc import Iterator

import cyclopts
import numpy as np
from scipy.special import stdtrit

import houghforest as hf
from benchmarks import common
from benchmarks.accuracy import boxes_only
from houghforest.counting.collection import labelled_counts
from houghforest.metrics.correction import Correction, crowding
from houghforest.metrics.counting import Counts

SAMPLES, DRAWS, COPIES = (10, 20), 1000, 50
FIGURES = "holds", "width", "by hand: holds", "by hand: width"
HEADER = ["set", "images", *(f"{n} checked: {figure}" for n in SAMPLES for figure in FIGURES)]


def intervals(found: np.ndarray, true: np.ndarray, size: int, crowded: float) -> np.ndarray:
    """`(draws, 2, 2)`: ours, and Student's from the labels alone, as shares of the truth."""
    random, drawn = np.random.default_rng(0), []
    for _ in range(DRAWS):
        sample = random.choice(len(true), size, replace=False)
        ours = Correction(found[sample], true[sample], np.delete(found, sample), crowded).interval
        spread = true[sample].std(ddof=1) * np.sqrt(1 / size - 1 / len(true))
        by_hand = true[sample].mean() + stdtrit(size - 1, 0.975) * spread * np.array([-1, 1])
        drawn.append([true[sample].sum() + np.array(ours), len(true) * by_hand.clip(0)])
    return np.array(drawn) / true.sum()


def row(model: hf.Detector, counts: Counts) -> Iterator[str]:
    """The worst coverage of any class in either collection, and the commonest class's width."""
    crowded = dict(zip(model.classes, crowding(labelled_counts(model)), strict=True))
    found, true = counts.found, counts.labelled
    classes = [
        i for i in np.argsort(-true.sum(0)) if true[:, i].any() and counts.classes[i] in crowded
    ]
    for size in SAMPLES:
        trials = np.array(
            [
                intervals(*np.tile([found[:, i], true[:, i]], n), size, crowded[counts.classes[i]])
                for i in classes
                for n in (COPIES, 1)
                if n * len(true) > size
            ]
        )
        holds = ((trials[..., 0] <= 1) & (trials[..., 1] >= 1)).mean(1).min(0)
        widths = np.median(np.ptp(trials[0], axis=-1), axis=0) / 2
        for share, width in zip(holds, widths, strict=True):
            yield from (f"{100 * share:.1f}", f"±{100 * width:.0f}")


def main(
    *, sets: common.Names = common.TWELVE, held_back: int = 0, jobs: int | None = None
) -> None:
    """Print a row for each set, in percent. The collections are its test split, and many copies.

    Parameters
    ----------
    held_back
        In place of the test split, take this many training images that are not trained on.
    """

    def rows() -> Iterator[list[object]]:
        for name in sets:
            train = boxes_only(common.read_split(name, "train"))
            model = hf.Detector(jobs=jobs).fit(train[: common.FEW])
            test = train[common.FEW :][:held_back] if held_back else common.read_split(name, "test")
            counts = hf.evaluate(model, test).counts
            yield [name, len(counts.found), *row(model, counts)]

    common.print_table(HEADER, rows())


if __name__ == "__main__":
    cyclopts.run(main)
