"""Reading any box of a TIFF's series without decoding the rest."""

import math
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from srr_core.io.lazy import LazyPixels
from srr_core.model.arrays import Array
from srr_core.runtime.memory import check_memory

_OPENING = threading.Lock()


class Parts:
    """One level of a series. The file opens when each process first calls for a box."""

    def __init__(self, path: Path, flags: Mapping[str, Any], index: int, level: int) -> None:
        self._source = path, flags, index, level
        self._tiff: Any = None
        self._tiles: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Parts, self._source

    def unread(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> LazyPixels:
        """Return the pixels, which can be read whole or in parts."""
        return LazyPixels(shape, dtype, self._whole, self)

    def _whole(self) -> Array:
        path, flags, index, level = self._source
        with tifffile.TiffFile(path, **flags) as tiff:
            return tiff.series[index].levels[level].asarray()

    def __call__(self, box: tuple[slice, ...]) -> Array:
        """Return the stored values in `box`."""
        path, _, index, level = self._source
        with _OPENING:
            if self._tiff is None:
                self._open()
        if self._tiles is not None:
            return np.asarray(self._tiles[box])
        # Each read has a map of its own, so that the pages that it touched are let go.
        series = self._tiff.series[index].levels[level]
        stored = series.dtype.newbyteorder(self._tiff.byteorder)
        whole = np.memmap(path, stored, "r", series.dataoffset, series.shape)
        return np.array(whole[box], series.dtype)

    def _open(self) -> None:
        import zarr

        path, flags, index, level = self._source
        tiff = tifffile.TiffFile(path, **flags)
        weakref.finalize(self, tiff.close)
        series = tiff.series[index].levels[level]
        if series.dataoffset is None:
            self._tiles = zarr.open_array(series.aszarr(level=0), mode="r")
            size = math.prod(self._tiles.chunks) * series.dtype.itemsize
            check_memory(2 * size, "one of its strips")
        self._tiff = tiff
