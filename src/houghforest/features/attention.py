"""Which tokens attend to which.

Full attention costs the square of the number of tokens. Here a token sees its own window with a
halo, the class and register tokens, and a thin sample of the rest of the image. The class and
register tokens see everything.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from houghforest.data.arrays import Ints

GLOBAL_TOKENS = 5
HALO = 3
FAR_TOKENS = 64


@lru_cache(maxsize=32)
def windows(rows: int, columns: int, side: int) -> dict[str, Ints]:
    """The graph's `queries`, `keys` and `places` for windows of at most `side` by `side`."""
    everything = np.arange(GLOBAL_TOKENS + rows * columns, dtype=np.int64)
    leading, patches = np.split(everything, [GLOBAL_TOKENS])
    if rows * columns <= (side + HALO) ** 2 + FAR_TOKENS:
        return {
            "queries": patches[None],
            "keys": everything[None],
            "places": patches - GLOBAL_TOKENS,
        }

    grid = patches.reshape(rows, columns)
    queries, keys = [], []
    for down, across in product(_spans(rows, side), _spans(columns, side)):
        near = grid[down[1], across[1]].ravel()
        far = np.delete(patches, near - GLOBAL_TOKENS)
        queries.append(grid[down[0], across[0]].ravel())
        keys.append(np.concatenate([leading, near, _spread(far, min(FAR_TOKENS, len(far)))]))

    _, places = np.unique(queries, return_index=True)
    return {"queries": np.array(queries), "keys": np.array(keys), "places": places.astype(np.int64)}


def _spans(length: int, side: int) -> list[tuple[slice, slice]]:
    """Equal runs that cover one axis, each with its run including the halo."""
    count = -(-length // side)
    own = -(-length // count)
    seen = min(length, own + 2 * HALO)
    starts = np.linspace(0, length - own, count).round().astype(int)
    firsts = np.clip(starts - HALO, 0, length - seen)
    return [(slice(a, a + own), slice(b, b + seen)) for a, b in zip(starts, firsts, strict=True)]


def _spread(tokens: Ints, count: int) -> Ints:
    """Steps of the golden ratio cover a grid evenly, whatever its width."""
    return tokens[(np.arange(count) * 0.618034 % 1 * len(tokens)).astype(int)]
