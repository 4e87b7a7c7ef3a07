"""Names for the kinds of array that cross the interfaces."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
"""Any NumPy array."""

type Image = NDArray[np.float32]
"""A two-dimensional float32 array, rows first."""

type Picture = Annotated[Array | Path, "picture"]
"""The type of a component's field that takes an image: an array, a file, or a layer in napari."""

type Points = Annotated[Array | Path, "points"]
"""The type of a field that takes rows of (row, column): an array, a file, or a Points layer.

They are in input pixels or, if the field's name starts with "reference_", in those of the
component's first picture.
"""

type FinePoints = Annotated[Array | Path, "fine points"]
"""Like `Points`, but on the output grid, as a run's "points" extras are."""


def as_image(values: Any) -> Image:
    """Return `values` as a writable, contiguous float32 array, copying only if need be."""
    image = np.asarray(values, np.float32, order="C")
    return image if image.flags.writeable else image.copy()


def is_dask(array: Any) -> bool:
    """Return whether `array` is a dask array, without importing dask."""
    return hasattr(array, "__dask_graph__") and array.__dask_graph__() is not None


def is_lazy(array: Any) -> bool:
    """Return whether `array` is a dask or zarr array, for which a result is lazy too."""
    return is_dask(array) or type(array).__module__.partition(".")[0] == "zarr"


def as_dask(array: Any) -> Any:
    """Wrap an array that only slices, such as a zarr array, in dask's, with its own chunks."""
    import dask.array

    return dask.array.from_array(array, getattr(array, "chunks", None) or "auto")


def chunked(array: Any, axis: int, side: int) -> Any:
    """Wrap anything that slices in a dask array, uncopied, in squares of the rows along `axis`."""
    import dask.array

    chunks = (*[1] * axis, side, side, *array.shape[axis + 2 :])
    meta = np.empty((0,) * len(chunks), array.dtype)
    return dask.array.from_array(_Uncopied(array), chunks, name=False, fancy=False, meta=meta)


class _Uncopied:
    """An array without the method `copy`, which dask would call."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype
        self.ndim = len(self.shape)

    def __getitem__(self, box: Any) -> Array:
        return np.asarray(self._array[box])
