"""Reading any box of a TIFF's series without decoding the rest."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from srr_core.arrays import Array
from srr_core.io.limits import check_memory

_OPENING = threading.Lock()


class Parts:
    """Called with a slice for each axis. The file opens at the first call in each process."""

    def __init__(self, path: Path, flags: Mapping[str, Any], index: int) -> None:
        self._source = path, flags, index
        self._tiff: Any = None
        self._tiles: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Parts, self._source

    def __call__(self, box: tuple[slice, ...]) -> Array:
        """Return the stored values in `box`."""
        path, _, index = self._source
        with _OPENING:
            if self._tiff is None:
                self._open()
        if self._tiles is not None:
            return np.asarray(self._tiles[box])
        # Each read has a map of its own, so that the pages that it touched are let go.
        series = self._tiff.series[index]
        stored = series.dtype.newbyteorder(self._tiff.byteorder)
        whole = np.memmap(path, stored, "r", series.dataoffset, series.shape)
        return np.array(whole[box], series.dtype)

    def _open(self) -> None:
        import zarr

        path, flags, index = self._source
        tiff = tifffile.TiffFile(path, **flags)
        weakref.finalize(self, tiff.close)
        series = tiff.series[index]
        if series.dataoffset is None:
            self._tiles = zarr.open_array(series.aszarr(level=0), mode="r")
            size = math.prod(self._tiles.chunks) * series.dtype.itemsize
            check_memory(2 * size, "one of its strips")
        self._tiff = tiff
