"""Do suggested images teach more than random ones? `python -m benchmarks.labelling`.

A model learns from `FIRST` random images, and then from those and `MORE` that a ranking chose. The
true labels stand in for a person's corrections. Scores are on training images outside the pool.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common
from houghforest.settings import EffortName
from houghforest.tiling.rescan import doubt

FIRST, MORE, POOL, HELD_BACK = 10, 20, 80, 40

RANKINGS: dict[str, Callable[[hf.Detections], float]] = {
    # The pool is shuffled and the sort is stable, so equal ranks choose at random.
    "random": lambda found: 0,
    "doubt": doubt,
}


def one_round(dataset: hf.Dataset, seed: int, effort: EffortName) -> Iterator[tuple[float, ...]]:
    """For each ranking: AP50, AP, count error, and the objects that had to be labelled."""

    def fitted(samples: Sequence) -> hf.Detector:
        return hf.Detector(effort=effort, seed=seed).fit(replace(dataset, samples=samples))

    shuffled = [dataset[i] for i in np.random.default_rng(seed).permutation(POOL)]
    first, pool = shuffled[:FIRST], shuffled[FIRST:]
    found = list(fitted(first).predict_many((sample.read() for sample in pool), confidence=0))
    for rank in RANKINGS.values():
        order = np.argsort([-rank(each) for each in found], kind="stable")
        chosen = [pool[i] for i in order[:MORE]]
        scores = hf.evaluate(fitted(first + chosen), dataset[POOL : POOL + HELD_BACK])
        yield scores.ap50, scores.ap, scores.counts.error, sum(len(s.objects) for s in chosen)


def main(
    *, sets: common.Names = ("aquarium", "dsb2018"), seeds: int = 3, effort: EffortName = "fast"
) -> None:
    """Print each ranking's scores in percent, and its AP50 with each seed."""

    def rows() -> Iterator[list[object]]:
        for name in sets:
            dataset = common.read_split(name, "train")
            runs = np.array([list(one_round(dataset, seed, effort)) for seed in range(seeds)])
            for ranking, (*scores, objects) in zip(RANKINGS, runs.transpose(1, 2, 0), strict=True):
                each = ", ".join(f"{100 * ap50:.1f}" for ap50 in scores[0])
                yield [name, ranking, *map(common.percent, scores), round(objects.mean()), each]

    with common.remembering():
        header = ["set", "ranking", "AP50", "AP", "count error", "boxes added", "AP50 by seed"]
        common.print_table(header, rows())


if __name__ == "__main__":
    cyclopts.run(main)
