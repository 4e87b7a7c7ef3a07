"""What saturated pixels would have read, so that the corners of their plateaus do not ring."""

import math

import numpy as np

from srr_core.arrays import Array, Image, as_image
from srr_core.blocks import averager

_NARROWEST = 0.4  # a sharper PSF passes a plateau's corner as it is
_WIDEST = 4.0
_STEPS = 20
_ORDER = 5  # of the high-pass filter, which must spare all that the PSF can pass


def lost_light(plane: Array, saturated: Array, sharpest: float) -> Image:
    """Return how far to raise each saturated pixel for the plane to be as smooth as the PSF.

    It takes a fixed number of accelerated, projected gradient steps, so tiles agree. A plateau
    that the PSF can explain, such as white paper, hardly moves.

    Parameters
    ----------
    plane
        The observed pixels, with NaN where they are invalid.
    saturated
        Where they are only a lower bound.
    sharpest
        The share of a point's peak that the PSF puts in a neighbouring pixel.
    """
    lost = np.zeros(plane.shape, np.float32)
    width = min(math.sqrt(-0.5 / math.log(np.clip(sharpest, 1e-9, 0.999))), _WIDEST)
    if width < _NARROWEST or not saturated.any():
        return lost
    radius = math.ceil(2.5 * width)
    window = np.exp(-((np.arange(-radius, radius + 1) / width) ** 2) / 2)
    blur, plane, before = averager(np.isfinite(plane), window), as_image(plane), lost
    for step in range(_STEPS):
        ahead, before = lost + np.float32(step / (step + 3)) * (lost - before), lost
        detail = plane + ahead
        for _ in range(_ORDER):
            detail -= blur(detail)
        lost = np.where(saturated, np.maximum(ahead - detail, 0), 0)
    return lost
