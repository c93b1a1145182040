"""A small network with one hidden layer, for judging and adjusting whole boxes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from houghforest.data.arrays import Floats, Ints, expect
from houghforest.jit import kernel
from houghforest.runtime import Workers
from houghforest.voting.examples import FOLDS, NO_FOLD

HIDDEN = 96
BATCH = 128
RATE = 3e-3
DECAY = 1.0
WARM_UP = 20

Slope = Callable[[Floats, Floats], Floats]
"""The gradient of a loss, given the outputs and the targets."""


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def cross_entropy(outputs: Floats, targets: Floats) -> Floats:
    return softmax(outputs) - targets


def huber(outputs: Floats, targets: Floats) -> Floats:
    return np.clip(5 * (outputs - targets), -1, 1)


@dataclass(frozen=True, eq=False)
class Network:
    """One member for each fold. The last row of each matrix is its bias.

    Attributes:
        inner: `(FOLDS, inputs + 1, hidden)`.
        outer: `(FOLDS, hidden + 1, outputs)`.
    """

    inner: Floats
    outer: Floats

    def check(self, inputs: int, outputs: int) -> None:
        expect(self.inner, np.float32, FOLDS, inputs + 1, None)
        expect(self.outer, np.float32, FOLDS, self.inner.shape[2] + 1, outputs)

    @classmethod
    def train(
        cls,
        rows: Floats,
        targets: Floats,
        weights: Floats,
        folds: Ints,
        slope: Slope,
        steps: int,
        workers: Workers,
        random: np.random.Generator,
    ) -> "Network":
        """Fit each member to rows of the other folds, drawn in proportion to `weights`."""

        def member(job: tuple[int, np.random.Generator]) -> tuple[Floats, Floats]:
            fold, own = job
            chances = weights * (folds != fold) + 1e-12
            batches = own.choice(len(rows), (steps, BATCH), p=chances / chances.sum())
            return _descend(rows, targets.astype(np.float32), batches, slope, own)

        members = workers.map(member, list(enumerate(random.spawn(FOLDS))))
        return cls(*map(np.stack, zip(*members, strict=True)))

    def __call__(self, rows: Floats, folds: Ints | None = None) -> Floats:
        """The members' mean output, or with `folds` that of the member that did not see a row."""
        hidden = np.maximum(rows @ self.inner[:, :-1] + self.inner[:, -1:], 0)
        outputs = hidden @ self.outer[:, :-1] + self.outer[:, -1:]
        if folds is None:
            return outputs.mean(0)
        unseen = outputs[folds, np.arange(len(rows))]
        return np.where(folds[:, None] == NO_FOLD, outputs.mean(0), unseen)


def _descend(
    rows: Floats, targets: Floats, batches: Ints, slope: Slope, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Adam with decoupled weight decay, at a rate that warms up and then falls to zero."""
    early = rows[batches[:8].ravel()]
    mean, inputs = early.mean(0), rows.shape[1]
    spread = np.sqrt(early.var(0).sum()) + 1
    inner = random.normal(0, 0.5 / spread, (inputs + 1, HIDDEN)).astype(np.float32)
    outer = random.normal(0, 0.1 / HIDDEN**0.5, (HIDDEN + 1, targets.shape[1])).astype(np.float32)
    layers = [(x, np.zeros((2, x.size), np.float32)) for x in (inner, outer)]
    batch, hidden = np.ones((BATCH, inputs + 1), np.float32), np.ones((BATCH, HIDDEN + 1), "f4")
    for step, chosen in enumerate(batches, 1):
        np.subtract(rows[chosen], mean, out=batch[:, :-1])
        np.maximum(batch @ inner, 0, out=hidden[:, :-1])
        error = slope(hidden @ outer, targets[chosen])
        gradients = batch.T @ (error @ outer[:-1].T * (hidden[:, :-1] > 0)), hidden.T @ error
        rate = RATE * min(step / WARM_UP, 1) * (1 - (step - 1) / len(batches))
        strides = rate * np.sqrt(1 - 0.99**step) * np.array([8 / np.sqrt(inputs), 1])
        for (layer, moments), gradient, stride in zip(layers, gradients, strides, strict=True):
            _adam(layer.ravel(), gradient.ravel(), moments, stride, rate * DECAY)
    inner[-1] -= mean @ inner[:-1]
    return inner, outer


@kernel
def _adam(values: Floats, gradient: Floats, moments: Floats, stride: float, decay: float) -> None:
    single, mean, power = np.float32, moments[0], moments[1]
    for i in range(len(values)):
        # The tiny term keeps the moments of a dead unit from becoming denormal, which is slow.
        slope = gradient[i] + single(1e-12)
        mean[i] += single(0.1) * (slope - mean[i])
        power[i] += single(0.01) * (slope * slope - power[i])
        change = single(stride) * mean[i] / (np.sqrt(power[i]) + single(1e-6))
        values[i] -= change + single(decay) * values[i]
