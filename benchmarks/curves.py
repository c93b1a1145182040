"""Accuracy against the number of labelled images: `python -m benchmarks.curves`."""

import cyclopts

import houghforest as hf
from benchmarks import common

COUNTS = 1, 5, 10, 30, None


def main(
    *, sets: common.Names = common.FEW_SHOT_SETS, seeds: int = 3, seeds_for_all: int = 1
) -> None:
    """Print AP50 / AP in percent, for the first 1, 5, 10, 30 and all training images.

    Parameters
    ----------
    seeds
        Runs at each count; several give a mean and a standard deviation.
    seeds_for_all
        Runs on the whole training split.
    """

    def row(name: str) -> list[str]:
        train, test = (common.read_split(name, split) for split in ("train", "test"))
        cells = [name]
        for count in COUNTS:
            runs = range(seeds if count else seeds_for_all)
            models = (hf.Detector(seed=seed).fit(train[:count]) for seed in runs)
            scores = [hf.evaluate(model, test[: common.TESTED]) for model in models]
            ap50, ap = common.percent(x.ap50 for x in scores), common.percent(x.ap for x in scores)
            cells.append(f"{ap50} / {ap}")
        return cells

    with common.remembering():
        common.print_table(["set", *(str(count or "all") for count in COUNTS)], map(row, sets))


if __name__ == "__main__":
    cyclopts.run(main)
