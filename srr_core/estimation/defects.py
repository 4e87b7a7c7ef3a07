"""Hot and dead pixels, cosmic rays, and points too sharp for the optics."""

import numpy as np

from srr_core.model.arrays import Array, Image, as_image
from srr_core.runtime.compiling import compiled

MIN_HEIGHT = 6  # noise standard deviations above the brightest neighbour
MIN_PHOTONS = 20
MIN_SHARE = 0.1  # even on a bare sensor, a pixel with dimmer neighbours than this stands alone


def hot_pixels(plane: Array, sd: float | Array, sharpest: float, gain: float = 0) -> Image:
    """Return how far each hot pixel lies above its neighbours, or each dead one below, else 0.

    Such a pixel stands far out from the noise and from all the detail within 2 pixels, and its
    neighbours clearly differ less from the background than they would beside a point of light.

    Parameters
    ----------
    plane
        The observed pixels, with NaN where they are invalid.
    sd
        The noise's standard deviation: a number, or one for each pixel.
    sharpest
        The least share of a point's peak that the PSF puts in its brightest neighbour along each
        axis. It is about 0 for a bare sensor.
    gain
        The intensity of one photon, if known: a few of them in the dark are no defect.
    """
    padded = np.full(np.add(plane.shape, 4), np.nan, np.float32)
    np.copyto(padded[2:-2, 2:-2], plane, where=np.isfinite(plane))
    noise = as_image(np.broadcast_to(sd, plane.shape))
    excess = np.zeros(plane.shape, np.float32)
    for sign in (1, -1):
        _find(sign * padded, noise, max(float(sharpest), MIN_SHARE), float(gain), sign, excess)
    return excess


@compiled
def _find(padded: Array, noise: Array, share: float, gain: float, sign: int, excess: Array) -> None:
    width = excess.shape[1]
    rises = np.empty(width, np.bool_)
    for row in range(excess.shape[0]):
        above, below, sd = padded[row + 1, 2:], padded[row + 3, 2:], noise[row]
        left, here, right = padded[row + 2, 1:], padded[row + 2, 2:], padded[row + 2, 3:]
        for col in range(width):
            # A comparison with NaN is false, so a missing neighbour never objects.
            bar = here[col] - np.float32(MIN_HEIGHT) * sd[col]
            near = (
                (above[col] >= bar) | (below[col] >= bar) | (left[col] >= bar) | (right[col] >= bar)
            )
            rises[col] = (bar == bar) & ~near
        for col in range(width):
            if rises[col]:
                excess[row, col] += sign * _excess(
                    padded[row : row + 5, col : col + 5], sd[col], share, gain
                )


@compiled
def _excess(window: Array, sd: float, share: float, gain: float) -> float:
    """Judge the centre of a 5 x 5 window."""
    top, bottom, outer, inner, outers, inners = -np.inf, np.inf, 0.0, 0.0, 0, 0
    for row in range(5):
        for col in range(5):
            value, ring = window[row, col], max(abs(row - 2), abs(col - 2))
            if ring == 0 or value != value:
                continue
            top, bottom = max(top, value), min(bottom, value)
            if ring == 1:
                inner, inners = inner + value, inners + 1
            else:
                outer, outers = outer + value, outers + 1
    if inners < 3 or outers < 3:
        return 0.0
    peak, background = window[2, 2], outer / outers
    down, across = np.fmax(window[1, 2], window[3, 2]), np.fmax(window[2, 1], window[2, 3])
    halo = (down + across) / 2 - background
    towers = peak - top > max(MIN_HEIGHT * sd, MIN_PHOTONS * gain, 2 * (top - bottom - 4 * sd))
    too_sharp = halo + 2 * sd < 0.6 * share * (peak - background)
    return float(peak - inner / inners) if towers and too_sharp else 0.0
