"""Arrays in the forms that napari draws correctly and quickly."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from napari_srr.layers.planner import LayerInput
from napari_srr.runner import Report
from srr_core import Array, Result, cast, is_lazy

MAX_PLAIN = 3072**2
"""Pixels in a plane. To send more to the graphics card at once would stall the window."""
_COARSEST = 1024
_STRIP = 512


def displayable(image: Any, source: LayerInput) -> Any:
    """Return colour in the input's own type, as napari takes float colour to run from 0 to 1."""
    dtype = np.dtype(source.data.dtype)
    if not (source.color and dtype.kind in "ui"):
        return image
    if is_lazy(image):
        return image.map_blocks(lambda block: cast(block, dtype)[0], meta=np.empty(0, dtype))
    return cast(image, dtype)[0]


def measures(result: Result, residual: bool, color: bool) -> Iterator[tuple[str, Any]]:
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


def pyramid(image: Array, color: bool, report: Report) -> Any:
    """Return `image` as it is or, if its planes are large, with coarser copies."""
    rows = image.ndim - 2 - color
    levels = [image]
    if np.prod(image.shape[rows : rows + 2]) <= MAX_PLAIN:
        return image
    while max(sides := levels[-1].shape[rows : rows + 2]) > _COARSEST and min(sides) > 1:
        levels.append(_halved(levels[-1], rows, report))
    return levels


def _halved(image: Array, rows: int, report: Report) -> Array:
    height, width = (side // 2 for side in image.shape[rows : rows + 2])
    half = np.empty((*image.shape[:rows], height, width, *image.shape[rows + 2 :]), image.dtype)
    for index in np.ndindex(image.shape[:rows]):
        for top in range(0, height, _STRIP):
            report(None)
            strip = image[index][2 * top : 2 * min(top + _STRIP, height), : 2 * width]
            pairs = np.add(strip[::2], strip[1::2], dtype=np.float32)
            half[index][top : top + _STRIP] = cast(
                (pairs[:, ::2] + pairs[:, 1::2]) / 4, half.dtype
            )[0]
    return half
