"""What saturated pixels would have read, so that the corners of their plateaus do not ring."""

import math

import numpy as np
from scipy import fft, ndimage

from srr_core.arrays import Array, Image, as_image

_NARROWEST = 0.4  # a sharper PSF passes a plateau's corner as it is
_WIDEST = 4.0
_STEPS = 40
_FAINT = 0.05  # contrast below which the PSF is taken to pass nothing


def lost_light(plane: Array, saturated: Array, sharpest: float) -> Image:
    """Return how far to raise each saturated pixel for the plane to be as smooth as the PSF.

    It lowers the energy at the frequencies that the PSF stops, by a fixed number of accelerated,
    projected gradient steps, so tiles agree. A plateau that the PSF can explain, such as white
    paper, hardly moves.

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
    shape = [fft.next_fast_len(side + math.ceil(6 * width), real=True) for side in plane.shape]
    padding = [(0, full - side) for full, side in zip(shape, plane.shape, strict=True)]
    frequency = (
        np.hypot(np.arange(shape[0])[:, None] / shape[0], np.arange(shape[1]) / shape[1]) / 2
    )
    stopped = as_image(1 / (1 + (np.exp(-2 * (np.pi * width * frequency) ** 2) / _FAINT) ** 2))
    stopped = (stopped - stopped[0, 0]) / stopped.max()
    # Missing pixels and the padding are free to move either way, and the valid ones not at all.
    valid = np.pad(np.isfinite(plane), padding)
    _, nearest = ndimage.distance_transform_edt(~valid, return_indices=True)
    start = np.pad(as_image(plane), padding)[tuple(nearest)]
    least = np.where(valid, start, -np.inf)
    most = np.where(valid & ~np.pad(saturated, padding), start, np.inf)
    now = before = start
    for step in range(_STEPS):
        ahead, before = now + np.float32(step / (step + 3)) * (now - before), now
        now = ahead - fft.idctn(fft.dctn(ahead) * stopped, overwrite_x=True)
        np.minimum(np.maximum(now, least, out=now), most, out=now)
    return np.where(saturated, (now - start)[: plane.shape[0], : plane.shape[1]], lost)
