"""The operator of a PSF that is given as an array."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from srr_core import Array, Filter, Grid, Image, Operator, Sampler, as_image, cubic_kernel
from srr_plugins.degradations.sampling import cubic_sampler, off_middle
from srr_plugins.degradations.volume import VolumeConvolution, volume_reach

MAX_SIDE = 1025
"""The most output pixels that a PSF may span."""

LOBES = 3
"""Of `lanczos`, on each side."""

MAX_DIRECT_TAPS = 160  # past this, the FFT is faster


def psf_operator(psf: Array, grid: Grid) -> Operator:
    """Return convolution with a PSF on the output grid, and then sampling.

    The PSF sums to 1 and is centred on its middle. Samples that fall between output pixels are
    interpolated cubically, which neither moves nor widens it.
    """
    if psf.ndim == 3:
        return VolumeConvolution(psf, grid)
    if _separable(psf):
        profiles = partial(_between, psf.sum(1)), partial(_between, psf.sum(0))
        return Sampler(grid, profiles, psf_reach(psf))
    if np.count_nonzero(psf) > MAX_DIRECT_TAPS and not any(scale % 1 for scale in grid.scale):
        return _decimating(psf, grid)
    return Chain(convolution(psf, grid.fine_shape), cubic_sampler(grid, *off_middle(psf)))


def _decimating(psf: Array, grid: Grid) -> Operator:
    """Return `psf_operator` at a whole scale, where all samples have the same taps."""
    first = []
    for axis, reach in enumerate(psf_reach(psf)):
        centre = grid.centres(axis)[0]
        places = np.arange(math.floor(centre - reach) + 1, centre + reach)
        psf = np.apply_along_axis(_between, axis, psf, centre - places)
        first.append(int(places[0]))
    return _Spectral(psf, first, grid.shape, [int(scale) for scale in grid.scale])


def measured_operator(psf: Array, fine: Array, grid: Grid) -> Operator:
    """Return `psf_operator(fine, grid)`, where `fine` is `psf` resampled from the input grid.

    Sampling through the resampling kernel, and then convolving the samples, comes to the same.
    The convolution then has `grid.area` times fewer pixels.
    """
    if psf.ndim == 3 or grid.area < 2 or psf.size <= MAX_DIRECT_TAPS or _separable(psf):
        return psf_operator(fine, grid)
    (dy, dx), (tall, wide) = off_middle(psf), grid.scale
    profiles = (lambda d: lanczos(d / tall + dy), lambda d: lanczos(d / wide + dx))
    sampler = Sampler(grid, profiles, ((LOBES + dy) * tall, (LOBES + dx) * wide))
    return Chain(
        sampler, convolution(psf, grid.shape), lambda: psf_operator(fine, grid).magnitude()
    )


def lanczos(distance: Array, lobes: int = LOBES) -> Array:
    """Return Lanczos's resampling kernel."""
    return np.asarray(np.sinc(distance) * np.sinc(distance / lobes) * (np.abs(distance) < lobes))


def _separable(psf: Array) -> bool:
    return bool(np.abs(np.outer(psf.sum(1), psf.sum(0)) - psf).sum() < 1e-5)


def psf_reach(psf: Array, scale: tuple[float, ...] = ()) -> tuple[float, ...]:
    """Return how far `psf_operator` sees, in output pixels. Only a volume's depends on `scale`."""
    if psf.ndim == 3:
        return volume_reach(psf, scale)
    return (psf.shape[0] - 1) / 2 + 2, (psf.shape[1] - 1) / 2 + 2


def trimmed(psf: Array, loss: float = 1e-6) -> Array:
    """Return `psf` with sum 1, less opposite rims that hold under `loss` of its light per axis."""
    for _ in range(psf.ndim):
        line = np.abs(psf).reshape(len(psf), -1).sum(1)
        rim = int(np.sum(np.cumsum(line + line[::-1]) < loss * line.sum()))
        psf = np.moveaxis(psf[rim : len(psf) - rim], 0, -1)
    return np.asarray(psf / psf.sum())


