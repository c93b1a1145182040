"""Noticing that only some of the objects were boxed.

If a share of the objects is labelled at random, then that same share of even the surest detections
meets a label, and the share stays level as confidence falls. A model that is merely weak looks
different: its surest detections are right, and the later ones less and less so.
"""

from collections.abc import Mapping

import numpy as np

from houghforest.data.arrays import Bools, Floats
from houghforest.metrics.matching import Matches, best_fit

LEAST_OBJECTS = 30
MOSTLY_LABELLED = 0.85
LEVEL = 0.8
"""Precision on the way to 60% recall must keep this much of what it was on the way to 30%."""

NEAR_MISS = 0.3


def unlabelled_objects(verdicts: Mapping[int, Matches]) -> dict[int, Floats]:
    """By image, where it has any: the out-of-fold boxes that are probably objects unlabelled."""
    if not (matches := list(verdicts.values())):
        return {}
    scores = np.concatenate([m.found.confidence for m in matches])
    classes = np.concatenate([m.found.class_id for m in matches])
    hits, stray = np.concatenate([m.hit for m in matches]), np.concatenate([*map(strays, matches)])
    labelled = np.concatenate([m.sample.objects.class_id[m.wanted] for m in matches])
    order = np.argsort(-scores, kind="stable")
    suspected = np.zeros(len(scores), bool)
    for class_id, count in enumerate(np.bincount(labelled)):
        ranked = order[((hits | stray) & (classes == class_id))[order]]
        suspected[ranked[~hits[ranked]][: _missing(hits[ranked], count)]] = True
    per_image = np.split(suspected, np.cumsum([len(m.found) for m in matches])[:-1])
    pairs = zip(verdicts.items(), per_image, strict=True)
    return {image: m.found.xyxy[own] for (image, m), own in pairs if own.any()}


def strays(matches: Matches) -> Bools:
    """False alarms that are far from every label, and so are not just badly placed."""
    fit, _ = best_fit(matches.found, matches.sample.objects)
    return matches.judged & ~matches.hit & (fit < NEAR_MISS)


def _missing(ranked_hits: Bools, labelled: int) -> int:
    """How many of the leading false alarms to take for objects; 0 unless the signs are clear."""
    places = np.flatnonzero(ranked_hits) + 1
    early, late = int(0.3 * labelled), int(0.6 * labelled)
    if labelled < LEAST_OBJECTS or len(places) < late:
        return 0
    first = early / places[early - 1]
    second = (late - early) / (places[late - 1] - places[early - 1])
    doubt = 2 * np.sqrt(first * (1 - first) / places[early - 1])
    if first + doubt > MOSTLY_LABELLED or second < LEVEL * first:
        return 0
    return round(len(places) * (places[late - 1] / late - 1))
