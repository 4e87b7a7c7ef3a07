"""Names for the kinds of array that cross the interfaces."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""Any NumPy array."""

Image: TypeAlias = NDArray[np.float32]
"""A two-dimensional float32 array, rows first."""


def as_image(values: Any) -> Image:
    """Return `values` as a writable, contiguous float32 array, copying only if need be."""
    return np.require(values, np.float32, "CWE")
