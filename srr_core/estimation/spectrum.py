"""What an observation's spectrum proves about its PSF, whatever the scene.

No scene's spectrum rises towards its finest detail: that of points, the sharpest, is flat.
"""

from collections.abc import Sequence

import numpy as np

from srr_core.context import Sample
from srr_core.interfaces import Degradation
from srr_core.model.arrays import Array, Image
from srr_core.model.grid import Grid

_SIDE, _WINDOWS = 32, 64
_STOPPED, _FLANK = 0.15, 0.6  # contrasts, below which the PSF passes little, and not all
_MIN_FREQUENCIES = 32
_BUSY = 0.9  # the quantile of the windows that counts, since calm ones cannot contradict a PSF
_SCATTER = 1.5  # how far a window's power may exceed what its coarser detail implies, by chance
_MAX_TIES = 12  # pixels at a window's maximum
_CLEAR = 10  # times the weakest ring's power


def unexplained(sample: Sample, degradation: Degradation) -> float:
    """Return the busy parts' amplitude in the PSF's stopband, less what it may have passed.

    It is in units of the noise, so under the right PSF it is little more than 1.
    """
    grid = Grid.of((1, 1), sample.scale, degradation.align)
    if (stopped := (contrast := _contrast(degradation, grid)) < _STOPPED).sum() < _MIN_FREQUENCIES:
        return 0.0
    windows = _windows(sample.patches)
    # The corner of a clipped highlight has not passed through the optics.
    clipped = (windows == windows.max((1, 2), keepdims=True)).sum((1, 2)) > _MAX_TIES
    usable, sigmas = np.isfinite(windows).all((1, 2)) & ~clipped, _windows(sample.noise)
    chosen = np.flatnonzero(usable)[:: len(windows) // _WINDOWS + 1]
    if not chosen.size:
        return 0.0
    power = _power(windows[chosen]) / np.mean(sigmas[chosen] ** 2, (1, 2), keepdims=True)
    flank = (contrast >= _STOPPED) & (contrast <= max(_FLANK, float(contrast[~stopped].min())))
    passed = (
        power[:, flank].mean(1) * np.mean(contrast[stopped] ** 2) / np.mean(contrast[flank] ** 2)
    )
    excess = power[:, stopped].mean(1) - _SCATTER * passed
    return float(np.sqrt(max(np.quantile(excess, _BUSY), 0)))


def widest_blur(patches: Sequence[Array]) -> float:
    """Return the sigma in pixels of the widest Gaussian that the busiest parts can have passed."""
    windows = _windows(patches)
    windows = windows[np.isfinite(windows).all((1, 2))]
    if not len(windows):
        return np.inf
    power = _power(windows[np.argsort(np.ptp(windows, axis=(1, 2)))[-_WINDOWS:]]).mean(0)
    radii = np.hypot(np.fft.fftfreq(_SIDE)[:, None], np.fft.rfftfreq(_SIDE)).ravel()
    rings = np.round(radii * _SIDE).astype(int)
    profile = (np.bincount(rings, power.ravel()) / np.bincount(rings))[2 : _SIDE // 2 + 1]
    waves = 2 * np.pi * np.arange(2, _SIDE // 2 + 1) / _SIDE
    # Only rings that clear the noise count. Each is compared with the coarser ones.
    clear = np.flatnonzero(profile > _CLEAR * profile.min())
    falls = [
        np.max(np.log(profile[: k - 1] / profile[k]) / (waves[k] ** 2 - waves[: k - 1] ** 2))
        for k in clear[clear > 2]
    ]
    return float(np.sqrt(max(min(falls, default=np.inf) - 1 / 12, 0)))  # less the pixel's own


def _windows(patches: Sequence[Array]) -> Array:
    squares = [
        patch[top : top + _SIDE, left : left + _SIDE]
        for patch in patches
        for top in range(0, len(patch) - _SIDE + 1, _SIDE)
        for left in range(0, patch.shape[1] - _SIDE + 1, _SIDE)
    ]
    return np.reshape(squares, (-1, _SIDE, _SIDE))


def _power(windows: Array) -> Array:
    """Return each window's power spectrum, in which white noise has its variance."""
    taper = np.hanning(_SIDE + 2)[1:-1]
    centred = windows - windows.mean((1, 2), dtype=float, keepdims=True)
    tapered = centred * np.outer(taper, taper) / np.mean(taper**2)
    return np.asarray(np.abs(np.fft.rfft2(tapered, norm="ortho")) ** 2 + 1e-300)


def _contrast(degradation: Degradation, grid: Grid) -> Image:
    """Return the greatest contrast at each frequency of a window, and at its neighbours."""
    cycles = np.fft.fftfreq(_SIDE)
    both = np.concatenate([cycles, cycles - np.where(cycles < 0, -1, 1)])
    contrast = degradation.footprint(grid).contrast(both, both)
    # Detail beyond the input's grid comes back as aliases, unless the output lacks it too.
    aliases = [np.array([1, scale > 1]) for scale in grid.scale]
    contrast = np.einsum("a,aybx,b->yx", aliases[0], contrast.reshape(2, _SIDE, 2, -1), aliases[1])
    for axis in (0, 1):
        contrast = np.max([np.roll(contrast, shift, axis) for shift in (-1, 0, 1)], 0)
    return np.asarray(contrast[:, : _SIDE // 2 + 1])
