"""How well a network's tokens tell the classes apart, before anything is trained on them."""

from collections.abc import Sequence

import numpy as np

from houghforest.data.arrays import Array, Floats, normalised
from houghforest.tiling.views import View
from houghforest.training.folds import FOLDS
from houghforest.training.labels import ViewLabels

RIDGE = 0.3
"""For tokens of length 1. A common class gets more, so that all classes count alike."""


def class_error(seen: Sequence[tuple[View, ViewLabels, Array]]) -> float:
    """From views, labels and tokens: the mean share of a class that a linear probe misnames."""
    rows = np.concatenate([_mean_tokens(*each) for each in seen])
    classes = np.concatenate([labels.class_id for _, labels, _ in seen])
    folds = np.concatenate([labels.folds_of(labels.xyxy) for _, labels, _ in seen])
    if not len(rows):
        return 0
    rows -= rows.mean(0)
    rows = normalised(rows)
    kernel, targets = rows @ rows.T + 1, classes[:, None] == np.unique(classes)
    ridge = RIDGE * targets.sum(0)[targets.argmax(1)] / targets.sum(0).mean()
    named, judged = np.zeros(len(rows), int), np.zeros(len(rows), bool)
    for fold in range(FOLDS):
        taught, hidden = folds != fold, folds == fold
        system = kernel[np.ix_(taught, taught)] + np.diag(ridge[taught] + 1e-6)
        scores = kernel[np.ix_(hidden, taught)] @ np.linalg.solve(system, targets[taught])
        named[hidden], judged[hidden] = scores.argmax(1), np.isin(classes[hidden], classes[taught])
    wrong = (named != targets.argmax(1))[judged]
    errors = [wrong[classes[judged] == own].mean() for own in np.unique(classes[judged])]
    return float(np.mean(errors or 0))


def _mean_tokens(view: View, labels: ViewLabels, tokens: Array) -> Floats:
    members = labels.owners(view.valid) == np.arange(len(labels.xyxy))[:, None]
    return members.astype(np.float32) @ np.concatenate(tokens) / members.sum(1)[:, None].clip(1)
