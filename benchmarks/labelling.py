"""A simulated user of the labelling page: `python -m benchmarks.labelling COMMAND`.

The true labels stand in for a person. An action is one drag, click or key. Drawing by hand takes
a drag for each object and a key for each image.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, product, zip_longest

import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common
from houghforest.app import choice
from houghforest.app.assistant import Assistant
from houghforest.app.labels import REJECTED, Labels, Shape, shape
from houghforest.app.pictures import OpenImage
from houghforest.app.proposals import SHOWN, distinct, undecided
from houghforest.app.quick.cues import PRIOR, describe
from houghforest.app.quick.learner import Learner
from houghforest.app.quick.maps import Example
from houghforest.app.quick.model import QuickModel, fit_of
from houghforest.app.quick.scene import Scene, small_size, tiles_of
from houghforest.data import Sample, boxes
from houghforest.data.arrays import Floats
from houghforest.metrics.matching import Matches, match
from houghforest.metrics.overlap import best_overlap, share_within
from houghforest.metrics.precision import average_precision
from houghforest.runtime import Runtime, one_thread_each
from houghforest.training.logistic import fit_logistic

EXEMPLARS, BUDGET, PROMPTS = 3, 100, 150

app = cyclopts.App()


class User:
    """Labels images with the page's `Assistant`, and counts what that takes."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples, self.classes = samples, samples[0].objects.classes
        self.labels: dict[int, Labels] = {}
        self.full: hf.Detector | None = None
        self.actions = 0
        known = lambda: self.labels, lambda: self.classes, lambda: self.full
        self.assistant = Assistant(lambda n: samples[n].read(), len(samples), *known, Runtime(1))

    def edit(self, number: int, add: Sequence[Shape], finished: bool | None = None) -> None:
        labels = self.labels.pop(number, Labels()).edited((), add, finished)
        self.labels = {number: labels} | self.labels

    def found(self, number: int) -> hf.Detections:
        """Once the work ahead is done."""
        self.assistant.search(number)
        for _ in self.assistant.study():
            pass
        more = True
        while more:
            found, more = self.assistant.found(number)
        return found

    def shown(self, number: int) -> hf.Detections:
        found = undecided(self.found(number), self.labels.get(number, Labels()))
        return found[found.confidence >= SHOWN]

    def label(self, number: int) -> None:
        """Draws a missed object and rejects a wrong proposal in turn, and then accepts the rest.

        It does not reject a proposal that a label will replace. It looks at new proposals after
        1, 2, 4... edits, where the page does after each.
        """
        sample = self.samples[number]
        wanted = sample.objects[~sample.crowd]
        for batch in (2**i for i in count()):
            shown = self.shown(number)
            left = replace(sample, objects=wanted, crowd=np.zeros(len(wanted), bool))
            verdicts = match(shown, left, overlaps=[0.5], any_class=True)
            missed = np.flatnonzero(verdicts.finder < 0)
            wrong = undecided(shown[~verdicts.hit], Labels(drawn(wanted[missed])))
            rejections = [each | {"aside": REJECTED} for each in drawn(wrong)]
            turns = chain.from_iterable(zip_longest(drawn(wanted[missed]), rejections))
            if not (edits := list(filter(None, turns))[:batch]):
                break
            done = missed[: sum("aside" not in each for each in edits)]
            wanted = wanted[np.setdiff1d(np.arange(len(wanted)), done)]
            self.edit(number, edits)
            self.actions += len(edits)
        class_id = wanted.class_id[verdicts.partner[0]]
        self.actions += 1 + int((class_id != shown.class_id).sum())
        self.edit(number, drawn(replace(shown, class_id=class_id)), True)

    def trained(self) -> hf.Detector:
        """The default detector, on the labels so far."""
        images = [self.samples[number].read() for number in self.labels]
        objects = [labels.objects for labels in self.labels.values()]
        xyxy = [boxes.as_boxes([each.box for each in own]) for own in objects]
        return hf.Detector(jobs=1).fit(images, xyxy, [[x.name for x in own] for own in objects])


def drawn(objects: hf.Detections) -> list[Shape]:
    rows = zip(objects.class_name, objects.xyxy, strict=True)
    return [shape(name, "rectangle", box) for name, box in rows]


def exemplars_of(sample: Sample) -> tuple[hf.Detections, hf.Detections]:
    """Three random objects, and the others of their classes."""
    objects = sample.objects[np.random.default_rng(0).permutation(len(sample.objects))]
    first, rest = objects[:EXEMPLARS], objects[EXEMPLARS:]
    return first, rest[np.isin(rest.class_id, first.class_id)]


def with_median(rows: Iterator[list]) -> Iterator[list]:
    """The last column is a fraction."""
    figures = []
    for *row, figure in rows:
        figures.append(figure)
        yield [*row, f"{figure:.2f}"]
    yield ["median", *[""] * (len(row) - 1), f"{np.median(figures):.2f}"]


