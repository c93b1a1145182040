"""Table 2: the accuracy of the three variants on label images, and an oracle for each stage."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from skimage.measure import label as connected

from benchmarks.common import percent, print_table, read_split, timed
from benchmarks.random_field.regions import ONE_THREAD, Seen, see_all
from benchmarks.random_field.strokes import strokes_on
from houghforest.data import VOID
from houghforest.data.arrays import Floats, Ints
from houghforest.field import bounds
from houghforest.field.pixel_pass import PixelPass
from houghforest.field.potentials import published_field
from houghforest.field.region_forest import TREES, RegionForest
from houghforest.field.sampler import most_probable
from houghforest.field.samples import LabelledView, samples_from_label_image
from houghforest.field.solution import Solution
from houghforest.field.training import labelled_views, train_field
from houghforest.metrics.pixels import PixelScores
from houghforest.pipeline.methods import method_for
from houghforest.pipeline.semantic import training_views, true_classes
from houghforest.regions import descriptors
from houghforest.regions.basins import to_lab
from houghforest.regions.features import DESCRIPTOR_COMPONENTS, RegionGrid
from houghforest.regions.textons import Textons
from houghforest.settings import Settings
from houghforest.tiling.views import resized_labels

PUBLISHED = "Published by class on msrc21, for variants 1 to 3: 69.5, 80.2 and 82.9.\n"

STEP = {"msrc21": 1, "camvid": 2}
"""Camvid's neighbouring frames look alike, so every second one is used."""
ESTIMATOR_STEP = 8
"""The published estimators are slow, and are compared on every eighth test image."""

HEADER = ["method", "by class", "by pixel", "mean IoU", "s an image"]
Painter = Callable[[Seen], Ints]


def report(name: str, features: str, brief: bool) -> None:
    train, settings = read_split(name, "train")[:: STEP[name]], Settings("rfrf", features)
    random, classes, count = np.random.default_rng(0), train.classes, len(train.classes)
    training, truths = training_views(train, settings, ONE_THREAD, random)
    describer, grids = method_for(settings).features(training, ONE_THREAD, random)
    training, scores = replace(training, grids=grids), {}
    test = see_all(read_split(name, "test")[:: STEP[name]], describer, training)

    def fit(labels: Sequence[Ints]) -> tuple[dict[int, LabelledView], RegionForest, Painter]:
        """As `Segmenter.fit` goes on from the features."""
        views = labelled_views(
            training, lambda i, own: samples_from_label_image(own, labels[i], count), ONE_THREAD
        )
        forest, blind = train_field(views, count, 3, ONE_THREAD, random)
        finish, _ = PixelPass.train(views, labels, blind, classes, ONE_THREAD, random)
        return views, forest, lambda seen: finish.paint(forest, seen.grid)

    def row(title: str, paint: Painter, images: Sequence[Seen] = test) -> list[str]:
        found, seconds = timed(lambda: [paint(seen) for seen in images])
        score = scores[title] = PixelScores.of(classes, map(_both_maps, images, found))
        spread = 100 * statistics.stdev(score.accuracies.values())
        by_class = f"{percent([score.class_accuracy])} ± {spread:.1f}"
        pixel, iou = percent([score.pixel_accuracy]), percent([score.mean_iou])
        return [title, by_class, pixel, iou, f"{seconds / len(images):.3f}"]

    views, forest, default = fit(truths)
    painters = {
        "forest alone": partial(_forest_alone, forest),
        "forest in context": lambda seen: _painted(seen, _belief(forest, seen).argmax(1)),
        "default": default,
        "oracle: true unary terms": lambda seen: _painted(seen, _areas(count, seen).argmax(1)),
        "oracle: true regions": partial(_in_true_regions, forest),
        "oracle: true classes of the image": partial(_among_true_classes, forest),
    }
    print_table(HEADER, (row(*painter) for painter in painters.items()))
    if brief:
        return
    _, _, from_strokes = fit([strokes_on(truth, random) for truth in truths])
    print_table(HEADER, [row("default, from strokes", from_strokes)])
    alone, field = scores["forest alone"].accuracies, scores["default"].accuracies
    rows = [[label, percent([alone[label]]), percent([field[label]])] for label in field]
    print_table(["class", "forest alone", "default"], rows)
    print(_beside_the_bound(forest, test))
    if (name, features) == ("msrc21", "classic"):
        _compare_with_the_paper(row, views, test, forest, describer.textons)


