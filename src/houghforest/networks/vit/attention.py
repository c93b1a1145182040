"""Which tokens attend to which.

Full attention costs the square of the number of tokens. Here the tokens of a window share a fixed
number of keys: the window's own with a ring around them, and a sample of the rest that thins out
with distance. A sampled key is weighted for the neighbours that it stands for. The class and
register tokens are among every window's keys, and themselves see everything.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from houghforest.data.arrays import Floats, Ints

GLOBAL_TOKENS = 5
KEYS_PER_QUERY = 4
"""A window has this many times as many keys as a full one has tokens."""

WORTHWHILE = 1.25
"""With up to this many times a window's keys in all, full attention is as quick."""

STANDS_FOR = 0.85
"""A key that is drawn with a chance `p` has the weight `p ** -STANDS_FOR`. A power of 1 would be
unbiased, but noisier."""

PLASTIC = np.array([0.7548777, 0.5698403])
"""Steps of these sizes across and down dither a grid evenly, whatever its width."""


class Windows(NamedTuple):
    """Tokens are counted from the first of the `GLOBAL_TOKENS`.

    Attributes:
        queries: `(windows, q)` the tokens of each window. Neighbours may share some.
        keys: `(windows, k)` those that they attend to.
        weights: `(windows, k)` the logarithm of each key's.
        places: Where each patch stands in the flattened `queries`.
    """

    queries: Ints
    keys: Ints
    weights: Floats
    places: Ints


@lru_cache(maxsize=32)
def windows(rows: int, columns: int, side: int) -> Windows:
    """Windows of at most this side."""
    count, drawn = rows * columns, KEYS_PER_QUERY * side**2 - GLOBAL_TOKENS
    if count <= WORTHWHILE * drawn:
        queries = keys = np.arange(count, dtype=np.int64)[None]
        log_weights = np.zeros(keys.shape)
    else:
        down, across = _gaps(rows, side), _gaps(columns, side)
        distances = np.hypot(down[:, None, :, None], across[:, None]).reshape(-1, count)
        queries = np.nonzero(distances == 0)[1].reshape(len(distances), -1)
        dither = np.add.outer(PLASTIC[1] * np.arange(rows), PLASTIC[0] * np.arange(columns)) % 1
        keys, log_weights = _sample(distances, dither.ravel() + 1e-3, drawn)
    leading = np.broadcast_to(np.arange(GLOBAL_TOKENS), (len(keys), GLOBAL_TOKENS))
    return Windows(
        queries=np.ascontiguousarray(queries + GLOBAL_TOKENS),
        keys=np.hstack([leading, keys + GLOBAL_TOKENS], dtype=np.int64),
        weights=np.hstack([0 * leading, log_weights], dtype=np.float32),
        places=np.unique(queries, return_index=True)[1].astype(np.int64),
    )


def _gaps(length: int, side: int) -> Ints:
    """For equal runs that cover an axis, how far each token lies outside each run."""
    count = -(-length // side)
    own = -(-length // count)
    past_start = np.arange(length) - np.linspace(0, length - own, count).round()[:, None]
    return np.maximum(-past_start, past_start - own + 1).clip(0)


def _sample(distances: Floats, dither: Floats, count: int) -> tuple[Ints, Floats]:
    """Priority sampling, with a chance of one over the distance; also the weights' logarithms."""
    remoteness = np.where(distances > 1, distances, 1e-9)
    priority = remoteness * dither
    order = np.argpartition(priority, count)
    keys, bar = np.sort(order[:, :count]), np.take_along_axis(priority, order[:, [count]], 1)
    chances = np.minimum(bar / np.take_along_axis(remoteness, keys, 1), 1)
    return keys, -STANDS_FOR * np.log(chances)
