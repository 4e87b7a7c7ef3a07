"""What saturated pixels would have read, so that the corners of their plateaus do not ring."""

import math
from collections.abc import Callable

import numpy as np

from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.gaps import filled
from srr_core.runtime.compiling import compiled

_NARROWEST = 0.4  # a sharper PSF passes a plateau's corner as it is
_WIDEST = 4.0
_STEPS = 40
_RUN = 32  # pixels of a row that are filtered together
_REACH = 8  # widths of the PSF
_FAINT = 0.05  # contrast below which the PSF is taken to pass nothing


def declipping(plane: Array, saturated: Array, sharpest: float) -> Image:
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
    least = np.where(saturated, start, -np.inf)[free]
    stopped = _filter_at(free, start, _stopping_stencil(width))
    now = before = start[free]
    for step in range(_STEPS):
        ahead, before = now + np.float32(step / (step + 3)) * (now - before), now
        now = np.maximum(ahead - stopped(ahead), least)
    lost[free] = now - start[free]
    return np.where(saturated, lost, 0)


def _stopping_stencil(width: float) -> Image:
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


def _filter_at(free: Array, plane: Image, stencil: Image) -> Callable[[Array], Array]:
    """Return a function from the free pixels' values to the stencil's response at them.

    Only runs of pixels that hold a free one are filtered, so a few highlights cost next to nothing.
    """
    rows, cols = np.nonzero(free)
    numbers = np.full(plane.shape, -1)
    numbers[free] = np.arange(len(rows))
    # Past its edges the plane is mirrored, so a pixel may stand in several places.
    radius = len(stencil) // 2
    padding = (radius, radius), (radius, radius + _RUN)
    numbers, padded = (np.pad(image, padding, "symmetric") for image in (numbers, plane))
    places = np.flatnonzero(numbers >= 0)
    owners = numbers.take(places)
    starts, runs = np.unique(rows * padded.shape[1] + cols - cols % _RUN, return_inverse=True)
    picks = runs * _RUN + cols % _RUN

    def response(values: Array) -> Array:
        padded.put(places, values[owners])
        return _filter_runs(padded, stencil, starts).take(picks)

    return response


@compiled
def _filter_runs(padded: Array, stencil: Array, starts: Array) -> Image:
    """Apply a stencil that is symmetric in both axes, four taps at a time."""
    flat, out = padded.ravel(), np.zeros((len(starts), _RUN), np.float32)
    width, radius = padded.shape[1], len(stencil) // 2
    for run in range(len(starts)):
        for down in range(radius + 1):
            top, bottom = starts[run] + down * width, starts[run] + (2 * radius - down) * width
            for left in range(radius + 1):
                # The middle row and column are their own mirror images, and are met twice.
                twice = (1 + (down == radius)) * (1 + (left == radius))
                tap, right = stencil[down, left] / np.float32(twice), 2 * radius - left
                # Unsigned indices spare Numba's test for negative ones.
                a, b = np.uint64(top + left), np.uint64(top + right)
                c, d = np.uint64(bottom + left), np.uint64(bottom + right)
                for k in range(np.uint64(_RUN)):
                    out[run, k] += tap * (flat[a + k] + flat[b + k] + flat[c + k] + flat[d + k])
    return out
