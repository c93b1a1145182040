"""Table 3 and figure 5: instances from boxes, `hfrf` against `rfrf`, and convergence."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.accuracy import boxes_only
from benchmarks.common import percent, print_table, read_split, timed
from benchmarks.random_field.gibbs import Gibbs
from benchmarks.random_field.regions import ONE_THREAD, Seen, see_all
from houghforest.data import Detections, Sample, boxes
from houghforest.field.instances import FIRST_SCORING, FieldInstances
from houghforest.field.region_forest import RegionForest
from houghforest.field.sampler import COOLING, RESTARTS, Chain, Field, Labelling, log_posterior
from houghforest.field.samples import BACKGROUND, LabelledView, samples_from_labels
from houghforest.field.solution import Solution
from houghforest.field.training import labelled_views
from houghforest.field.verified import VerifiedInstances
from houghforest.field.verifier import Hypotheses
from houghforest.metrics.matching import Matches, match
from houghforest.metrics.overlap import shared_pixels
from houghforest.metrics.pixels import PixelScores
from houghforest.metrics.precision import average_precision, curves
from houghforest.pipeline.fit import extract_features
from houghforest.pipeline.methods import method_for
from houghforest.regions.features import spread
from houghforest.settings import Settings
from houghforest.tiling.results import Candidates, TileResult

STEPS = {"pennfudan": (1, 1), "sysu_shape": (2, 5)}
"""Every how many training and test images are used."""
BACKGROUNDS, BACKGROUND_IMAGES = (0.0, 1.0, 2.0), 10
"""The methods without a verifier get the weight of the background that suits some test images."""
OVERLAP = 0.05
CONVERGENCE_IMAGES, SWEEPS, CONVERGED = 10, 30, 0.95

PUBLISHED = (
    "Published VOC AP on StreetScenes, car and pedestrian: hfrf 63 and 38, rfrf 31 and 13. On VOC "
    "2007: AP 30.4, segmentation error 54.8. hfrf converges twice as fast as the Gibbs energy.\n"
)

Finder = Callable[[Seen], Candidates]


def report(name: str, features: str, brief: bool) -> None:
    train, settings = read_split(name, "train")[:: STEPS[name][0]], Settings("hfrf", features)
    random, count = np.random.default_rng(0), 1 + len(train.classes)
    _, describer, training = extract_features(boxes_only(train), settings, ONE_THREAD, random)
    stage, _ = VerifiedInstances.train(training, ONE_THREAD, random, variant=3)
    test = see_all(read_split(name, "test")[:: STEPS[name][1]], describer, training)

    def label(view: int, hierarchy):
        image, tile = training.tiles[view]
        return samples_from_labels(training.images.labels[image], tile, hierarchy)

    views, hough = list(labelled_views(training, label, ONE_THREAD).values()), stage.forest
    plain = RegionForest.grow(
        list(map(_without_boxes, views)), count, variant=3, random=random, workers=ONE_THREAD
    )
    plain = replace(plain, context=hough.context, weights=hough.weights)

    def by_field(forest: RegionForest, background: float, seen: Seen) -> Candidates:
        evidence = forest.evidence(seen.grid.graph)
        field = forest.field(evidence)
        field = field._replace(unary=field.unary + background * (evidence.classes == BACKGROUND))
        solution = Solution.best(seen.grid.hierarchy, evidence, field, restarts=1)
        solution = _connected(solution) if forest is plain else solution
        return FieldInstances(hough, FIRST_SCORING).instances(solution, seen.tile, seen.grid.valid)

    def from_true_boxes(seen: Seen) -> Candidates:
        objects, opinion = seen.sample.objects, hough.opinion(seen.grid.graph)
        true = Hypotheses(
            seen.tile.to_cells(objects.xyxy), 1 + objects.class_id, np.ones(len(objects))
        )
        return stage.outlined(true, opinion, seen.tile, seen.grid, restarts=1)

    def detections(find: Finder, seen: Seen) -> Detections:
        result, size = TileResult(seen.tile, seen.grid, find(seen)), seen.sample.objects.size
        return method_for(settings).suppression.merge([result], size, train.classes)

    def at_its_best(forest: RegionForest) -> Finder:
        def precision(find: Finder) -> float:
            some = spread(test, BACKGROUND_IMAGES)
            return sum(average_precision([match(detections(find, x), x.sample) for x in some]))

        return max((partial(by_field, forest, each) for each in BACKGROUNDS), key=precision)

    def row(title: str, find: Finder) -> list[str]:
        found, seconds = timed(lambda: [detections(find, seen) for seen in test])
        return [title, *_scores(found, [x.sample for x in test]), f"{seconds / len(found):.2f}"]

    methods = {
        "hfrf": lambda seen: stage.propose(seen.tile, seen.grid, RESTARTS),
        "hfrf without the verifier": at_its_best(hough),
        "rfrf": at_its_best(plain),
        "oracle: true boxes": from_true_boxes,
    }
    header = ["method", "VOC AP", "AP50", "AP", "AP50 with overlaps", "mask AP50", "mask AP"]
    header += ["segmentation error", "by class", "s an image"]
    print_table(header, (row(*method) for method in methods.items()))
    overlapping = sum(_overlaps(seen.sample) for seen in test)
    print(f"{overlapping} of {len(test)} images have boxes that overlap.\n")
    if brief:
        return

    gibbs = Gibbs.learn(views, count)
    graphs = [seen.grid.graph for seen in spread(test, CONVERGENCE_IMAGES)]
    fields = {
        "hfrf": [hough.field(hough.evidence(graph)) for graph in graphs],
        "rfrf": [plain.field(plain.evidence(graph)) for graph in graphs],
        "Gibbs energy": [gibbs.field(graph) for graph in graphs],
    }
    header = ["field", "gain after 1 sweep", "3", "10", f"sweeps to {CONVERGED:.0%}", "ms a sweep"]
    print_table(header, ([title, *_convergence(each)] for title, each in fields.items()))
    print(PUBLISHED)


def _overlaps(sample: Sample) -> bool:
    return bool(np.triu(boxes.iou(sample.objects.xyxy, sample.objects.xyxy) > OVERLAP, 1).any())


def _without_boxes(view: LabelledView) -> LabelledView:
    nothing = view.samples.boxes[:, :0]
    return view._replace(samples=view.samples._replace(boxes=nothing, vectors=nothing))


def _connected(solution: Solution) -> Solution:
    """A semantic map's instances: the connected pieces of each class."""
    hierarchy, evidence, (classes, _) = solution
    pairs = hierarchy.borders.pairs
    first, second = pairs[classes[pairs[:, 0]] == classes[pairs[:, 1]]].T
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (len(classes),) * 2)
    owners = 1 + sparse.csgraph.connected_components(links, directed=False)[1]
    evidence = evidence._replace(countable=evidence.classes != BACKGROUND)
    return Solution(hierarchy, evidence, Labelling(classes, owners))


