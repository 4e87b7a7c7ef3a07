"""The operator of a PSF that is given as an array on the output grid."""

from __future__ import annotations

from functools import partial

import numpy as np

from srr_core import Array, Filter, Grid, Image, Operator, Sampler, as_image, keys

MOST_SIDE = 1025
"""The most output pixels that a PSF may span."""

_MOST_DIRECT_TAPS = 160  # past this, the FFT is faster


def psf_operator(psf: Array, grid: Grid) -> Operator:
    """Return convolution with `psf`, which sums to 1 and is centred on its middle, then sampling.

    Samples that fall between output pixels are interpolated bicubically, which neither moves
    nor widens the PSF.
    """
    column, row = psf.sum(1), psf.sum(0)
    if np.abs(np.outer(column, row) - psf).sum() < 1e-5:
        profiles = partial(_between, column), partial(_between, row)
        return Sampler(grid, profiles, psf_reach(psf))
    # An even PSF is convolved half a pixel off its middle, and the samples make up for that.
    down, across = ((1 - side % 2) / 2 for side in psf.shape)
    sampler = Sampler(grid, (lambda d: keys(d + down), lambda d: keys(d + across)), (2.5, 2.5))
    return Convolution(psf, sampler, grid.fine_shape)


def psf_reach(psf: Array) -> tuple[float, float]:
    """Return how far `psf_operator` sees, in output pixels."""
    return (psf.shape[0] - 1) / 2 + 2, (psf.shape[1] - 1) / 2 + 2


def trimmed(psf: Array, loss: float = 1e-6) -> Array:
    """Return `psf` with sum 1, less opposite rims that hold under `loss` of its light per axis."""
    for _ in range(2):
        line = np.abs(psf).sum(1)
        rim = int(np.sum(np.cumsum(line + line[::-1]) < loss * line.sum()))
        psf = psf[rim : len(psf) - rim].T
    return np.asarray(psf / psf.sum())


def _between(line: Array, distance: Array) -> Array:
    """Interpolate a line of taps, centred on its middle, at any distances."""
    place = distance + (len(line) - 1) / 2
    near = np.floor(place).astype(int)[..., None] + np.arange(-1, 3)
    values = np.pad(line, 1)[near.clip(-1, len(line)) + 1]
    return np.asarray((values * keys(place[..., None] - near)).sum(-1))


class Convolution(Operator):
    """Convolution with a PSF that is not separable, followed by a sampler."""

    def __init__(self, psf: Array, sampler: Operator, shape: tuple[int, int]) -> None:
        self._psf, self._sampler, self._shape = psf, sampler, shape
        self._filter = (
            Filter(psf[::-1, ::-1]) if np.count_nonzero(psf) <= _MOST_DIRECT_TAPS else None
        )
        if self._filter is None:
            from scipy import fft

            sides = np.maximum(shape, psf.shape)
            self._size = [fft.next_fast_len(int(side), real=True) for side in sides]
            placed = np.zeros(self._size, np.float32)
            placed[: psf.shape[0], : psf.shape[1]] = psf
            centred = np.roll(placed, [-((side - 1) // 2) for side in psf.shape], (0, 1))
            self._spectrum = fft.rfft2(centred)

    def forward(self, fine: Image) -> Image:
        """Return `H fine`."""
        blurred = self._filter(fine) if self._filter else self._multiply(fine, self._spectrum)
        return self._sampler.forward(blurred)

    def adjoint(self, coarse: Image) -> Image:
        """Return `H' coarse`."""
        spread = self._sampler.adjoint(coarse)
        if self._filter:
            return self._filter.adjoint(spread)
        return self._multiply(spread, self._spectrum.conj())

    def magnitude(self) -> Operator:
        """Return the product of both factors' magnitudes."""
        return Convolution(np.abs(self._psf), self._sampler.magnitude(), self._shape)

    def _multiply(self, image: Image, spectrum: Array) -> Image:
        from scipy import fft

        product = fft.rfft2(image, self._size)
        product *= spectrum
        full = fft.irfft2(product, self._size, overwrite_x=True)
        return as_image(full[: self._shape[0], : self._shape[1]])
