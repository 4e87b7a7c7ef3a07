"""Arrays in the forms that napari draws correctly and quickly."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from napari_srr.runner import Report
from srr_core import Array, ImageFile, Result, is_lazy

MAX_PLAIN = 3072**2
"""Pixels in a plane. To send more to the graphics card at once would stall the window."""
_COARSEST = 1024


def displayable(pixels: Any, source: ImageFile, scale: Sequence[float] = (1, 1)) -> Any:
    """Return colour in the input's own type, as napari takes float colour to run from 0 to 1."""
    dtype = np.dtype(source.pixels.dtype)
    if not (source.color and dtype.kind in "ui"):
        return pixels

    def converted(block: Array) -> Any:
        image = ImageFile.of(block, color=True).resampled(block, scale[-2:])
        return image.converted(dtype).pixels

    lazy = is_lazy(pixels)
    return pixels.map_blocks(converted, meta=np.empty(0, dtype)) if lazy else converted(pixels)


def error_maps(result: Result, residual: bool, color: bool) -> Iterator[tuple[str, Any]]:
    """Yield the residual, if wanted, and any uncertainty. Of colour, each pixel's worst band."""
    for name, data in (
        ("residual", result.residual if residual else None),
        ("uncertainty", result.uncertainty),
    ):
        if data is not None and color:
            high, low = data[..., :3].max(axis=-1), data[..., :3].min(axis=-1)
            yield name, np.where(high >= -low, high, low)
        elif data is not None:
            yield name, data


def pyramid(pixels: Any, report: Report, *, color: bool, labels: bool = False) -> Any:
    """Return `pixels` as they are or, if their planes are large, with coarser copies."""
    levels = [ImageFile.of(pixels, color=color, labels=labels)]
    if math.prod(levels[0].plane_shape) <= MAX_PLAIN:
        return pixels
    while max(levels[-1].plane_shape) > _COARSEST:
        report(None)
        levels.append(levels[-1].halved())
    return [level.pixels for level in levels]
