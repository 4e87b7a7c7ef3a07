"""From a result's floats to the type that it is written in, and what is lost on the way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from srr_core.io.clipping import saturate
from srr_core.io.image_file import ImageFile
from srr_core.model.arrays import Array

DTYPES = ("float32", "uint8", "uint16")
_BLOCK = 1 << 20
_CLIPPING_THAT_MATTERS = 1e-3


def converted(
    image: ImageFile, dtype: np.dtype[Any], scale: Sequence[float] | None = None
) -> tuple[ImageFile, list[str]]:
    """Return `image` in the type that it is to be written in, and notices of what that loses.

    With the `scale` of a result, its pixels are first saturated in place.
    """
    top = image.packed_top(dtype)
    if scale:
        spans = [range(side) for side in image.plane_shape]
        pixels, clipped = stored_as(image.pixels, dtype, top, spans, scale, image.color)
    else:
        pixels, clipped = cast(image.pixels, dtype, top)
    gaps = dtype.kind != "f" and bool(np.isnan(image.pixels.min()))
    return replace(image, pixels=pixels), losses(dtype, clipped, gaps)


def losses(dtype: np.dtype[Any], clipped: float, gaps: bool) -> list[str]:
    """Return notices of the share of values that `dtype` clipped, and of NaN that it lost."""
    notices = []
    if clipped >= _CLIPPING_THAT_MATTERS:
        notices.append(f"{clipped:.1%} of the values were clipped; --dtype float32 keeps them.")
    if dtype.kind != "f" and gaps:
        notices.append("Pixels with no data were written as 0; --dtype float32 keeps them NaN.")
    return notices


def stored_as(
    values: Array, dtype: np.dtype[Any], top: int | None, spans: Sequence[range],
    scale: Sequence[float], color: bool,
) -> tuple[Array, float]:  # fmt: skip
    """Do as `cast`, but keep the light of what is clipped. The arguments are `saturate`'s."""
    pixels, clipped = cast(values, dtype, top)
    if clipped:
        saturate(values, dtype, top, spans, scale, color)
        pixels = cast(values, dtype, top)[0]
    return pixels, clipped


def cast(values: Array, dtype: np.dtype[Any], top: float | None = None) -> tuple[Array, float]:
    """Return `values` as `dtype`, and the share of them that were clipped.

    Integers are rounded and saturate, at `top` if it is given. NaN becomes 0.
    """
    if dtype.kind == "f" or values.dtype == dtype:
        return values.astype(dtype, copy=False), 0.0
    least, most = np.iinfo(dtype).min, top or np.iinfo(dtype).max
    # The largest 64-bit integers round up to a float that they cannot hold.
    most = np.nextafter(float(most), 0) if dtype.itemsize == 8 else most
    source, result, clipped = values.reshape(-1), np.empty(values.size, dtype), 0
    for start in range(0, values.size, _BLOCK):
        block = np.rint(source[start : start + _BLOCK], dtype="f8" if dtype.itemsize > 2 else "f4")
        block[np.isnan(block)] = 0
        clipped += int(np.count_nonzero(block < least) + np.count_nonzero(block > most))
        result[start : start + _BLOCK] = block.clip(least, most, out=block)
    return result.reshape(values.shape), clipped / values.size
