"""The operator of a PSF that is given as an array."""

from collections.abc import Callable
from functools import partial

import numpy as np

from srr_core import Array, Filter, Grid, Image, Operator, Sampler, as_image, cubic_kernel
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
    dy, dx = _off_middle(psf)
    sampler = Sampler(
        grid, (lambda d: cubic_kernel(d + dy), lambda d: cubic_kernel(d + dx)), (2.5, 2.5)
    )
    return Chain(convolution(psf, grid.fine_shape), sampler)


def measured_operator(psf: Array, fine: Array, grid: Grid) -> Operator:
    """Return `psf_operator(fine, grid)`, where `fine` is `psf` resampled from the input grid.

    Sampling through the resampling kernel, and then convolving the samples, comes to the same.
    The convolution then has `grid.area` times fewer pixels.
    """
    if psf.ndim == 3 or grid.area < 2 or psf.size <= MAX_DIRECT_TAPS or _separable(psf):
        return psf_operator(fine, grid)
    (dy, dx), (tall, wide) = _off_middle(psf), grid.scale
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


def _off_middle(psf: Array) -> list[float]:
    """Return how far off its middle a PSF is convolved, which the sampling must make up for."""
    return [(1 - side % 2) / 2 for side in psf.shape]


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
    return _Direct(psf) if np.count_nonzero(psf) <= MAX_DIRECT_TAPS else _Spectral(psf, shape)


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
    """Convolution by the FFT. Only pixels that see past an edge notice that it wraps around."""

    def __init__(self, psf: Array, shape: tuple[int, ...]) -> None:
        from scipy import fft

        self._psf, self._shape = psf, shape
        sides = np.maximum(shape, psf.shape)
        self._size = [fft.next_fast_len(int(side), real=True) for side in sides]
        placed = np.zeros(self._size, np.float32)
        placed[: psf.shape[0], : psf.shape[1]] = psf
        centred = np.roll(placed, [-((side - 1) // 2) for side in psf.shape], (0, 1))
        self._spectrum = fft.rfft2(centred)

    def forward(self, fine: Image) -> Image:
        return self._multiply(fine, self._spectrum)

    def adjoint(self, coarse: Image) -> Image:
        return self._multiply(coarse, self._spectrum.conj())

    def magnitude(self) -> Operator:
        return self if self._psf.min() >= 0 else _Spectral(np.abs(self._psf), self._shape)

    def _multiply(self, image: Image, spectrum: Array) -> Image:
        from scipy import fft

        product = fft.rfft2(image, self._size)
        product *= spectrum
        full = fft.irfft2(product, self._size, overwrite_x=True)
        return as_image(full[: self._shape[0], : self._shape[1]])
