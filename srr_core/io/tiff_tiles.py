"""Writing a tiled BigTIFF with a pyramid, of which only a few tiles are in memory at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import tifffile

from srr_core.io.image_file import ImageFile
from srr_core.io.tiff_writer import tiff_options
from srr_core.model.arrays import Array

_TILE = 512
_RUN = 8 * _TILE  # columns that are read at once


def write_tiled(
    file: BinaryIO, image: ImageFile, levels: Sequence[Any], heartbeat: Callable[[], object]
) -> None:
    """Write `image`, whose values are in `levels` with any colour axis before the rows.

    ImageJ's dialect has neither tiles nor large offsets, so this is OME where the axes allow it.
    """
    native = {key: value for key, value in image.native.items() if key != "bits"}
    options = tiff_options(replace(image, native=native), image.axes, as_ome=True)
    common = {"photometric", "planarconfig", "extrasamples", "colormap"}
    fresh = options.pop("ome", False)
    with tifffile.TiffWriter(file, bigtiff=True, byteorder="<", ome=fresh) as tiff:
        for number, level in enumerate(levels):
            *leading, rows, cols = level.shape
            shape = (*leading[:-1], rows, cols, leading[-1]) if image.color else level.shape
            own: dict[str, Any] = {**options, "subifds": len(levels) - 1}
            if number:
                own = {key: options[key] for key in common & options.keys()}
                # tifffile's own dialect, unlike OME, describes each level.
                own |= {"subfiletype": 1, "metadata": None if fresh else options["metadata"]}
            tiff.write(
                _tiles(level, image.color, heartbeat), shape=shape, dtype=level.dtype,
                tile=(_TILE, _TILE), compression="zlib", compressionargs={"level": 1},
                predictor=level.dtype.kind in "ui" and level.dtype.itemsize < 8,
                buffersize=2**24, **own,
            )  # fmt: skip


def _tiles(level: Any, color: bool, heartbeat: Callable[[], object]) -> Iterator[Array]:
    *leading, rows, cols = level.shape
    runs = math.ceil(rows / _TILE), math.ceil(cols / _RUN)
    for *index, row, run in np.ndindex(*leading[: len(leading) - color], *runs):
        heartbeat()
        values = level[*index, ..., row * _TILE : (row + 1) * _TILE, run * _RUN : (run + 1) * _RUN]
        values = np.moveaxis(values, 0, -1) if color else values
        for left in range(0, values.shape[1], _TILE):
            yield np.ascontiguousarray(values[:, left : left + _TILE])
