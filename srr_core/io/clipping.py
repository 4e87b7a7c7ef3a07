"""Saturating a result without adding or losing light."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from srr_core.model.arrays import Array
from srr_core.runtime.compiling import compiled


def saturate(
    pixels: Array, dtype: np.dtype[Any], top: float | None, spans: Sequence[range],
    scale: Sequence[float], color: bool,
) -> None:  # fmt: skip
    """Bring a result into an integer type's range in place, keeping each input pixel's light.

    Plain clipping cuts only one side of the ripple around an edge, and the other is left as a halo.
    `spans` are the output rows and columns that `pixels` covers.
    """
    owners = ((np.array(span) + 0.5) // s for span, s in zip(spans, scale, strict=True))
    tops, lefts = (np.flatnonzero(np.diff(owner, prepend=-1, append=-1)) for owner in owners)
    planes = np.moveaxis(pixels, -1, 0) if color else pixels
    least, most = float(np.iinfo(dtype).min), float(top or np.iinfo(dtype).max)
    for index in np.ndindex(planes.shape[:-2]):
        planes[index] = _saturated(np.ascontiguousarray(planes[index]), tops, lefts, least, most)


@compiled
def _saturated(plane: Array, tops: Array, lefts: Array, least: float, most: float) -> Array:
    for i in range(len(tops) - 1):
        for j in range(len(lefts) - 1):
            shift = 0.0
            # Each pass but the last pins at least one more pixel to a bound.
            for _ in range((tops[i + 1] - tops[i]) * (lefts[j + 1] - lefts[j]) + 1):
                surplus, can_rise, can_fall = 0.0, 0, 0
                for y in range(tops[i], tops[i + 1]):
                    for x in range(lefts[j], lefts[j + 1]):
                        value = plane[y, x]
                        if np.isnan(value):
                            continue
                        if (shift > 0 and value < most) or (shift < 0 and value > least):
                            value += shift
                        kept = min(max(value, least), most)
                        plane[y, x], surplus = kept, surplus + value - kept
                        can_rise, can_fall = can_rise + (kept < most), can_fall + (kept > least)
                free = can_rise if surplus > 0 else can_fall
                if surplus == 0 or free == 0:
                    break
                shift = surplus / free
    return plane
