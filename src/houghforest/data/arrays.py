"""Names for the kinds of array that signatures mention."""

from typing import Any

from numpy.typing import NDArray

# NumPy's stubs widen dtypes at almost every operation, so these name an intent and do not check it.
Array = NDArray[Any]
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]
