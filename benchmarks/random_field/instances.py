"""Table 3 and figure 5: instances from boxes, `hfrf` against `rfrf`, and convergence."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from benchmarks.accuracy import boxes_only
from benchmarks.common import percent, print_table, read_split, timed
from benchmarks.random_field.gibbs import Gibbs
from benchmarks.random_field.regions import ONE_THREAD, Seen, Splits, solve
from houghforest.data import Detections, Sample
from houghforest.field.instances import FieldInstances, label_regions
from houghforest.field.region_forest import LabelledImage
from houghforest.field.sampler import COOLING, Chain, Field, Labelling, log_posterior
from houghforest.field.samples import BACKGROUND
from houghforest.field.solution import Solution
from houghforest.metrics.matching import Matches, match
from houghforest.metrics.overlap import shared_pixels
from houghforest.metrics.pixels import PixelScores
from houghforest.metrics.precision import average_precision, curves
from houghforest.regions.hierarchy import Hierarchy
from houghforest.tiling.results import TileResult
from houghforest.tiling.suppression import NO_SUPPRESSION
from houghforest.tiling.whole import WholeImage
from houghforest.training.labels import ImageLabels

STEPS = {"pennfudan": (1, 1), "sysu_shape": (2, 5)}
"""Every how many training and test images are used."""
CONVERGENCE_IMAGES, SWEEPS, CONVERGED = 20, 30, 0.95

PUBLISHED = (
    "Published VOC AP on StreetScenes, car and pedestrian: hfrf 63 and 38, rfrf 31 and 13. On VOC "
    "2007: AP 30.4, segmentation error 54.8. hfrf converges twice as fast as the Gibbs energy.\n"
)


def report(name: str, features: str) -> None:
    train, test = (read_split(name, split) for split in ("train", "test"))
    train, test = (part[::step] for part, step in zip((train, test), STEPS[name], strict=True))
    classes, count = train.classes, 1 + len(train.classes)
    splits = Splits.read(boxes_only(train), test, features, _label_by_boxes)
    stage, _ = FieldInstances.train(
        splits.trained[1], ONE_THREAD, np.random.default_rng(0), variant=3
    )
    hough = stage.forest
    plain = splits.changed(_without_boxes).grow(count).as_variant(3).whole

    def by_hfrf(seen: Seen) -> Solution:
        return solve(hough, seen)

    def by_rfrf(seen: Seen) -> Solution:
        evidence = plain.evidence(seen.labelled.graph)
        # The same weight on the background as hfrf has, so that only the instances differ.
        favour = hough.background * (evidence.classes == BACKGROUND)
        field = plain.field(evidence)
        field = field._replace(unary=field.unary + favour)
        return _connected(Solution.best(seen.regions.hierarchy, evidence, field))

    def detections(solution: Solution, seen: Seen) -> Detections:
        size, grid = seen.sample.objects.size, seen.regions
        (tile,) = WholeImage().tiles(size)
        result = TileResult(tile, grid, stage.instances(solution, tile, grid.valid)[0])
        return NO_SUPPRESSION.merge([result], size, classes)

    def row(title: str, method) -> list[str]:
        solutions, seconds = timed(lambda: [method(seen) for seen in splits.test])
        found = list(map(detections, solutions, splits.test))
        return [title, *_scores(found, test.samples), f"{seconds / len(found):.2f}"]

    header = ["method", "VOC AP", "AP50", "AP", "mask AP50", "mask AP", "segmentation error"]
    print_table([*header, "by class", "s an image"], [row("hfrf", by_hfrf), row("rfrf", by_rfrf)])

    gibbs = Gibbs.learn([seen.labelled for seen in splits.kept + splits.hidden], count)
    graphs = [seen.labelled.graph for seen in splits.test]
    graphs = graphs[:: -(-len(graphs) // CONVERGENCE_IMAGES)]
    fields = {
        "hfrf": [hough.field(hough.evidence(graph)) for graph in graphs],
        "rfrf": [plain.field(plain.evidence(graph)) for graph in graphs],
        "Gibbs energy": [gibbs.field(graph) for graph in graphs],
    }
    header = ["field", "gain after 1 sweep", "3", "10", f"sweeps to {CONVERGED:.0%}", "ms a sweep"]
    print_table(header, ([title, *_convergence(each)] for title, each in fields.items()))
    print(PUBLISHED)


def _label_by_boxes(sample: Sample, hierarchy: Hierarchy):
    objects = replace(sample.objects[~sample.crowd], outlines=None)
    return label_regions(ImageLabels(objects, None, sample.ignore, None), hierarchy)


def _without_boxes(seen: Seen) -> LabelledImage:
    graph, samples = seen.labelled
    nothing = samples.boxes[:, :0]
    return LabelledImage(graph, samples._replace(boxes=nothing, vectors=nothing))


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
    maps = ((_class_map(sample.objects), _class_map(ours)) for ours, sample in pairs)
    return [
        percent([np.mean([curve.voc_ap for curve in curves(by_box).values()])]),
        *(percent([ap]) for ap in (*average_precision(by_box), *average_precision(by_mask))),
        percent([np.mean([error for each in by_box for error in _segmentation_errors(each)])]),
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
