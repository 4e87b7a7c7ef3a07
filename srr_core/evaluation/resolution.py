"""Measures of resolution that need no ground truth."""

import math
from collections.abc import Sequence

import numpy as np

from srr_core.errors import SrrError
from srr_core.model.arrays import Array

THRESHOLD = 1 / 7
"""The usual correlation at which Fourier ring correlation reads the resolution."""
MIN_SIDE = 32
MAX_RINGS = 48  # Wider rings hold more frequencies, so that no chance dip crosses the threshold.


def fwhm(profile: Sequence[float] | Array, spacing: float = 1.0, at: int | None = None) -> float:
    """Return the full width at half maximum of a profile's main peak or dip.

    The background is the level at the profile's two ends. The result is in the units of `spacing`,
    the distance between samples. It is NaN unless the profile falls to half on both sides.
    `at` is a sample on the peak that is meant, so that several profiles measure the same one.

    Examples
    --------
    >>> fwhm([10, 10, 11, 12, 11, 10, 10], spacing=65)
    130.0
    """
    values = np.asarray(profile, float)
    if len(values) < 3 or not np.isfinite(values).all():
        return math.nan
    end = max(len(values) // 10, 1)
    values = values - (np.median(values[:end]) + np.median(values[-end:])) / 2
    heights = np.abs(values)
    if at is not None:
        lobes = np.cumsum(np.diff(np.sign(values), prepend=0) != 0)
        heights[lobes != lobes[at]] = 0
    peak = int(heights.argmax())
    if not values[peak]:
        return math.nan
    width = 0.0
    for side in (values[peak::-1] / values[peak], values[peak:] / values[peak]):
        if not (below := side < 0.5).any():
            return math.nan
        first = int(below.argmax())
        width += first - (0.5 - side[first]) / (side[first - 1] - side[first])
    return float(width * spacing)


def frc_resolution(
    first: Array, second: Array, spacing: Sequence[float] = (1, 1), finest: float = 0
) -> float:
    """Return the period at which the Fourier ring correlation of two images falls to 1/7.

    Parameters
    ----------
    first, second
        Independent captures of one field, or results that were each made from one of them. Never
        give two parts of one processed image: they share their noise, which flatters sharpening.
    spacing
        The pixel's height and width. The result is in the same units.
    finest
        The shortest period to look at, and the result if the images agree that far. It is at least
        two pixels. For enlarged images give two of the captures' pixels: past that, both results
        hold the same aliases and the same prior, so their agreement proves nothing.

    Returns
    -------
    float
        Infinity if the images have nothing in common.
    """
    from scipy import fft
    from skimage.filters import window

    if first.shape != second.shape or first.ndim != 2 or min(first.shape) < MIN_SIDE:
        raise SrrError(
            f"ring correlation needs two planes of one shape, at least {MIN_SIDE} pixels a side"
        )
    if np.array_equal(first, second, equal_nan=True):
        raise SrrError("ring correlation needs two independent captures, and these are the same")
    # Without a taper the borders would correlate at all frequencies.
    taper = np.outer(*(window("hann", side) for side in first.shape))
    a, b = (
        fft.rfft2(np.nan_to_num(image - np.nanmean(image, dtype=float)) * taper)
        for image in (first, second)
    )
    finest = max(finest, 2 * max(spacing))
    (height, width), (dy, dx) = first.shape, spacing
    count = int(np.clip(min(height * dy, width * dx) / finest / 2, 2, MAX_RINGS))
    radius = np.hypot(fft.fftfreq(height, dy)[:, None], fft.rfftfreq(width, dx))
    rings = (radius * finest * count).astype(int).ravel()
    cross, power_a, power_b = (
        np.bincount(rings, (u * v.conj()).real.ravel(), count)[:count]
        for u, v in ((a, b), (a, a), (b, b))
    )
    correlation = cross / np.maximum(np.sqrt(power_a * power_b), np.finfo(float).tiny)
    if not (below := correlation < THRESHOLD).any():
        return finest
    if not (ring := int(below.argmax())):
        return math.inf
    before, after = correlation[ring - 1 : ring + 1]
    return float(finest * count / (ring - 0.5 + (before - THRESHOLD) / (before - after)))
