"""Shortening tokens by principal components."""

from dataclasses import dataclass

import numpy as np

from houghforest.data.arrays import Array, Floats, expect
from houghforest.runtime import Workers
from houghforest.storage.schema import stored

OVERSAMPLING = 32
POWER_STEPS = 2
PIECES, ALONE = 4, Workers(1)


@stored("basis offset", "projection")
@dataclass(frozen=True, eq=False)
class Projection:
    """`tokens @ basis - offset`: the leading components, half whitened, of mean variance 1.

    Each is divided by the fourth root of its variance. Whitening in full would give the noisy last
    components the same say as the first.
    """

    basis: Floats
    offset: Floats

    def __post_init__(self) -> None:
        expect(self.basis, np.float32, None, None)
        expect(self.offset, np.float32, self.basis.shape[1])

    @classmethod
    def learn(
        cls, tokens: Array, size: int, random: np.random.Generator, workers: Workers = ALONE
    ) -> "Projection":
        """From `(n, width)` example tokens, by randomised subspace iteration."""
        mean = tokens.mean(0, dtype=np.float32)

        def scatter_of(some: Array) -> Floats:
            centred = some - mean
            return centred.T @ centred / len(tokens)

        scatter = sum(workers.stream(scatter_of, np.array_split(tokens, PIECES)))
        span = random.standard_normal((len(mean), size + OVERSAMPLING), np.float32)
        for _ in range(POWER_STEPS):
            span = np.linalg.qr(scatter @ (scatter @ span))[0]
        variances, turn = np.linalg.eigh(span.T @ scatter @ span)
        return cls.half_whitened(span @ turn, variances, mean, size)

    @classmethod
    def half_whitened(
        cls, directions: Floats, variances: Floats, mean: Floats, size: int
    ) -> "Projection":
        """From the last `size` columns of `directions`, which are in rising order of variance."""
        variances, directions = variances[::-1][:size], directions[:, ::-1][:, :size]
        deviations = np.sqrt(np.maximum(variances, 1e-4 * variances[0] + 1e-6))
        basis = (directions / np.sqrt(deviations * deviations.mean())).astype(np.float32)
        return cls(basis, mean.astype(np.float32) @ basis)

    def __call__(self, tokens: Array) -> Floats:
        """`(..., width)` to `(..., size)` float32."""
        flat = tokens.reshape(-1, tokens.shape[-1]).astype(np.float32, copy=False) @ self.basis
        flat -= self.offset
        return flat.reshape(*tokens.shape[:-1], -1)
