"""What saturated pixels would have read, so that the corners of their plateaus do not ring."""

import math
from collections.abc import Callable

import numpy as np

from srr_core.arrays import Array, Image, as_image
from srr_core.estimation.gaps import filled

_NARROWEST = 0.4  # a sharper PSF passes a plateau's corner as it is
_WIDEST = 4.0
_STEPS = 40
_ROUND_SIDE = 16  # a multiple of it has small factors, which the FFT needs to be quick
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
    valid, start = np.isfinite(plane), as_image(filled(plane))
    least, most = np.where(valid, start, -np.inf), np.where(valid & ~saturated, start, np.inf)
    smoothed = _low_pass(plane.shape, width)
    now = before = start
    for step in range(_STEPS):
        ahead, before = now + np.float32(step / (step + 3)) * (now - before), now
        now = np.minimum(np.maximum(smoothed(ahead), least), most)
    return np.where(saturated, now - start, lost)


def _low_pass(shape: tuple[int, ...], width: float) -> Callable[[Array], Array]:
    """Return a filter that removes from a mirrored plane what a Gaussian PSF all but stops."""
    margin = math.ceil(20 * width)  # the sharp cut has long tails, which must not wrap around
    padding = [(margin, margin + -(side + 2 * margin) % _ROUND_SIDE) for side in shape]
    rows, cols = np.add(shape, np.sum(padding, 1))
    frequency = np.hypot(np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(cols))
    stopped = 1 / (1 + (np.exp(-2 * (np.pi * width * frequency) ** 2) / _FAINT) ** 2)
    passed = as_image(1 - (stopped - stopped[0, 0]) / stopped.max())

    def smoothed(plane: Array) -> Array:
        spectrum = np.fft.rfft2(np.pad(plane, padding, "symmetric"), norm="ortho")
        wide = np.fft.irfft2(spectrum * passed, norm="ortho")
        return wide[margin : margin + shape[0], margin : margin + shape[1]]

    return smoothed
