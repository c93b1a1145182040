"""Hiera's operations on our own kernels."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from houghforest.data.arrays import Array, Floats, Ints
from houghforest.networks.sam.hiera import HEAD_WIDTH, forward
from houghforest.networks.x86.kernels import shorts
from houghforest.networks.x86.operations import Kernels, on_threads, unpack


class Trunk:
    def __init__(self, arrays: Mapping[str, Array], threads: int) -> None:
        self._blocks, self._threads = unpack(arrays), threads

    def __call__(self, stream: Floats, **groupings: Ints) -> list[Floats]:
        with on_threads(self._threads) as threads:
            return list(forward(_Operations(threads, groupings), stream, self._blocks))


class _Operations:
    def __init__(self, threads: Kernels, groupings: Mapping[str, Ints]) -> None:
        self.linear, self._attend, self._groupings = threads.linear, threads.attend, groupings

    def pool(self, x: Array, members: str) -> Array:
        return reduce(np.maximum, (x[corner] for corner in self._groupings[f"members{members}"].T))

    def attend(self, triples: Floats, width: int, asking: str, keys: str, pool: str) -> Floats:
        offered, named = shorts(triples), self._groupings
        asked = self.pool(offered[:, :width], pool) if pool else offered
        windows = named[f"members{asking}"], named[f"members{keys}"]
        weights = np.zeros(windows[1].shape, np.float32)
        return self._attend(asked, offered, *windows, weights, HEAD_WIDTH)[named[f"places{asking}"]]
