"""Better boxes for the dots, from what a first training found there out of fold."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from houghforest.metrics.matching import Matches
from houghforest.training.training_set import TrainingSet

PULL = 0.6
"""How far a box moves towards a sure detection. That has learned from many dots, and so lacks the
scatter of a single click."""

WEAK = 0.1
"""A detection with this share of the usual score pulls half as far."""


def refitted(training: TrainingSet, verdicts: Mapping[int, Matches]) -> TrainingSet:
    """The same set if no dot was found. The dots themselves, and drawn boxes, stay as they are."""
    samples = list(training.images.dataset)
    found = {
        i: np.flatnonzero(m.sample.objects.is_dot & (m.finder >= 0)) for i, m in verdicts.items()
    }
    if not any(map(len, found.values())):
        return training
    usual = np.median(np.concatenate([m.found.confidence[m.hit] for m in verdicts.values()]))
    for image, dots in found.items():
        sample, finders = samples[image], verdicts[image].found[verdicts[image].finder[dots]]
        xyxy, own = sample.objects.xyxy.astype(float), np.flatnonzero(~sample.crowd)[dots]
        pull = PULL * finders.confidence / (finders.confidence + WEAK * usual)
        xyxy[own] += pull[:, None] * (finders.xyxy - xyxy[own])
        samples[image] = replace(sample, objects=replace(sample.objects, xyxy=xyxy))
    return training.relabelled(samples)
