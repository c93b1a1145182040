"""Names for the kinds of array that signatures mention, and what any package does with one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs widen dtypes at almost every operation, so these name an intent and do not check it.
Array = NDArray[Any]
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]


def expect(array: Array, dtype: type, *shape: int | None) -> None:
    """Raise `ValueError` unless `array` has this type and shape; `None` allows any length."""
    lengths = zip(shape, array.shape, strict=False)
    fits = array.ndim == len(shape) and all(want in (None, have) for want, have in lengths)
    if array.dtype != dtype or not fits:
        raise ValueError(f"an array is {array.dtype} {array.shape}, not {dtype.__name__} {shape}")


def normalised(vectors: Floats) -> Floats:
    """The vectors along the last axis, at length 1. One of length 0 stays so."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
