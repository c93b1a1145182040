"""What training has to say about its own result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from houghforest.data import boxes
from houghforest.data.arrays import Floats
from houghforest.metrics.matching import Matches
from houghforest.metrics.precision import curves
from houghforest.training.material import Material
from houghforest.voting.examples import NO_FOLD

LEAST_OBJECTS = 5
POOR = 0.5
SURE, LOST = 0.7, 0.02
MOST_SUSPECTS = 200


class Estimate(NamedTuple):
    """A class's training objects, and its out-of-fold AP; `None` where they are too few for one."""

    objects: int
    ap50: float | None
    ap: float | None


class Suspect(NamedTuple):
    """A place where out-of-fold detection disagrees with the labels.

    `class_name` is the label's for "not found", and otherwise the class that was detected.
    """

    image: str
    xyxy: tuple[float, ...]
    kind: Literal["missing label", "other class", "not found"]
    class_name: str
    confidence: float


@dataclass(frozen=True)
class Summary:
    """The estimates by class, remarks for the user, and labels worth a second look."""

    estimates: dict[str, Estimate]
    notes: tuple[str, ...]
    suspects: tuple[Suspect, ...]


def summarise(
    material: Material, matches: Sequence[Matches], unlabelled: Sequence[Floats]
) -> Summary:
    """From out-of-fold detections with calibrated confidences, one `Matches` for each image."""
    names = material.truths[0].objects.classes
    classes = np.concatenate([truth.objects.class_id for truth in material.truths])
    folds = np.concatenate([t.folds_at(boxes.centres(t.objects.xyxy)) for t in material.truths])
    by_class, estimates, notes = curves(matches), {}, []
    for class_id, name in enumerate(names):
        own = classes == class_id
        held_out = own.sum() >= LEAST_OBJECTS and NO_FOLD not in folds[own] and name in by_class
        scores = (by_class[name].ap50, by_class[name].ap) if held_out else (None, None)
        estimates[name] = Estimate(int(own.sum()), *scores)
        if held_out and by_class[name].ap50 < POOR:
            notes.append(f"{name} is found poorly: {_cause(material, matches, class_id)}.")
    if missing := sum(map(len, unlabelled)):
        notes.append(
            f"About {missing} objects seem to have no label. They were kept out of the background, "
            "the thresholds and the estimates; `houghforest inspect MODEL` lists the clearest."
        )
    suspects = [
        suspect for pair in zip(matches, unlabelled, strict=True) for suspect in _suspects(*pair)
    ]
    suspects.sort(key=lambda s: -(SURE - s.confidence if s.kind == "not found" else s.confidence))
    return Summary(estimates, tuple(notes), tuple(suspects[:MOST_SUSPECTS]))


def _cause(material: Material, matches: Sequence[Matches], class_id: int) -> str:
    """The likeliest reason, from where the class's strongest detections fell."""
    labels = [truth.objects[truth.objects.class_id == class_id] for truth in material.truths]
    cells = [np.sqrt(boxes.areas(x.xyxy)) / material.scale.step_in(x.size) for x in labels]
    count = sum(map(len, labels))
    errors = []
    for m in matches:
        overlap = boxes.iou(m.found.xyxy, m.sample.objects.xyxy)
        same = overlap[:, m.sample.objects.class_id == class_id].max(1, initial=0)
        kind = np.select([m.hit, same > 0.1, overlap.max(1, initial=0) > 0.4], [0, 1, 2], 3)
        errors.append(np.c_[m.found.confidence, kind][m.judged & (m.found.class_id == class_id)])
    ranked = np.concatenate(errors)
    strongest = ranked[np.argsort(-ranked[:, 0])[:count], 1].astype(int)
    _, loose, confused, stray = np.bincount(strongest, minlength=4)
    if np.median(np.concatenate(cells)) < 1.5:
        return "its objects are very small; use sharper images, or a model for this class alone"
    if confused > max(loose, stray):
        return "it is mistaken for other classes; check its labels, and add examples of both"
    if count < 30:
        return f"it has only {count} examples; label more, in varied images"
    if loose > stray:
        return "its boxes are found in part or merged; check that all are drawn the same way"
    return (
        "detections fall where there is no label; either objects were left unlabelled or the "
        "boxes are not on them (`houghforest inspect DATA` draws the labels as they were read)"
    )


def _suspects(matches: Matches, unlabelled: Floats) -> list[Suspect]:
    found, truth, name = matches.found, matches.sample.objects, matches.sample.name
    overlap = boxes.iou(found.xyxy, truth.xyxy)
    nearest = overlap.max(1, initial=0)
    disputed = matches.judged | (boxes.iou(found.xyxy, unlabelled).max(1, initial=0) > 0.5)
    suspects = []
    for i in np.flatnonzero(disputed & ~matches.hit & (found.confidence > SURE)):
        box, said = tuple(found.xyxy[i].round(1).tolist()), found.classes[found.class_id[i]]
        if nearest[i] < 0.2:
            suspects.append(Suspect(name, box, "missing label", said, float(found.confidence[i])))
        elif nearest[i] > 0.5 and truth.class_id[overlap[i].argmax()] != found.class_id[i]:
            suspects.append(Suspect(name, box, "other class", said, float(found.confidence[i])))
    best = np.where(overlap > 0.3, found.confidence[:, None], 0).max(0, initial=0)
    for j in np.flatnonzero(matches.wanted & (best < LOST)):
        box, said = tuple(truth.xyxy[j].round(1).tolist()), truth.classes[truth.class_id[j]]
        suspects.append(Suspect(name, box, "not found", said, float(best[j])))
    return suspects
