"""A small classifier with one hidden layer."""

from dataclasses import dataclass

import numpy as np

from houghforest.data.arrays import Floats, Ints, expect
from houghforest.heads.adam import Adam
from houghforest.runtime import Workers
from houghforest.storage.schema import stored
from houghforest.training.folds import FOLDS

MEMBERS = FOLDS + 1
HIDDEN = 128
BATCH = 128
RATE = 3e-3


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


@stored("inner outer")
@dataclass(frozen=True, eq=False)
class Classifier:
    """A member that is blind to each fold, and a last that saw all. A last row is a bias.

    Attributes:
        inner: `(MEMBERS, inputs + 1, hidden)`.
        outer: `(MEMBERS, hidden + 1, outputs)`.
    """

    inner: Floats
    outer: Floats

    def check(self, inputs: int, outputs: int) -> None:
        expect(self.inner, np.float32, MEMBERS, inputs + 1, None)
        expect(self.outer, np.float32, MEMBERS, self.inner.shape[2] + 1, outputs)

    @classmethod
    def train(
        cls,
        rows: Floats,
        targets: Floats,
        weights: Floats,
        folds: Ints,
        steps: int,
        workers: Workers,
        random: np.random.Generator,
    ) -> "Classifier":
        """Fit the chances in `targets`, drawing rows in proportion to `weights`."""

        def member(job: tuple[int, np.random.Generator]) -> tuple[Floats, Floats]:
            fold, own = job
            chances = weights * (folds != fold) + 1e-12
            batches = own.choice(len(rows), (steps, BATCH), p=chances / chances.sum())
            return _descend(rows, targets, batches, own)

        members = workers.map(member, list(enumerate(random.spawn(MEMBERS))), "Learning classes")
        return cls(*map(np.stack, zip(*members, strict=True)))

    def __call__(self, rows: Floats, folds: Ints | None = None) -> Floats:
        """The members' joint chances, or with `folds` those of the one that did not see a row."""
        hidden = np.maximum(rows @ self.inner[:, :-1] + self.inner[:, -1:], 0)
        logits = hidden @ self.outer[:, :-1] + self.outer[:, -1:]
        # A row without a fold has -1, which is the last member.
        return softmax(logits.mean(0) if folds is None else logits[folds, np.arange(len(rows))])


def gradients(batch: Floats, inner: Floats, outer: Floats, targets: Floats) -> list[Floats]:
    """Of the cross-entropy in one member's layers, for rows that end in a one."""
    hidden = np.ones((len(batch), len(outer)), batch.dtype)
    np.maximum(batch @ inner, 0, out=hidden[:, :-1])
    error = softmax(hidden @ outer) - targets
    return [batch.T @ (error @ outer[:-1].T * (hidden[:, :-1] > 0)), hidden.T @ error]


def _descend(
    rows: Floats, targets: Floats, batches: Ints, random: np.random.Generator
) -> tuple[Floats, Floats]:
    early = rows[batches[:8].ravel()]
    mean, inputs = early.mean(0), rows.shape[1]
    spread = np.sqrt(early.var(0).sum()) + 1
    inner = random.normal(0, 0.5 / spread, (inputs + 1, HIDDEN)).astype(np.float32)
    outer = random.normal(0, 0.1 / HIDDEN**0.5, (HIDDEN + 1, targets.shape[1])).astype(np.float32)
    adam = Adam([inner, outer], [RATE * 8 / inputs**0.5, RATE], [RATE, RATE], len(batches))
    batch = np.ones((BATCH, inputs + 1), np.float32)
    for chosen in batches:
        np.subtract(rows[chosen], mean, out=batch[:, :-1])
        adam.step(gradients(batch, inner, outer, targets[chosen]))
    inner[-1] -= mean @ inner[:-1]
    return inner, outer
