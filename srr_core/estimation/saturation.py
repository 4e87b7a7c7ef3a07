"""What saturated pixels would have read, so that the corners of their plateaus do not ring."""

import math

import numpy as np

from srr_core.arrays import Array, Image, as_image
from srr_core.compiling import compiled
from srr_core.estimation.gaps import filled

_NARROWEST = 0.4  # a sharper PSF passes a plateau's corner as it is
_WIDEST = 4.0
_STEPS = 40
_REACH = 8  # widths of the PSF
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
    # Missing pixels are free to move either way, and those that were measured not at all.
    start, free = as_image(filled(plane)), saturated | ~np.isfinite(plane)
    rows, cols = np.nonzero(free)
    least = np.where(saturated, start, -np.inf)[free]
    stencil = _stopping_filter(width)
    # Past its edges the plane is mirrored, so a pixel may stand in several places.
    numbers = np.full(plane.shape, -1)
    numbers[free] = np.arange(len(rows))
    numbers, padded = (np.pad(a, len(stencil) // 2, "symmetric") for a in (numbers, start))
    places = np.flatnonzero(numbers >= 0)
    owners = numbers.ravel()[places]
    now = before = start[free]
    for step in range(_STEPS):
        ahead, before = now + np.float32(step / (step + 3)) * (now - before), now
        padded.put(places, ahead[owners])
        now = np.maximum(ahead - _responses(padded, stencil, rows, cols), least)
    lost[free] = now - start[free]
    return np.where(saturated, lost, 0)


def _stopping_filter(width: float) -> Image:
    """Return a stencil that passes only the frequencies which a Gaussian PSF all but stops."""
    radius = math.ceil(_REACH * width)
    line = np.fft.fftfreq(4 * radius + 1)
    contrast = np.exp(-2 * (np.pi * width * np.hypot(line[:, None], line)) ** 2)
    taps = np.fft.fftshift(np.fft.ifft2(1 / (1 + (contrast / _FAINT) ** 2)).real)
    window = np.exp(-(np.linspace(-1.3, 1.3, 2 * radius + 1) ** 4))
    stencil = taps[radius:-radius, radius:-radius] * np.outer(window, window)
    stencil[radius, radius] -= stencil.sum()
    # A response above 1 would make the steps too long.
    return as_image(stencil / np.abs(np.fft.rfft2(stencil, taps.shape)).max())


@compiled
def _responses(padded: Array, stencil: Array, rows: Array, cols: Array) -> Image:
    """Apply a stencil at some pixels only, so that a few highlights cost next to nothing."""
    out = np.empty(len(rows), np.float32)
    for k in range(len(rows)):
        total, top, left = np.float32(0), np.uint64(rows[k]), np.uint64(cols[k])
        for down in range(np.uint64(len(stencil))):
            for across in range(np.uint64(len(stencil))):
                total += stencil[down, across] * padded[top + down, left + across]
        out[k] = total
    return out
