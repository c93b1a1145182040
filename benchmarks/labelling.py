"""A simulated user of the labelling page: `python -m benchmarks.labelling COMMAND`.

The true labels stand in for a person. An action is one drag, click or key. Drawing by hand takes
a drag for each object and a key for each image.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, zip_longest

import cyclopts
import numpy as np

import houghforest as hf
from benchmarks import common
from houghforest.app import choice
from houghforest.app.assistant import Assistant
from houghforest.app.labels import REJECTED, Labels, Shape, shape
from houghforest.app.proposals import SHOWN, undecided
from houghforest.app.quick.model import PRIOR, fit_of
from houghforest.data import Sample, boxes
from houghforest.metrics.matching import match
from houghforest.metrics.overlap import best_overlap
from houghforest.metrics.precision import average_precision
from houghforest.runtime import Runtime, one_thread_each
from houghforest.training.logistic import fit_logistic

EXEMPLARS, BUDGET = 3, 100

app = cyclopts.App()


class User:
    """Labels images with the page's `Assistant`, and counts what that takes.

    Attributes:
        waits: The CPU seconds from each edit to the next proposals in the same image.
    """

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples, self.classes = samples, samples[0].objects.classes
        self.labels: dict[int, Labels] = {}
        self.full: hf.Detector | None = None
        self.actions, self.waits = 0, list[float]()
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

        It looks at new proposals after 1, 1, 1, 2, 4... edits, where the page does after each.
        """
        sample = self.samples[number]
        wanted = sample.objects[~sample.crowd]
        for batch in chain([1, 1], (2**i for i in count())):
            shown = self.shown(number)
            left = replace(sample, objects=wanted, crowd=np.zeros(len(wanted), bool))
            verdicts = match(shown, left, overlaps=[0.5], any_class=True)
            missed, wrong = np.flatnonzero(verdicts.finder < 0), shown[~verdicts.hit]
            rejections = [each | {"aside": REJECTED} for each in drawn(wrong)]
            turns = chain.from_iterable(zip_longest(drawn(wanted[missed]), rejections))
            if not (edits := list(filter(None, turns))[:batch]):
                break
            done = missed[: sum("aside" not in each for each in edits)]
            wanted = wanted[np.setdiff1d(np.arange(len(wanted)), done)]
            self.edit(number, edits)
            self.actions += len(edits)
            self.waits.append(common.timed(lambda: self.assistant.proposals(number))[1])
        class_id = wanted.class_id[verdicts.partner[0]]
        self.actions += 1 + int((class_id != shown.class_id).sum())
        self.edit(number, drawn(replace(shown, class_id=class_id)), True)

    def trained(self) -> hf.Detector:
        """The default detector, on the labels so far."""
        images = [self.samples[number].read() for number in self.labels]
        objects = [labels.objects for labels in self.labels.values()]
        xyxy = [boxes.as_boxes([each.box for each in own]) for own in objects]
        return hf.Detector(jobs=1).fit(images, xyxy, [[x.name for x in own] for own in objects])

    def ap50(self, numbers: Sequence[int]) -> float:
        """Of the proposals, however faint."""
        return average_precision([match(self.found(n), self.samples[n]) for n in numbers])[0]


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
            user = User(samples := common.read_split(name, "train").samples[:images])
            for number in range(len(samples)):
                user.full = user.trained() if number in retrain else user.full
                user.label(number)
            by_hand = sum(len(sample.objects) + 1 for sample in samples)
            wait = f"{np.quantile(user.waits, 0.95):.2f}"
            yield [name, wait, by_hand, user.actions, user.actions / by_hand]

    header = ["set", "CPU s an edit, 95th percentile", "by hand", "with proposals", "share"]
    common.print_table(header, with_median(rows()))


@app.command
def budget(*, sets: common.Names = common.TWELVE, tested: int = 15) -> None:
    """The default detector's AP50 from the images that 100 actions finish, and from 30 images."""

    def rows() -> Iterator[list]:
        for name in sets:
            train, test = common.read_split(name, "train"), common.read_split(name, "test")
            user = spend(train.samples[: common.FEW], range(common.FEW), BUDGET)
            models = user.trained(), hf.Detector(jobs=1).fit(train[: common.FEW])
            few, many = (hf.evaluate(model, test[:tested]).ap50 for model in models)
            yield [name, len(user.labels), f"{100 * few:.1f}", f"{100 * many:.1f}", few / many]

    header = ["set", "images", "AP50", "AP50 from 30 images", "share"]
    common.print_table(header, with_median(rows()))


def spend(samples: Sequence[Sample], order: Sequence[int], most: int) -> User:
    """Labels in order. An image that passes the budget is dropped, unless it is the first."""
    user = User(samples)
    for number in order:
        user.label(number)
        if user.actions > most:
            user.labels = dict(list(user.labels.items())[len(user.labels) > 1 :])
            break
    return user


@app.command(name="choice")
def next_image(
    *, sets: common.Names = common.TWELVE, seeds: int = 3, most: int = 40, tested: int = 12
) -> None:
    """The proposals' AP50 on held-back training images, after as many actions on either order."""

    def rows() -> Iterator[list]:
        for name in sets:
            samples = common.read_split(name, "train").samples
            looks = [choice.look_of(sample.read(), Runtime(1)) for sample in samples]
            scores = []
            for seed in range(seeds):
                order = np.random.default_rng(seed).permutation(len(samples)).tolist()
                held_back, (first, *pool) = order[:tested], order[tested:]
                best = choice.chosen([looks[n] for n in pool], [looks[first]], len(pool))
                orders = [first, *pool], [first, *(pool[i] for i in best)]
                scores.append([spend(samples, own, most).ap50(held_back) for own in orders])
            yield [name, *map(common.percent, np.transpose(scores))]

    common.print_table(["set", "random", "chosen"], rows())


@app.command
def prior(*, images: int = 6, rows: int = 2500) -> None:
    """Fit `quick.model.PRIOR` on the last training images of each set."""

    def episodes(user: User) -> Iterator[int]:
        """Sets the labels, and gives an image to search."""
        for number, sample in enumerate(user.samples):
            if len((exemplars := exemplars_of(sample))[1]):
                user.labels = {number: Labels(drawn(exemplars[0]))}
                yield number
            others = [(number + step) % images for step in range(1, 3 + number % 3)]
            user.labels = {n: Labels(drawn(user.samples[n].objects), True) for n in others}
            yield number

    tables = []
    for name in common.TWELVE:
        samples = [s for s in common.read_split(name, "train") if len(s.objects)][-images:]
        user, own = User(samples), []
        for number in episodes(user):
            user.found(number)
            known = boxes.as_boxes([x.box for x in user.labels.get(number, Labels()).objects])
            model, learner = user.assistant.quick(), user.assistant.learner
            for tile in learner.tiles(number) if model else ():
                maps = model.maps.of(scene := learner.scene(number, tile))
                regions = model.regions(scene, maps)
                fits = fit_of(best_overlap(regions.xyxy, samples[number].objects.xyxy)[0])
                table = np.c_[model.cues(scene, maps, regions)[0], fits]
                own.append(table[best_overlap(regions.xyxy, known)[0] < 0.2])
        tables.append(np.random.default_rng(0).choice(np.vstack(own), rows))
    table = np.vstack(tables)
    print(fit_logistic(table[:, :-1], table[:, -1], np.zeros(len(PRIOR)), 1).round(2).tolist())


if __name__ == "__main__":
    with one_thread_each():
        app()
