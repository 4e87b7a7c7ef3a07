"""Reading a TIFF's pixels, whole or a box at a time, in whichever process asks for them."""

import math
import threading
import weakref
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from srr_core.io.lazy import Box, LazyPixels
from srr_core.model.arrays import Array
from srr_core.runtime.memory import check_memory


class TiffSource:
    """A file and tifffile's options for it. Only reading in parts keeps the file open."""

    def __init__(
        self, path: Path, options: Mapping[str, Any], parsed: tifffile.TiffFile | None = None
    ) -> None:
        """Keep `parsed` for a file of many images, which would else be parsed once for each."""
        self._path, self._options, self._parsed = path, options, parsed
        self._lock = threading.Lock()
        self._open: tifffile.TiffFile | None = None
        self._arrays: dict[tuple[int, int], Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return TiffSource, (self._path, self._options)

    def pixels(self, index: int, series: tifffile.TiffPageSeries) -> LazyPixels:
        """Return the pixels of the series at `index`, with its pyramid."""
        finest, *coarser = (
            (
                level.shape,
                level.dtype,
                partial(self._whole, index, k),
                partial(self._part, index, k),
            )
            for k, level in enumerate(series.levels)
        )
        return LazyPixels(*finest, lambda: (LazyPixels(*level) for level in coarser))

    def _whole(self, index: int, level: int) -> Array:
        with self._lock, self._parsed or tifffile.TiffFile(self._path, **self._options) as tiff:
            tiff.filehandle.open()
            return tiff.series[index].levels[level].asarray()

    def _part(self, index: int, level: int, box: Box) -> Array:
        import zarr

        with self._lock:
            if self._open is None:
                self._open = tifffile.TiffFile(self._path, **self._options)
                weakref.finalize(self, self._open.close)
            series = self._open.series[index].levels[level]
            if series.dataoffset is None and (index, level) not in self._arrays:
                array = zarr.open_array(series.aszarr(level=0), mode="r")
                check_memory(
                    2 * math.prod(array.chunks) * array.dtype.itemsize, "one of its strips"
                )
                self._arrays[index, level] = array
        if series.dataoffset is None:
            return np.asarray(self._arrays[index, level][box])
        # Each read has a map of its own, so that the pages that it touched are released.
        stored = series.dtype.newbyteorder(self._open.byteorder)
        whole = np.memmap(self._path, stored, "r", series.dataoffset, series.shape)
        return np.array(whole[box], series.dtype)
