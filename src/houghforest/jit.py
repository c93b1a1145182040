"""How every hot loop is compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, keep the result on disk, and run it without the GIL.

    Numba's cache watches only the file that defines a kernel. After editing a kernel that another
    file's kernels call, delete the `__pycache__` folders.
    """
    return cast(Function, numba.njit(cache=True, **OPTIONS)(function))
