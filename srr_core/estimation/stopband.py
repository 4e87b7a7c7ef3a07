"""Whether an observation holds detail that its supposed PSF could not have passed."""

import numpy as np

from srr_core.context import Sample
from srr_core.interfaces import Degradation
from srr_core.model.arrays import Image
from srr_core.model.grid import Grid

_SIDE, _WINDOWS = 32, 64
_STOPPED, _FLANK = 0.15, 0.6  # contrasts, below which the PSF passes little, and not all
_MIN_FREQUENCIES = 32


def unexplained(sample: Sample, degradation: Degradation) -> float:
    """Return the typical amplitude in the PSF's stopband, less what the PSF may have passed.

    It is in units of the noise, so under the right PSF it is about 1 at most.
    """
    grid = Grid.of((1, 1), sample.scale, degradation.align)
    if (stopped := (contrast := _contrast(degradation, grid)) < _STOPPED).sum() < _MIN_FREQUENCIES:
        return 0.0
    places = [
        (patch, sigma, np.s_[top : top + _SIDE, left : left + _SIDE])
        for patch, sigma in zip(sample.patches, sample.noise, strict=True)
        for top in range(0, len(patch) - _SIDE + 1, _SIDE)
        for left in range(0, patch.shape[1] - _SIDE + 1, _SIDE)
    ]
    windows = [
        patch[place] / np.sqrt(np.mean(sigma[place] ** 2))
        for patch, sigma, place in places[:: len(places) // _WINDOWS + 1]
        if np.isfinite(patch[place]).all()
    ]
    if not windows:
        return 0.0
    taper, pixels = np.hanning(_SIDE + 2)[1:-1], np.array(windows, float)
    pixels -= pixels.mean((1, 2), keepdims=True)
    taper = np.outer(taper, taper) / np.mean(taper**2)
    power = np.abs(np.fft.rfft2(pixels * taper, norm="ortho")) ** 2
    # No scene's spectrum rises towards its finest detail. That of points is flat.
    flank = (contrast >= _STOPPED) & (contrast <= max(_FLANK, contrast[~stopped].min()))
    passed = (
        power[:, flank].mean(1) * np.mean(contrast[stopped] ** 2) / np.mean(contrast[flank] ** 2)
    )
    return float(np.sqrt(max(np.quantile(power[:, stopped].mean(1) - passed, 0.6), 0)))


def _contrast(degradation: Degradation, grid: Grid) -> Image:
    """Return the greatest contrast at each frequency of a window, and at its neighbours."""
    cycles = np.fft.fftfreq(_SIDE)
    contrast = degradation.footprint(grid).contrast(cycles, cycles)
    for axis in (0, 1):
        contrast = np.max([np.roll(contrast, shift, axis) for shift in (-1, 0, 1)], 0)
    return np.asarray(contrast[:, : _SIDE // 2 + 1])
