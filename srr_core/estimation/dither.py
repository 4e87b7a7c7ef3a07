"""The fine noise that smoothing took out of an image, made anew so that its noise is white.

Priors are made for white noise. A learned one takes pixels without fine noise for clean, whatever
it is told, and sharpens their grain. It removes grain and dither together, as it does white noise.
"""

from functools import lru_cache

import numpy as np

from srr_core.model.arrays import Image, as_image

_PERIOD = 256


def dither(smoothing: tuple[float, float], rows: range, cols: range) -> Image:
    """Return what white noise of variance 1 loses to a Gaussian of variances `smoothing`.

    It has no mean and little at low frequencies. It depends on the place alone, so tiles agree
    and runs repeat.
    """
    return _pattern(smoothing).take(rows, 0, mode="wrap").take(cols, 1, mode="wrap")


@lru_cache(16)
def _pattern(smoothing: tuple[float, float]) -> Image:
    # Unlike its newer generators, NumPy keeps this one's numbers the same in all versions.
    white = np.random.RandomState(0).standard_normal((_PERIOD, _PERIOD))
    down, across = 2 * np.pi * np.fft.fftfreq(_PERIOD), 2 * np.pi * np.fft.rfftfreq(_PERIOD)
    kept = np.exp(-smoothing[0] * down[:, None] ** 2 - smoothing[1] * across**2)
    return as_image(np.fft.irfft2(np.fft.rfft2(white) * np.sqrt(1 - kept)))
