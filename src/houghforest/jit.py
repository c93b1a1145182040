"""How every hot loop is compiled, and the random numbers that such loops draw."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
}
INLINED: dict[str, Any] = OPTIONS | {"forceinline": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, keep the result on disk, and run it without the GIL.

    Numba's cache watches only the file that defines a kernel. After editing a kernel that another
    file's kernels call, delete the `__pycache__` folders.
    """
    try:
        return cast(Function, numba.njit(cache=True, **OPTIONS)(function))
    except RuntimeError:  # No folder can be written, so each process compiles for itself.
        return cast(Function, numba.njit(**OPTIONS)(function))


def inlined(function: Function) -> Function:
    """For a helper of inner loops: it is compiled into its callers, and may not allocate.

    Prefer it for floats. A kernel that another calls exists in two copies, which may round
    differently, and which of them runs depends on what was found in the cache.
    """
    return cast(Function, numba.njit(**INLINED)(function))


@cache
def cpu_features() -> frozenset[str]:
    """LLVM's names for what the processor that Numba compiles for can do, such as `avx2`."""
    config: Any = numba.config
    host = binding.get_host_cpu_features().flatten() if config.ENABLE_AVX else ""
    listed = host if config.CPU_FEATURES is None else config.CPU_FEATURES
    return frozenset(name[1:] for name in listed.split(",") if name.startswith("+"))


def random_state(random: np.random.Generator) -> NDArray[np.uint64]:
    """A state for `random_below`. NumPy's own generators are slow to compile and to call."""
    return random.integers(1, 2**63, 1, np.uint64)


@kernel
def random_below(state: NDArray[np.uint64], limit: int) -> int:
    """A whole number from 0 to `limit - 1`, by Marsaglia's xorshift."""
    bits = state[0]
    bits ^= bits << np.uint64(13)
    bits ^= bits >> np.uint64(7)
    bits ^= bits << np.uint64(17)
    state[0] = bits
    return int(np.int64(((bits >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)))


@kernel
def shuffle_front(values: NDArray[np.int32], count: int, state: NDArray[np.uint64]) -> None:
    """Move a random choice of `count` values to the front, in random order."""
    for i in range(count):
        other = i + random_below(state, len(values) - i)
        values[i], values[other] = values[other], values[i]