@app.command
def exemplars(*, sets: common.Names = common.TWELVE, images: int = 5) -> None:
    """F1 on the other objects of a test image, from three of them."""

    def rows() -> Iterator[list]:
        for name in sets:
            scores = []
            samples = [s for s in common.read_split(name, "test") if len(exemplars_of(s)[1])]
            for sample in samples[:images]:
                (first, rest), user = exemplars_of(sample), User([sample])
                user.edit(0, drawn(first))
                shown, truth = user.shown(0), replace(sample, objects=rest)
                hits = match(shown, replace(truth, crowd=np.zeros(len(rest), bool))).hit.sum()
                scores.append(2 * hits / (len(shown) + len(rest)))
            if scores:
                yield [name, len(scores), np.mean(scores)]

    common.print_table(["set", "images", "F1"], with_median(rows()))


@app.command
def actions(
    *, sets: common.Names = common.TWELVE, images: int = common.FEW, retrain: tuple[int, ...] = ()
) -> None:
    """The actions that label the first training images.

    Parameters
    ----------
    retrain
        The numbers of images after which the full model is trained.
    """

    def rows() -> Iterator[list]:
        for name in sets:
            user = labelled(name, images, retrain)
            by_hand = sum(len(sample.objects) + 1 for sample in user.samples)
            yield [name, by_hand, user.actions, user.actions / by_hand]

    header = ["set", "by hand", "with proposals", "share"]
    common.print_table(header, with_median(rows()))


def labelled(name: str, images: int, retrain: Sequence[int] = ()) -> User:
    user = User(common.read_split(name, "train").samples[:images])
    for number in range(len(user.samples)):
        user.full = user.trained() if number in retrain else user.full
        user.label(number)
    return user


@app.command
def budget(*, sets: common.Names = common.TWELVE, tested: int = 15) -> None:
    """The default detector's AP50 from the images that 100 actions finish, and from 30 images."""

    def rows() -> Iterator[list]:
        for name in sets:
            train, test = common.read_split(name, "train"), common.read_split(name, "test")
            user = spend(train.samples[: common.FEW], BUDGET)
            models = user.trained(), hf.Detector(jobs=1).fit(train[: common.FEW])
            few, many = (hf.evaluate(model, test[:tested]).ap50 for model in models)
            yield [name, len(user.labels), f"{100 * few:.1f}", f"{100 * many:.1f}", few / many]

    header = ["set", "images", "AP50", "AP50 from 30 images", "share"]
    common.print_table(header, with_median(rows()))


def spend(samples: Sequence[Sample], most: int) -> User:
    """Labels in order. An image that passes the budget is dropped, unless it is the first."""
    user = User(samples)
    for number in range(len(samples)):
        user.label(number)
        if user.actions > most:
            user.labels = dict(list(user.labels.items())[len(user.labels) > 1 :])
            break
    return user


@app.command(name="choice")
def next_image(
    *, sets: common.Names = common.TWELVE, seeds: int = 5, most: int = 60, tested: int = 8
) -> None:
    """The proposals' AP50 on held-back training images, as a mean over the first `most` actions."""

    def rows() -> Iterator[list]:
        gains = []
        for name in sets:
            whole, looks = prompted(labelled(name, common.FEW))
            scores = []
            for seed in range(seeds):
                order = np.random.default_rng(seed).permutation(len(whole)).tolist()
                held_back, pool = [whole[n] for n in order[:tested]], order[tested:]
                pool.remove(first := next(n for n in pool if len(whole[n].xyxy)))
                best = choice.chosen([looks[n] for n in pool], [looks[first]], len(pool))
                orders = ([whole[n] for n in (first, *x)] for x in (pool, np.take(pool, best)))
                scores.append([mean_ap50(own, held_back, most) for own in orders])
            gains.append(np.diff(scores).ravel())
            yield [name, *map(common.percent, (*np.transpose(scores), gains[-1]))]
        yield ["mean", "", "", common.percent(np.mean(gains, 0))]

    common.print_table(["set", "random", "chosen", "gain"], rows())


def prompted(user: User) -> tuple[list[Example], list[Floats]]:
    """Each image's middle tile with SAM's regions, which all orders share; and its thumbnail."""
    whole, learner = [], user.assistant.learner
    user.assistant.quick()  # The last image may have changed the scale.
    user.found(0)
    for number, sample in enumerate(user.samples):
        if not (scene := learner.scene(number, learner.tiles(number)[0])).candidates:
            user.assistant.quick().search(scene, PROMPTS)
        whole.append(example_of(scene, sample.objects))
    return whole, [choice.look_of(sample.read(), Runtime(1)) for sample in user.samples]


