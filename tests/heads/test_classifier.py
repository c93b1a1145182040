import numpy as np
import pytest

from houghforest.heads.classifier import Classifier, gradients, softmax
from houghforest.runtime import Workers
from houghforest.training.folds import FOLDS


def test_the_gradients_are_those_of_the_cross_entropy():
    random = np.random.default_rng(0)
    batch, targets = np.c_[random.normal(size=(20, 7)), np.ones(20)], random.dirichlet([1] * 3, 20)
    layers = random.normal(size=(8, 5)), random.normal(size=(6, 3))

    def loss(inner, outer):
        logits = np.maximum(batch @ inner, 0) @ outer[:-1] + outer[-1]
        return -(targets * np.log(softmax(logits))).sum()

    for index, gradient in enumerate(gradients(batch, *layers, targets)):
        nudge = random.normal(size=gradient.shape)
        nudged = [layer + 1e-7 * nudge if i == index else layer for i, layer in enumerate(layers)]
        change = (loss(*nudged) - loss(*layers)) / 1e-7
        assert np.vdot(gradient, nudge) == pytest.approx(change, rel=1e-4)


def test_it_learns_a_curve_and_its_members_do_not_see_their_fold():
    random = np.random.default_rng(0)
    rows = random.normal(3, 1, (900, 16)).astype(np.float32)
    folds = np.arange(900) % FOLDS
    classes = np.where(folds == 0, 2, np.abs(rows[:, 0] - 3) > 0.7)
    rows[:, 1] = 3 * (folds == 0)
    targets = np.eye(3, dtype=np.float32)[classes]
    net = Classifier.train(rows, targets, np.ones(900), folds, 300, Workers(1), random)
    unseen = net(rows, folds).argmax(1)
    assert (unseen == classes)[folds > 0].mean() > 0.8
    assert not (unseen == 2)[folds == 0].any()
    assert (net(rows).argmax(1) == classes).mean() > 0.8
