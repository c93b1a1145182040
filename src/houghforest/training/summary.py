"""What training has to say about its own result."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats
from houghforest.metrics.counting import count
from houghforest.metrics.matching import Matches, best_fit, fits
from houghforest.metrics.overlap import best_overlap
from houghforest.metrics.precision import curves
from houghforest.storage.schema import stored
from houghforest.training.folds import NO_FOLD
from houghforest.training.training_set import TrainingSet

LEAST_OBJECTS, LEAST_IMAGES = 5, 3
"""A class with fewer, or in fewer unrelated images, gets no estimate."""

IMAGE_DOUBT, ENSEMBLE_GAIN = 0.3, 0.25
"""Objects of one image are alike, so an image adds this much of an object's variance. And out of
fold a third of the model speaks, so the whole may mend this share of its errors."""

POOR = 0.5
SURE, LOST = 0.7, 0.02
MOST_SUSPECTS = 200


@stored("objects ap50 ap")
class Estimate(NamedTuple):
    """A class's training objects, and its out-of-fold AP; `None` where they are too few for one."""

    objects: int
    ap50: float | None
    ap: float | None


@stored("ap50 ap count_error")
class Expectation(NamedTuple):
    """For new images like those of training: 95% intervals, and the out-of-fold count error."""

    ap50: tuple[float, float]
    ap: tuple[float, float]
    count_error: float


@stored("image xyxy doubt class_name confidence")
class Suspect(NamedTuple):
    """A place where out-of-fold detection disagrees with the labels.

    `class_name` is the label's for "not found", and otherwise the class that was detected.
    """

    image: str
    xyxy: tuple[float, ...]
    kind: Literal["missing label", "other class", "not found"]
    class_name: str
    confidence: float


@stored("estimates notes suspects expectations", "summary", expectations={})
@dataclass(frozen=True)
class Summary:
    """The estimates by class, remarks for the user, and labels worth a second look."""

    estimates: dict[str, Estimate]
    notes: tuple[str, ...]
    suspects: tuple[Suspect, ...]
    expectations: dict[str, Expectation]


def summarise(
    training: TrainingSet,
    verdicts: Mapping[int, Matches],
    unlabelled: Mapping[int, Floats],
    thresholds: Floats,
) -> Summary:
    """From out-of-fold detections with calibrated confidences, and `unlabelled_objects`."""
    names, labels, matches = training.images.classes, training.images.labels, [*verdicts.values()]
    classes = np.concatenate([x.objects.class_id for x in labels])
    folds = np.concatenate([x.folds.at(boxes.centres(x.objects.xyxy)) for x in labels])
    by_class, estimates, expectations, notes = curves(matches), {}, {}, []
    counts = count(matches, dict(zip(names, thresholds, strict=True)))
    groups = [training.images.dataset[image].group or image for image in verdicts]
    for class_id, name in enumerate(names):
        own = classes == class_id
        labelled = counts.of(name).labelled[:, 0] if name in by_class else np.zeros(0, int)
        images = len({groups[i] for i in np.flatnonzero(labelled)})
        held_out = (
            own.sum() >= LEAST_OBJECTS and images >= LEAST_IMAGES and NO_FOLD not in folds[own]
        )
        scores = (by_class[name].ap50, by_class[name].ap) if held_out else (None, None)
        estimates[name] = Estimate(int(own.sum()), *scores)
        if held_out:
            trials = 1 / (1 / labelled.sum() + IMAGE_DOUBT / images)
            ap50, ap = (_interval(x, trials) for x in (by_class[name].ap50, by_class[name].ap))
            expectations[name] = Expectation(ap50, ap, counts.of(name).error)
        if held_out and by_class[name].ap50 < POOR:
            notes.append(f"{name} is found poorly: {_cause(training, matches, class_id)}.")
    if missing := sum(map(len, unlabelled.values())):
        notes.append(
            f"About {missing} objects seem to have no label. They were kept out of the background, "
            "the thresholds and the estimates; `houghforest inspect MODEL` lists the clearest."
        )
    none = boxes.as_boxes()
    suspects = [x for i, m in verdicts.items() for x in _suspects(m, unlabelled.get(i, none))]
    suspects.sort(key=lambda s: -(SURE - s.confidence if s.kind == "not found" else s.confidence))
    return Summary(estimates, tuple(notes), tuple(suspects[:MOST_SUSPECTS]), expectations)