def mean_ap50(order: Iterable[Example], tested: Sequence[Example], most: int) -> float:
    """From the end of the first image. Each is corrected at one look, and then learned from."""
    model, examples, spent, scores = None, [], [0], []
    for each in order:
        if model:
            verdicts = proposed(model, each)
            shown = verdicts.found.confidence >= SHOWN
            right = (shown & verdicts.hit).sum()
            spent.append(spent[-1] + 1 + len(each.xyxy) + shown.sum() - 2 * right)
        model = QuickModel.learn(examples := [each, *examples])
        scores.append(average_precision([proposed(model, each) for each in tested])[0])
        if spent[-1] >= most:
            break
    return float(np.interp(np.arange(1, most + 1), spent, scores).mean())


def proposed(model: QuickModel, truth: Example) -> Matches:
    classes, size = tuple(map(str, range(truth.class_count))), truth.scene.tile.window[2:]
    objects = hf.Detections(truth.xyxy, truth.class_id, np.ones(len(truth.xyxy)), classes, size)
    found = distinct(model.propose(truth.scene, classes, size))
    return match(found, Sample("", None, objects, np.zeros(len(objects), bool)), overlaps=[0.5])


@app.command
def prior(*, rows: int = 4000) -> None:
    """Fit `quick.cues.PRIOR` on late training images of each set."""
    tables = []
    for name in common.TWELVE:
        samples = common.read_split(name, "train").samples
        last = [s for s in samples if len(s.objects)][-6:]
        crowded = [s for s in samples[common.FEW : -6] if len(s.objects) > EXEMPLARS][:4]
        small = small_size(np.vstack([s.objects.xyxy for s in last]))
        whole = [fullest_tile(sample, small) for sample in last]
        whole += [fullest_tile(s, small_size(s.objects.xyxy)) for s in crowded]
        table = np.vstack([judged(*episode) for episode in episodes(whole)])
        tables.append(np.random.default_rng(0).choice(table, rows))
    table = np.vstack(tables)
    weights = fit_logistic(table[:, :-1], table[:, -1], np.zeros(len(PRIOR)), 3)
    print(dict(zip(PRIOR, weights.round(2).tolist(), strict=True)))


def fullest_tile(sample: Sample, small: float) -> Example:
    image, centres = OpenImage.of(sample.read()), boxes.centres(sample.objects.xyxy)
    tile = max(tiles_of(image.size, small), key=lambda tile: tile.owns(centres).sum())
    return example_of(Learner(lambda _: image, Runtime(1)).scene(0, tile), sample.objects)


def example_of(scene: Scene, objects: hf.Detections) -> Example:
    """Wholly labelled."""
    window, nothing = boxes.as_boxes(scene.tile.window), boxes.as_boxes()
    own = objects[share_within(objects.xyxy, window) > 0.5]
    return Example(scene, own.xyxy, own.class_id, len(own.classes), window, nothing, nothing)


def episodes(whole: Sequence[Example]) -> Iterator[tuple[list[Example], Sequence[Example]]]:
    """What is learned from, and what is searched: three objects, two images, or most of them."""
    for seed, each in product(range(2), whole):
        if len(each.xyxy) > EXEMPLARS:
            some = np.random.default_rng(seed).permutation(len(each.xyxy))[:EXEMPLARS]
            few = replace(each, xyxy=each.xyxy[some], class_id=each.class_id[some])
            few = replace(few, complete=boxes.as_boxes())
            yield [with_rejections(few, each) if seed else few], [each]
    for first in 0, 3:
        yield list(whole[first : first + 2]), [*whole[first + 2 :], *whole][:3]
    for fold in range(3):
        yield [each for n, each in enumerate(whole) if n % 3 != fold], whole[fold::3]


def with_rejections(few: Example, truth: Example) -> Example:
    """Of the two regions on no object that are most like one."""
    model, scene = QuickModel.learn([few]), few.scene
    model.search(scene, PROMPTS)
    regions = model.regions(scene, maps := model.maps.of(scene))
    likeness = describe(scene, maps, regions, model.known)[0]["likeness"]
    xyxy = regions.xyxy[np.argsort(-likeness)]
    return replace(few, rejected=xyxy[share_within(xyxy, truth.xyxy) < 0.3][:2])


def judged(examples: list[Example], searched: Sequence[Example]) -> Floats:
    """The cues of the regions that are on no label, and last how well each fits a true object."""
    model, tables = QuickModel.learn(examples), []
    for truth in searched:
        model.search(scene := truth.scene, PROMPTS)
        regions = model.regions(scene, maps := model.maps.of(scene))
        wanted = truth.xyxy[np.isin(truth.class_id, model.known.class_id)]
        own = [each for each in examples if each.scene is scene]
        known = boxes.as_boxes([box for each in own for box in (*each.xyxy, *each.rejected)])
        cues = model.terms(scene, maps, regions)[0][:, : len(PRIOR)]
        table = np.c_[cues, fit_of(best_overlap(regions.xyxy, wanted)[0])]
        tables.append(table[best_overlap(regions.xyxy, known)[0] < 0.2])
    return np.vstack(tables)


if __name__ == "__main__":
    with one_thread_each():
        app()
