"""Prints the poster's tables beside ours: `python -m benchmarks.poster`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from unittest import mock

import cyclopts
import numpy as np

from benchmarks import common
from benchmarks.common import percent, print_table
from benchmarks.poster import costs, uiuc
from benchmarks.poster.study import Study, fusions, scored
from houghforest.forest import Growth
from houghforest.runtime import one_thread_each
from houghforest.tiling.results import Candidates, TileResult
from houghforest.voting.published.fusion import WEIGHTS
from houghforest.voting.published.grouped import Grouping
from houghforest.voting.published.independent import LeafMap, Patches

METHODS = "independent", "grouped", "combined"

# The poster's figures on ETHZ Shapes and VOCB3DO, as means over their classes.
POSTER_AP = "82.9", "72.9", "", "87.4"
POSTER_RECALL = {
    (7, 5): "70.4 / 73.0",
    (7, 10): "79.2 / 81.0",
    (7, 16): "70.6 / 70.6",
    (13, 5): "47.6 / 47.6",
    (13, 10): "74.6 / 76.2",
    (13, 16): "41.9 / 45.4",
}
POSTER_DEPTH = {False: ["13.2", "", ""], True: ["30.4", "28.7", "31.4"]}


def _all_methods(study: Study) -> Callable[[LeafMap], dict[object, Candidates]]:
    """The variants that `Study.detect` takes: the three methods, and `full` on top of them."""

    combined = study.combined()
    head = study.box_head(combined)

    def variants(leaf_map: LeafMap) -> dict[object, Candidates]:
        found = fusions(combined, leaf_map)
        result = TileResult(None, leaf_map.grid, found["combined"])
        return found | {"full": head.refine(result, None, None)}

    return variants


def cars(seeds: range, features: str) -> None:
    tests = {
        "single scale": ("test", "trueLocations.txt", np.sqrt(uiuc.WIDTH * uiuc.HEIGHT)),
        "multi-scale": ("test_scale", "trueLocations_Scale.txt", None),
    }
    recalls = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        study = Study("uiuc_cars", seed, features)
        variants = partial(fusions, study.combined())
        for title, (split, truth, size) in tests.items():
            dataset = common.read_split("uiuc_cars", split)
            windows = uiuc.read_windows(common.data_folder("uiuc_cars") / truth)
            truths = [windows[int(Path(x.name).stem.split("-")[1])] for x in dataset]
            for method, found in study.detect(dataset, variants, size).items():
                recalls[title][method].append(uiuc.recall_at_equal_error(found, truths, not size))
    rows = ([title, *map(percent, row.values())] for title, row in recalls.items())
    print_table(["uiuc_cars, recall at equal error", *METHODS], rows)


def horses(seeds: range, features: str) -> None:
    def rows(name: str, published: tuple[str, str]) -> Iterator[list[str]]:
        dataset, runs = common.read_split(name, "test"), defaultdict(list)
        for seed in seeds:
            study = Study(name, seed, features)
            for method, found in study.detect(dataset, _all_methods(study)).items():
                runs[method] += scored(found, dataset).values()
        yield [name, "AP50", *(percent(x.ap50 for x in run) for run in runs.values()), published[0]]
        recalls = (percent(x.recall_at(1) for x in run) for run in runs.values())
        yield [name, "recall at 1 fppi", *recalls, published[1]]

    table = [*rows("inria_horses", ("", "88.0")), *rows("weizmann_horses", ("97.2", "94.3"))]
    print_table(["set", "measure", *METHODS, "full", "poster, combined"], table)


def shapes(seeds: range, features: str) -> None:
    dataset, runs, weights = common.read_split("sysu_shape", "test"), [], []
    for seed in seeds:
        study = Study("sysu_shape", seed, features)
        combined = study.combined()
        found = study.detect(dataset, partial(fusions, combined, weights=WEIGHTS[1:-1]))
        curves = {name: scored(each, dataset) for name, each in found.items()}
        aps = np.array([[each[name].ap50 for name in study.classes] for each in curves.values()])
        runs.append([*aps[:3], np.delete(aps, 2, axis=0).max(0)])
        weights.append(combined.weights)
    by_class, chosen = np.transpose(runs), np.transpose(weights)
    rows = [
        [name, *map(percent, aps), ", ".join(map(str, own))]
        for name, aps, own in zip(study.classes, by_class, chosen, strict=True)
    ]
    rows += [["mean", *map(percent, by_class.mean(0)), ""], ["poster, ETHZ", *POSTER_AP, ""]]
    print_table(
        ["sysu_shape, AP50", *METHODS, "best weight for the test", "held-back weights"], rows
    )


def groups(seeds: range, features: str) -> None:
    """The grouped forest alone, from the first seed."""
    study, dataset = (
        Study("sysu_shape", seeds[0], features),
        common.read_split("sysu_shape", "test"),
    )
    usual = study.grouping
    settings = [Grouping(*pair) for pair in POSTER_RECALL]
    settings += [usual, Grouping(usual.window, usual.depth, False), Grouping(7, 10, False)]
    finders = {grouping: study.grouped(grouping) for grouping in settings}
    found = study.detect(
        dataset, lambda leaf_map: {k: x.candidates(leaf_map) for k, x in finders.items()}
    )

    def row(grouping: Grouping) -> list[object]:
        curves, pair = scored(found[grouping], dataset).values(), (grouping.window, grouping.depth)
        recalls = (percent([fmean(x.recall_at(fppi) for x in curves)]) for fppi in (0.3, 0.4))
        tests, ap50 = (
            "oblique" if grouping.oblique else "axis-aligned",
            fmean(x.ap50 for x in curves),
        )
        poster = POSTER_RECALL.get(pair, "") if grouping.oblique else ""
        return [*pair, tests, percent([ap50]), " / ".join(recalls), poster]

    header = ["window", "depth", "tests", "AP50", "recall at 0.3 / 0.4 fppi", "poster, ETHZ"]
    print_table(header, map(row, finders))


def depth(seeds: range, features: str) -> None:
    dataset, runs = common.read_split("peach_rgbd", "test"), defaultdict(lambda: defaultdict(list))
    for use_depth, seed in product((False, True), seeds):
        study = Study("peach_rgbd", seed, features, use_depth)
        combined = study.combined()
        for method, found in study.detect(dataset, partial(fusions, combined)).items():
            runs[use_depth][method] += [x.voc_ap for x in scored(found, dataset).values()]
    rows = []
    for use_depth, title in enumerate(["RGB", "RGB-D"]):
        rows.append([f"peach_rgbd, {title}", *map(percent, runs[use_depth].values())])
        rows.append([f"poster, VOCB3DO, {title}", *POSTER_DEPTH[use_depth]])
    print_table(["VOC AP", *METHODS], rows)


def cost(seeds: range, features: str) -> None:
    """On classic channels, whatever `features` says: the published times are for those."""
    study = Study("inria_horses", seeds[0])
    header = ["work", "CPU time", "memory", "published, and our speed-up"]
    print_table(header, costs.rows(study, "inria_horses"))


def search(seeds: range, features: str) -> None:
    """Racing a few tests on samples of a node, against trying 2,000 on all of its patches."""
    dataset, everything = common.read_split("inria_horses", "test"), costs.PATCHES
    exhaustive = Growth(Patches.growth.depth, Patches.growth.leaf, 2000, everything, everything)

    def row(title: str, growth: Growth) -> list[str]:
        with mock.patch.object(Patches, "growth", growth):
            study, seconds = common.timed(lambda: Study("inria_horses", seeds[0]))
        found = study.detect(
            dataset, lambda leaf_map: {title: study.independent.candidates(leaf_map)}
        )
        (curve,) = scored(found[title], dataset).values()
        return [title, percent([curve.ap50]), percent([curve.recall_at(1)]), f"{seconds:.0f} s"]

    rows = row("raced", Patches.growth), row("every test on every patch", exhaustive)
    print_table(["inria_horses, independent", "AP50", "recall at 1 fppi", "training"], rows)


PARTS = {part.__name__: part for part in (shapes, groups, horses, cars, depth, cost, search)}


def main(*, parts: common.Names = tuple(PARTS), seeds: int = 3, features: str = "classic") -> None:
    """Train on each set's whole training split, and score its test split, in percent.

    Parameters
    ----------
    seeds
        How many runs to average.
    """
    with one_thread_each():
        for name in parts:
            PARTS[name](range(seeds), features)


if __name__ == "__main__":
    cyclopts.run(main)
