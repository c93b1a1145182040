"""Prints the poster's tables beside ours: `python -m benchmarks.poster`."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import fmean

import cyclopts
import numpy as np

from benchmarks import common
from benchmarks.common import percent, print_table, read_split
from benchmarks.poster import costs, uiuc
from benchmarks.poster.oracles import ORACLES
from benchmarks.poster.study import Curves, Study, Variant, curves_of
from houghforest.pipeline.methods import GROUPINGS
from houghforest.runtime import one_thread_each
from houghforest.voting.published.grouped import Grouping

METHODS = "independent", "grouped", "combined"
HORSES = {"inria_horses": ("", "88.0"), "weizmann_horses": ("97.2", "94.3")}
SCENES = *HORSES, "sysu_shape"
STEPS = "as published", "not mirrored if one-sided", "prior on sizes", "blocks (the default)"

# The poster's figures on ETHZ Shapes and VOCB3DO, as means over their classes.
POSTER_AP = "82.9", "72.9", "87.4"
POSTER_RECALL = {
    (7, 5): "70.4 / 73.0",
    (7, 10): "79.2 / 81.0",
    (7, 16): "70.6 / 70.6",
    (13, 5): "47.6 / 47.6",
    (13, 10): "74.6 / 76.2",
    (13, 16): "41.9 / 45.4",
}
POSTER_DEPTH = {False: ["13.2", "", ""], True: ["30.4", "28.7", "31.4"]}


def _ap50(curves: Curves) -> float:
    return fmean(curve.ap50 for curve in curves.values())


def _recall(curves: Curves, fppi: float = 1) -> float:
    return fmean(curve.recall_at(fppi) for curve in curves.values())


def _as_published(study: Study, step: str) -> dict[object, Variant]:
    combined = study.fitted(study.posters, fusion=True, size_prior=False)
    variants = {"independent": Variant(study.independent), "combined": combined}
    if step == STEPS[0]:
        variants |= {name: combined._replace(oracle=oracle) for name, oracle in ORACLES.items()}
    return {(step, name): variant for name, variant in variants.items()}


@cache
def _scenes(name: str, seed: int, features: str) -> dict[object, Curves]:
    """The methods on one of `SCENES`. The first seed on classic features has the `STEPS` too."""
    train, test = read_split(name, "train"), read_split(name, "test")
    study, classic, scored = Study(train, seed, features), features == "classic", {}
    variants = study.methods | ({"full": study.full()} if classic and name in HORSES else {})
    if classic and seed == 0:
        variants[STEPS[2], "combined"] = study.fitted(study.posters, fusion=True)
        if study.training.symmetry.mirror:
            variants |= _as_published(study, STEPS[0])
        else:
            variants |= _as_published(study, STEPS[1])
            mirrored = Study(train, seed, features, mirror=True)
            scored = mirrored.scored(test, _as_published(mirrored, STEPS[0]))
    return scored | study.scored(test, variants)


@cache
def _cars(seed: int, features: str) -> dict[str, dict[object, tuple[float, float]]]:
    """For each test and method, the recall at equal error and AP50."""
    study = Study(read_split("uiuc_cars", "train"), seed, features)

    def scores(split: str, truth: str, size: float | None) -> dict[object, tuple[float, float]]:
        dataset = read_split("uiuc_cars", split)
        windows = uiuc.read_windows(common.data_folder("uiuc_cars") / truth)
        truths = [windows[int(Path(x.name).stem.split("-")[1])] for x in dataset]
        return {
            name: (uiuc.recall_at_equal_error(x, truths, not size), _ap50(curves_of(x, dataset)))
            for name, x in study.detect(dataset, study.methods, size).items()
        }

    return {
        "single scale": scores("test", "trueLocations.txt", np.sqrt(uiuc.WIDTH * uiuc.HEIGHT)),
        "multi-scale": scores("test_scale", "trueLocations_Scale.txt", None),
    }


def cars(seeds: range, features: str) -> None:
    runs = [_cars(seed, features) for seed in seeds]
    rows = (
        [test, measure, *(percent(run[test][method][i] for run in runs) for method in METHODS)]
        for test in runs[0]
        for i, measure in enumerate(["recall at equal error", "AP50"])
    )
    print_table(["uiuc_cars", "measure", *METHODS], rows)


def horses(seeds: range, features: str) -> None:
    methods = (*METHODS, "full") if features == "classic" else METHODS
    measures = {"AP50": _ap50, "recall at 1 fppi": _recall}

    def rows() -> Iterator[list[str]]:
        for name, published in HORSES.items():
            runs = [_scenes(name, seed, features) for seed in seeds]
            for (title, measure), poster in zip(measures.items(), published, strict=True):
                yield [
                    name,
                    title,
                    *(percent(measure(x[k]) for x in runs) for k in methods),
                    poster,
                ]

    print_table(["set", "measure", *methods, "poster, combined"], rows())


def shapes(seeds: range, features: str) -> None:
    runs = [_scenes("sysu_shape", seed, features) for seed in seeds]
    rows = [
        [name, *(percent(run[method][name].ap50 for run in runs) for method in METHODS)]
        for name in runs[0]["combined"]
    ]
    rows.append(["mean", *(percent(_ap50(run[method]) for run in runs) for method in METHODS)])
    print_table(["sysu_shape, AP50", *METHODS], [*rows, ["poster, ETHZ", *POSTER_AP]])


def gains(seeds: range, features: str) -> None:
    """Of `combined` over `independent`. That on uiuc_cars is the mean of its two tests."""

    def on_each_set(seed: int) -> list[float]:
        tests, runs = _cars(seed, features).values(), [_scenes(x, seed, features) for x in SCENES]
        on_cars = fmean(test["combined"][1] - test["independent"][1] for test in tests)
        return [on_cars, *(_ap50(run["combined"]) - _ap50(run["independent"]) for run in runs)]

    table = np.array([on_each_set(seed) for seed in seeds])
    row = ["gain in AP50", *map(percent, table.T), percent(table.mean(1))]
    print_table(["", "uiuc_cars", *SCENES, "mean"], [row])


def departures(seeds: range, features: str) -> None:
    """From the first seed on classic channels: each step away from the poster, and the oracles."""
    runs = [_scenes(name, 0, "classic") for name in SCENES]

    def column(run: dict[object, Curves]) -> Iterator[str]:
        """A step that changes nothing for a method or a set repeats the figure before it."""
        run = run | {(STEPS[2], "independent"): run["independent"]}
        run[STEPS[3], "combined"] = run["combined"]
        pair: list[Curves] = [{}, {}]
        for step in STEPS:
            pair = [run.get((step, x), last) for x, last in zip(METHODS[::2], pair, strict=True)]
            yield " / ".join(percent([_ap50(curves)]) for curves in pair)

    print_table(
        ["AP50, independent / combined", *SCENES], zip(STEPS, *map(column, runs), strict=True)
    )
    rows = (
        [name, *(percent([_ap50(run[STEPS[0], name])]) for run in runs)]
        for name in ["combined", *ORACLES]
    )
    print_table(["AP50, as published", *SCENES], rows)


def groups(seeds: range, features: str) -> None:
    """The poster's grouped forest alone, from the first seed, on every second test image."""
    study, usual = Study(read_split("sysu_shape", "train"), 0, features), GROUPINGS[features]
    settings = [Grouping(*pair) for pair in POSTER_RECALL]
    settings += [usual, Grouping(usual.window, usual.depth, oblique=False)]
    variants: dict[object, Variant] = {x: Variant(study.grouped(x.reader)) for x in settings}
    scored = study.scored(read_split("sysu_shape", "test")[::2], variants)

    def row(grouping: Grouping) -> list[object]:
        curves, pair = scored[grouping], (grouping.window, grouping.depth)
        recalls = " / ".join(percent([_recall(curves, fppi)]) for fppi in (0.3, 0.4))
        tests = "oblique" if grouping.oblique else "axis-aligned"
        return [*pair, tests, percent([_ap50(curves)]), recalls, POSTER_RECALL.get(pair, "")]

    header = ["window", "depth", "tests", "AP50", "recall at 0.3 / 0.4 fppi", "poster, ETHZ"]
    print_table(header, map(row, settings))


def depth(seeds: range, features: str) -> None:
    train, test = read_split("peach_rgbd", "train"), read_split("peach_rgbd", "test")

    def rows() -> Iterator[list[str]]:
        for use_depth, title in (False, "RGB"), (True, "RGB-D"):
            studies = (Study(train, seed, features, use_depth=use_depth) for seed in seeds)
            runs = [study.scored(test, study.methods) for study in studies]
            aps = (percent(x.voc_ap for run in runs for x in run[k].values()) for k in METHODS)
            yield [f"peach_rgbd, {title}", *aps]
            yield [f"poster, VOCB3DO, {title}", *POSTER_DEPTH[use_depth]]

    print_table(["VOC AP", *METHODS], rows())


def cost(seeds: range, features: str) -> None:
    """On classic channels, whatever `features` says: the published times are for those."""
    study = Study(read_split("inria_horses", "train"), 0, "classic")
    header = ["work", "CPU time", "memory", "published, and our speed-up"]
    print_table(header, costs.rows(study, "inria_horses"))


PARTS = {x.__name__: x for x in (cars, horses, shapes, gains, departures, depth, groups, cost)}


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