def _between(line: Array, distance: Array) -> Array:
    """Interpolate a line of taps, centred on its middle, at any distances."""
    place = distance + (len(line) - 1) / 2
    near = np.floor(place).astype(int)[..., None] + np.arange(-1, 3)
    values = np.pad(line, 1)[near.clip(-1, len(line)) + 1]
    return np.asarray((values * cubic_kernel(place[..., None] - near)).sum(-1))


class Chain(Operator):
    """One operator after another. `bound` makes a tighter magnitude than that of each in turn."""

    def __init__(
        self, first: Operator, second: Operator, bound: Callable[[], Operator] | None = None
    ) -> None:
        self._first, self._second, self._bound = first, second, bound

    def forward(self, fine: Image) -> Image:
        """Return `H fine`."""
        return self._second.forward(self._first.forward(fine))

    def adjoint(self, coarse: Image) -> Image:
        """Return `H' coarse`."""
        return self._first.adjoint(self._second.adjoint(coarse))

    def magnitude(self) -> Operator:
        """Return a bound of `abs(H)`."""
        if self._bound:
            return self._bound()
        return Chain(self._first.magnitude(), self._second.magnitude())


def convolution(psf: Array, shape: tuple[int, ...]) -> Operator:
    """Return the quickest convolution of images of `shape`. An even PSF lies half a pixel off."""
    if np.count_nonzero(psf) <= MAX_DIRECT_TAPS:
        return _Direct(psf)
    return _Spectral(psf[::-1, ::-1], [-(side // 2) for side in psf.shape], shape)


class _Direct(Operator):
    def __init__(self, psf: Array) -> None:
        self._psf, self._filter = psf, Filter(psf[::-1, ::-1])

    def forward(self, fine: Image) -> Image:
        return self._filter(fine)

    def adjoint(self, coarse: Image) -> Image:
        return self._filter.adjoint(coarse)

    def magnitude(self) -> Operator:
        return _Direct(np.abs(self._psf))


class _Spectral(Operator):
    """Correlation with `taps` by the FFT, at every `steps`th pixel, which gives images of `shape`.

    The first tap lies `first` pixels from each sample. The image is split into one phase for each
    place within a step, so the pixels between the samples are never computed. Only samples that
    see past an edge notice that the image wraps around.
    """

    def __init__(
        self, taps: Array, first: Sequence[int], shape: Sequence[int], steps: Sequence[int] = (1, 1)
    ) -> None:
        from scipy import fft

        self._taps, self._first, self._shape, self._steps = taps, first, shape, steps
        sides = np.maximum(shape, np.ceil(np.divide(taps.shape, steps)))
        self._size = [fft.next_fast_len(int(side), real=True) for side in sides]
        placed = np.zeros(np.multiply(self._size, steps), np.float32)
        placed[: taps.shape[0], : taps.shape[1]] = taps
        self._spectra = [fft.rfft2(part) for part in self._phases(np.roll(placed, first, (0, 1)))]
        self._conjugates = [spectrum.conj() for spectrum in self._spectra]

    def forward(self, fine: Image) -> Image:
        from scipy import fft

        total = np.zeros_like(self._spectra[0])
        for phase, spectrum in zip(self._phases(fine), self._conjugates, strict=True):
            total += fft.rfft2(phase, self._size) * spectrum
        return as_image(self._inverse(total))

    def adjoint(self, coarse: Image) -> Image:
        from scipy import fft

        given = fft.rfft2(coarse, self._size)
        fine = np.empty(np.multiply(self._shape, self._steps), np.float32)
        for phase, spectrum in zip(self._phases(fine), self._spectra, strict=True):
            phase[:] = self._inverse(given * spectrum)
        return fine

    def magnitude(self) -> Operator:
        if self._taps.min() >= 0:
            return self
        return _Spectral(np.abs(self._taps), self._first, self._shape, self._steps)

    def _phases(self, fine: Array) -> list[Array]:
        tall, wide = self._steps
        return [fine[top::tall, left::wide] for top, left in np.ndindex(tall, wide)]

    def _inverse(self, spectrum: Array) -> Array:
        from scipy import fft

        full = fft.irfft2(spectrum, self._size, overwrite_x=True)
        return np.asarray(full[: self._shape[0], : self._shape[1]])