def _compare_with_the_paper(
    row: Callable[..., list[str]],
    views: Mapping[int, LabelledView],
    test: Sequence[Seen],
    forest: RegionForest,
    textons: Textons,
) -> None:
    random, count = np.random.default_rng(0), forest.class_count

    def changed(change: Callable[[RegionGrid], Floats]) -> tuple[dict, list[Seen]]:
        def grid(old: RegionGrid) -> RegionGrid:
            return replace(old, graph=old.graph._replace(features=change(old)))

        own = {number: view._replace(grid=grid(view.grid)) for number, view in views.items()}
        return own, [seen._replace(grid=grid(seen.grid)) for seen in test]

    def variant(number: int, own: Mapping[int, LabelledView], images: Sequence[Seen]) -> list[str]:
        model = forest if number == 3 else train_field(own, count, number, ONE_THREAD, random)[0]
        return row(f"variant {number}", partial(_field, model), images)

    alone = changed(lambda grid: grid.graph.features[:, [*range(DESCRIPTOR_COMPONENTS), -2, -1]])
    print_table(HEADER, map(variant, (1, 2, 3), (alone[0], views, views), (alone[1], test, test)))
    print(PUBLISHED)

    own, images = changed(lambda x: descriptors.describe(x.hierarchy, to_lab(x.pixels), textons))
    plain = RegionForest.grow(
        [*own.values()], count, variant=3, random=random, workers=ONE_THREAD, oblique=False
    )
    few = images[::ESTIMATOR_STEP]
    as_published = [
        ("the paper's descriptor and tests, forest alone", partial(_forest_alone, plain), images),
        ("with its pair counts, weighted", partial(_field, plain), images),
        ("every eighth image: weighted", partial(_field, plain), few),
        ("plain product, pooled counts", partial(_as_published, plain, False), few),
        ("plain product, mean of ratios", partial(_as_published, plain, True), few),
    ]
    print_table(HEADER, (row(*each) for each in as_published))


def _truth(seen: Seen) -> Ints:
    return resized_labels(true_classes(seen.sample), seen.grid.size)


def _both_maps(seen: Seen, classes: Ints) -> tuple[Ints, Ints]:
    truth = true_classes(seen.sample)
    return truth, resized_labels(classes, truth.shape[::-1])


def _areas(count: int, seen: Seen) -> Floats:
    """Each region's pixels of each class."""
    return seen.grid.hierarchy.histograms(_truth(seen) % (count + 1), count + 1)[:, :count]


def _painted(seen: Seen, classes: Ints) -> Ints:
    return classes[seen.grid.hierarchy.finest]


def _belief(forest: RegionForest, seen: Seen) -> Floats:
    return forest.opinion(seen.grid.graph).belief


def _of_leaves(forest: RegionForest, seen: Seen) -> Floats:
    return forest.beliefs(forest.leaves(seen.grid.graph)).mean(0)


def _forest_alone(forest: RegionForest, seen: Seen) -> Ints:
    return _painted(seen, _of_leaves(forest, seen).argmax(1))


def _field(forest: RegionForest, seen: Seen) -> Ints:
    return Solution.find(forest, seen.grid, restarts=1).class_map


def _in_true_regions(forest: RegionForest, seen: Seen) -> Ints:
    """Each connected piece of the labels takes the best class of its pixels' mean log belief."""
    pieces = connected(_truth(seen), background=VOID)
    areas = seen.grid.hierarchy.histograms(pieces, pieces.max() + 1)
    finest = slice(seen.grid.hierarchy.parts.shape[1])
    return (areas[finest].T @ np.log(_belief(forest, seen)[finest])).argmax(1)[pieces]


def _among_true_classes(forest: RegionForest, seen: Seen) -> Ints:
    held = _areas(forest.class_count, seen).any(0)
    return _painted(seen, (_belief(forest, seen) * held).argmax(1))


def _as_published(forest: RegionForest, by_tree: bool, seen: Seen) -> Ints:
    evidence = forest.evidence(seen.grid.graph, by_tree=by_tree)
    best = most_probable(published_field(evidence), np.random.default_rng(0), restarts=1)
    return _painted(seen, evidence.classes[best.classes])


def _beside_the_bound(forest: RegionForest, test: Sequence[Seen]) -> str:
    """Proposition 1 for two classes: each region's true one, and the forest's best other."""
    shares = []
    for seen in test:
        samples = samples_from_label_image(seen.grid.hierarchy, _truth(seen), forest.class_count)
        belief = _of_leaves(forest, seen)[samples.regions]
        is_true = samples.classes[:, None] == np.arange(forest.class_count)
        shares.append(belief[is_true] / (belief[is_true] + np.where(is_true, 0, belief).max(1)))
    share = np.concatenate(shares)
    margin = max(share.mean() - 0.5, 0)
    rate = bounds.region_rate(margin, TREES, leaf_size=30)
    wrong = percent([np.mean(share < 0.5)])
    return (
        f"Mean margin {margin:.2f}: the bound is exp(-{rate:.0f}), and {wrong}% of regions err.\n"
    )
