"""Table 2: the accuracy of the three variants on label images."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.common import percent, print_table, read_split, timed
from benchmarks.random_field.regions import Forests, Seen, Splits, solve
from houghforest.data import Sample
from houghforest.data.arrays import Ints
from houghforest.field import bounds
from houghforest.field.potentials import published_field
from houghforest.field.region_forest import TREES, RegionForest
from houghforest.field.sampler import RESTARTS, most_probable
from houghforest.field.samples import RegionSamples, samples_from_label_image
from houghforest.field.smoothing import Smoothing
from houghforest.metrics.pixels import PixelScores
from houghforest.pipeline.semantic import true_classes
from houghforest.regions import descriptors
from houghforest.regions.basins import to_lab
from houghforest.regions.hierarchy import Hierarchy
from houghforest.regions.textons import Textons
from houghforest.tiling.views import resized_labels

PUBLISHED = {"msrc21": ("69.5", "80.2", "82.9"), "camvid": ("77.1", "89.7", "91.4")}
"""By class, for variants 1 to 3. Camvid stands in for StreetScenes, whose figures these are."""

TEST_STEP = {"msrc21": 1, "camvid": 2}
"""Camvid's neighbouring frames look alike, so every second one is scored."""
ESTIMATOR_STEP = 8
"""The published estimators are slow, and are compared on every eighth test image."""

Labeller = Callable[[Seen], Ints]


def report(name: str, features: str) -> None:
    train, test = read_split(name, "train"), read_split(name, "test")[:: TEST_STEP[name]]
    classes = train.classes
    splits = Splits.read(train, test, features, partial(_label_regions, len(classes)))
    forests = splits.grow(len(classes))
    trial, default, _ = forests.as_variant(3)
    maps = [
        (_truth(s.sample, s.regions.hierarchy), solve(trial, s, 1).class_map) for s in splits.hidden
    ]
    smoothing = Smoothing.learn(np.bincount(default.statistics.classes, None, len(classes)), maps)
    scores = {}

    def row(title: str, label: Labeller, images=splits.test, finish=np.asarray) -> list[str]:
        def painted(seen: Seen) -> Ints:
            return finish(label(seen)[seen.regions.hierarchy.finest])

        found, seconds = timed(lambda: [painted(seen) for seen in images])
        score = scores[title] = PixelScores.of(classes, map(_both_maps, images, found))
        spread = 100 * statistics.stdev(score.accuracies.values())
        by_class = f"{percent([score.class_accuracy])} ± {spread:.1f}"
        pixel, iou = percent([score.pixel_accuracy]), percent([score.mean_iou])
        return [title, by_class, pixel, iou, f"{seconds / len(images):.3f}"]

    def variants(forests: Forests, note: str = "") -> Iterator[list[str]]:
        yield [*row(f"forest alone{note}", partial(_forest_alone, forests.whole)), ""]
        for variant, published in enumerate(PUBLISHED[name], 1):
            label = partial(_field, forests.as_variant(variant).whole, 1)
            yield [*row(f"variant {variant}{note}", label), published]

    header = ["method", "by class", "by pixel", "mean IoU", "s an image"]
    rows = [
        [*row("ceiling of the regions", partial(_ceiling, len(classes))), ""],
        *variants(forests),
        [*row("default", partial(_field, default, RESTARTS), finish=smoothing), PUBLISHED[name][2]],
    ]
    print_table([*header, "published by class"], rows)
    alone, field = scores["forest alone"].accuracies, scores["default"].accuracies
    rows = [[label, percent([alone[label]]), percent([field[label]])] for label in field]
    print_table(["class", "forest alone", "default"], rows)
    print(_beside_the_bound(default, splits.test))
    if (name, features) != ("msrc21", "classic"):
        return

    few = splits.test[::ESTIMATOR_STEP]
    estimators = {
        "weighted field": partial(_field, default, 1),
        "plain product, pooled counts": partial(_as_published, default, False),
        "plain product, mean of ratios": partial(_as_published, default, True),
    }
    print_table(header, (row(title, label, few) for title, label in estimators.items()))
    described = splits.changed(partial(_descriptor_alone, splits.trained[0].textons))
    plain = described.grow(len(classes), oblique=False).as_variant(3).whole
    as_published = {
        "the paper's descriptor and tests, forest alone": partial(_forest_alone, plain),
        "the same, variant 3": partial(_field, plain, 1),
    }
    print_table(
        header, (row(title, label, described.test) for title, label in as_published.items())
    )


def _truth(sample: Sample, hierarchy: Hierarchy) -> Ints:
    return resized_labels(true_classes(sample), hierarchy.finest.shape[::-1])


def _label_regions(count: int, sample: Sample, hierarchy: Hierarchy) -> RegionSamples:
    return samples_from_label_image(hierarchy, _truth(sample, hierarchy), count)


def _both_maps(seen: Seen, classes: Ints) -> tuple[Ints, Ints]:
    truth = true_classes(seen.sample)
    return truth, resized_labels(classes, truth.shape[::-1])


def _ceiling(count: int, seen: Seen) -> Ints:
    hierarchy = seen.regions.hierarchy
    labels = _truth(seen.sample, hierarchy)
    return hierarchy.histograms(labels % (count + 1), count + 1)[:, :count].argmax(1)


def _forest_alone(forest: RegionForest, seen: Seen) -> Ints:
    return forest.beliefs(forest.leaves(seen.labelled.graph)).mean(0).argmax(1)


def _field(forest: RegionForest, restarts: int, seen: Seen) -> Ints:
    _, evidence, labelling = solve(forest, seen, restarts)
    return evidence.classes[labelling.classes]


def _as_published(forest: RegionForest, by_tree: bool, seen: Seen) -> Ints:
    evidence = forest.evidence(seen.labelled.graph, by_tree=by_tree)
    best = most_probable(published_field(evidence), np.random.default_rng(0), restarts=1)
    return evidence.classes[best.classes]


def _descriptor_alone(textons: Textons, seen: Seen):
    rows = descriptors.describe(seen.regions.hierarchy, to_lab(seen.regions.pixels), textons)
    return seen.labelled._replace(graph=seen.labelled.graph._replace(features=rows))


def _beside_the_bound(forest: RegionForest, test: list[Seen]) -> str:
    """Proposition 1 for two classes: each region's true one, and the forest's best other."""
    shares = []
    for seen in test:
        graph, samples = seen.labelled
        belief = forest.beliefs(forest.leaves(graph)).mean(0)[samples.regions]
        is_true = samples.classes[:, None] == np.arange(forest.class_count)
        shares.append(belief[is_true] / (belief[is_true] + np.where(is_true, 0, belief).max(1)))
    share = np.concatenate(shares)
    margin = max(share.mean() - 0.5, 0)
    rate = bounds.region_rate(margin, TREES, leaf_size=30)
    wrong = percent([np.mean(share < 0.5)])
    return (
        f"Mean margin {margin:.2f}: the bound is exp(-{rate:.0f}), and {wrong}% of regions err.\n"
    )