def _interval(score: float, trials: float) -> tuple[float, float]:
    """Wilson's, as if the score were a share of so many independent trials."""
    spread = 1.96**2 / trials
    centre, half = score + spread / 2, math.sqrt(spread * (score * (1 - score) + spread / 4))
    low, high = (centre - half) / (1 + spread), (centre + half) / (1 + spread)
    return round(float(low), 3), round(float(high + ENSEMBLE_GAIN * (1 - high)), 3)


def _cause(training: TrainingSet, matches: Collection[Matches], class_id: int) -> str:
    """The likeliest reason, from where the class's strongest detections fell."""
    labels = [objects[objects.class_id == class_id] for objects in training.images.objects]
    finest = (training.tiling.tiles(x.size)[0].to_cells(x.xyxy) for x in labels if len(x))
    cells = [np.sqrt(boxes.areas(xyxy)) for xyxy in finest]
    total = sum(map(len, labels))
    errors = []
    for m in matches:
        truth = m.sample.objects
        same, _ = best_fit(m.found, truth[truth.class_id == class_id])
        nearest, _ = best_fit(m.found, truth)
        kind = np.select([m.hit, same > 0.1, nearest > 0.4], [0, 1, 2], 3)
        errors.append(np.c_[m.found.confidence, kind][m.judged & (m.found.class_id == class_id)])
    ranked = np.concatenate(errors)
    strongest = ranked[np.argsort(-ranked[:, 0])[:total], 1].astype(int)
    _, loose, confused, stray = np.bincount(strongest, minlength=4)
    if np.median(np.concatenate(cells)) < 1.5:
        return "its objects are very small; use sharper images, or a model for this class alone"
    if confused > max(loose, stray):
        return "it is mistaken for other classes; check its labels, and add examples of both"
    if total < 30:
        return f"it has only {total} examples; label more, in varied images"
    if loose > stray and training.images.mostly_dots:
        return (
            "detections lie beside its dots; put each in its object's middle, and draw a few boxes"
        )
    if loose > stray:
        return "its boxes are found in part or merged; check that all are drawn the same way"
    return (
        "detections fall where there is no label; either objects were left unlabelled or the "
        "boxes are not on them (`houghforest inspect DATA` draws the labels as they were read)"
    )


def _suspects(matches: Matches, unlabelled: Floats) -> list[Suspect]:
    found, truth, name = matches.found, matches.sample.objects, matches.sample.name
    nearest, which = best_fit(found, truth)
    disputed = matches.judged | (best_overlap(found.xyxy, unlabelled)[0] > 0.5)
    suspects = []
    for i in np.flatnonzero(disputed & ~matches.hit & (found.confidence > SURE)):
        box, said = tuple(found.xyxy[i].round(1).tolist()), found.classes[found.class_id[i]]
        if nearest[i] < 0.2:
            suspects.append(Suspect(name, box, "missing label", said, float(found.confidence[i])))
        elif nearest[i] > 0.5 and truth.class_id[which[i]] != found.class_id[i]:
            suspects.append(Suspect(name, box, "other class", said, float(found.confidence[i])))
    best, (left, right, fit) = np.zeros(len(truth)), fits(found, truth, np.zeros(len(truth), bool))
    np.maximum.at(best, right, found.confidence[left] * (fit > 0.3))
    for j in np.flatnonzero(matches.wanted & (best < LOST)):
        box, said = tuple(truth.xyxy[j].round(1).tolist()), truth.classes[truth.class_id[j]]
        suspects.append(Suspect(name, box, "not found", said, float(best[j])))
    return suspects