def _scores(found: Sequence[Detections], samples: Sequence[Sample]) -> list[str]:
    pairs = list(zip(found, samples, strict=True))
    by_box, by_mask = ([match(*pair, masks=masks) for pair in pairs] for masks in (False, True))
    crowded = [each for each in by_box if _overlaps(each.sample)]
    maps = ((_class_map(sample.objects), _class_map(ours)) for ours, sample in pairs)
    return [
        percent([np.mean([curve.voc_ap for curve in curves(by_box).values()])]),
        *(percent([ap]) for ap in average_precision(by_box)),
        percent(average_precision(crowded)[:1]) if crowded else "-",
        *(percent([ap]) for ap in average_precision(by_mask)),
        percent([np.mean([error for each in by_box for error in _segmentation_errors(each)] or 1)]),
        percent([PixelScores.of(("", *found[0].classes), maps).class_accuracy]),
    ]


def _segmentation_errors(matches: Matches) -> Iterable[float]:
    """One less the IoU of the masks, for each true positive."""
    ours, theirs = matches.found.crops, matches.sample.objects.crops
    for index in np.flatnonzero(matches.hit):
        found, true = ours[index], theirs[matches.partner[0, index]]
        shared = shared_pixels(found, true)
        yield 1 - shared / (found.area + true.area - shared)


def _class_map(objects: Detections):
    classes = np.zeros(objects.size[::-1], int)
    for crop, class_id in zip(objects.crops, objects.class_id, strict=True):
        classes[crop.window][crop.pixels] = 1 + class_id
    return classes


def _convergence(fields: Sequence[Field]) -> list[str]:
    """The share of its final gain in log posterior that each cold sweep reaches.

    The fields' energies are not on one scale, so only these shares can be compared.
    """
    gains, seconds = np.zeros(SWEEPS), 0.0
    for field in fields:
        chain = Chain(field, np.random.default_rng(0))
        start = log_posterior(field, chain.labelling)
        for sweep in range(SWEEPS):
            seconds += timed(lambda chain=chain: chain.sweep(COOLING[-1]))[1]
            gains[sweep] += log_posterior(field, chain.labelling) - start
    shares = gains / gains.max()
    sweeps, each = 1 + np.argmax(shares >= CONVERGED), 1000 * seconds / SWEEPS / len(fields)
    return [*(percent([shares[n - 1]]) for n in (1, 3, 10)), str(sweeps), f"{each:.1f}"]
