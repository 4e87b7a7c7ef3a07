"""The operator of a three-dimensional PSF."""

import copy
import math

import numpy as np

from srr_core import Array, Grid, Image, Operator, Sample, as_image, compiled, cubic_kernel
from srr_plugins.degradations.sampling import cubic_sampler, off_middle

RIM_PLANES = 5
"""Input planes beyond each end of a stack that are solved for. The last stands for all the rest."""

MAX_RADII = (64, 48, 48)
"""How far from its middle a PSF is followed, in input voxels. It bounds the margins of tiles."""

_BLOCK = 512  # frequencies whose planes fit the processor's cache together
_ROUNDING = 1e-7  # of the PSF's sum: an imaginary part that float32 would not resolve
_CACHED_PIXELS = 130_000  # transformed at once


def z_step(sample: Sample) -> float | None:
    """Return the distance between a volume's input planes in micrometres, if it is known."""
    return sample.pixel_size[0] if sample.pixel_size and len(sample.pixel_size) == 3 else None


def volume_reach(psf: Array, scale: tuple[float, ...]) -> tuple[float, ...]:
    """Return how far `VolumeConvolution` needs a region to go on, in output voxels."""
    z, y, x = (
        (side - 1) / 2 + 1.5 * (zoom != 1) for side, zoom in zip(psf.shape, scale, strict=True)
    )
    return min(z, RIM_PLANES * max(scale[0] / 2, 1)), y, x


class VolumeConvolution(Operator):
    """Convolution with a PSF on the output grid, centred on its middle, and then sampling.

    Each plane is convolved by the FFT, and the planes are summed directly. So nothing wraps
    around along z, and a PSF may be deeper than the region, whose outermost planes then go on
    for ever. Planes that no sample falls on are skipped.
    """

    def __init__(self, psf: Array, grid: Grid) -> None:
        from scipy import fft

        self._psf, self._grid = psf, grid
        depth, *sides = grid.fine_shape
        self._size = [fft.next_fast_len(int(n), True) for n in np.maximum(sides, psf.shape[1:])]
        placed = np.zeros((len(psf), *self._size), np.float32)
        placed[:, : psf.shape[1], : psf.shape[2]] = psf
        before = [(side - 1) // 2 for side in psf.shape]
        otf = fft.rfft2(np.roll(placed, (-before[1], -before[2]), (1, 2))).reshape(len(psf), -1)
        self._otf = _blocked(otf)
        dz, dy, dx = off_middle(psf)
        plane = Grid(grid.spans[1:], grid.scale[1:], grid.align)
        self._lateral = cubic_sampler(plane, dy, dx) if plane.area > 1 or dy or dx else None
        self._axial = _interpolation(grid.centres(0) + dz, depth)
        planes = np.arange(depth)[:, None]
        self._sources = (planes + before[0] - np.arange(len(psf))).clip(0, depth - 1)
        self._input_planes = np.arange(grid.shape[0])
        self._keep(slice(None))

    def forward(self, fine: Image) -> Image:
        """Return `H fine`."""
        planes = self._convolve(fine, False)
        if self._lateral:
            planes = np.stack(list(map(self._lateral.forward, planes)))
        coarse = np.zeros(self._grid.shape, np.float32)
        coarse[self._input_planes] = _along_z(self._axial, planes)
        return coarse

    def adjoint(self, coarse: Image) -> Image:
        """Return `H' coarse`."""
        planes = _along_z(self._axial.T, coarse[self._input_planes])
        if self._lateral:
            planes = np.stack(list(map(self._lateral.adjoint, planes)))
        return self._convolve(planes, True)

    def where(self, weight: Image) -> Operator:
        """Return this operator without the planes at either end that have no weight."""
        twin, planes = copy.copy(self), np.flatnonzero(weight[self._input_planes].any((1, 2)))
        if len(planes):
            twin._keep(slice(planes[0], planes[-1] + 1))
        return twin

    def magnitude(self) -> Operator:
        """Return a bound of `abs(H)`."""
        signed = self._psf.min() < 0
        twin = VolumeConvolution(np.abs(self._psf), self._grid) if signed else copy.copy(self)
        twin._axial = np.abs(twin._axial)
        if twin._lateral:
            twin._lateral = twin._lateral.magnitude()
        return twin

    def _keep(self, some: slice) -> None:
        """Keep only some of the input planes, and the output planes that they sample."""
        sampled = self._axial[some].any(0)
        self._input_planes, self._sources = self._input_planes[some], self._sources[sampled]
        self._axial = self._axial[some, sampled]
        planes, taps = np.indices(self._sources.shape)
        self._sums = (
            _by_plane(planes, taps, self._sources, len(planes)),
            _by_plane(self._sources, taps, planes, self._grid.fine_shape[0]),
        )

    def _convolve(self, volume: Image, adjoint: bool) -> Image:
        from scipy import fft

        (height, width), (rows, cols) = self._size, self._grid.fine_shape[1:]
        some = max(_CACHED_PIXELS // (height * width), 1)
        spectra = np.empty((len(volume), height, width // 2 + 1), np.complex64)
        padded = np.zeros((some, rows, width), np.float32)
        for k in range(0, len(volume), some):
            part = spectra[k : k + some]
            padded[: len(part), :, :cols] = volume[k : k + some]
            part[:, :rows], part[:, rows:] = fft.rfft(padded[: len(part)]), 0
            part[:] = fft.fft(part, None, 1, overwrite_x=True)
        starts, taps, sources = self._sums[adjoint]
        mixed = np.empty((len(starts) - 1, *spectra.shape[1:]), np.complex64)
        _mix(_floats(spectra), _floats(mixed), self._otf, starts, taps, sources, adjoint)
        out = np.empty((len(mixed), rows, cols), np.float32)
        for k in range(0, len(mixed), some):
            lines = fft.ifft(mixed[k : k + some], None, 1, overwrite_x=True)[:, :rows]
            out[k : k + some] = fft.irfft(lines, width)[..., :cols]
        return out


def _floats(spectra: Array) -> Array:
    return spectra.reshape(len(spectra), -1).view(np.float32)


def _blocked(otf: Array) -> Array:
    """Return the planes' spectra as (block, real or imaginary part, plane, frequency).

    A PSF that is symmetric about its axis has no imaginary part, which halves the work.
    A last plane of zeros fills up the groups in `_mix`.
    """
    symmetric = np.abs(otf.imag).max() < _ROUNDING * np.abs(otf[:, 0]).sum()
    parts = [otf.real] if symmetric else [otf.real, otf.imag]
    padded = np.pad(parts, [(0, 0), (0, 1), (0, -otf.shape[1] % _BLOCK)])
    return as_image(np.moveaxis(padded.reshape(len(parts), len(otf) + 1, -1, _BLOCK), 2, 0))


def _by_plane(planes: Array, taps: Array, sources: Array, count: int) -> tuple[Array, Array, Array]:
    """Sort products by the plane that they add to.

    Return the index of each plane's first product, and every product's tap and source.
    """
    order = np.argsort(planes, None, stable=True)
    starts = np.searchsorted(planes.flat[order], np.arange(count + 1))
    return starts, taps.flat[order], sources.flat[order]


@compiled
def _mix(
    spectra: Array, mixed: Array, otf: Array, starts: Array, taps: Array, sources: Array,
    conjugate: bool,
) -> None:  # fmt: skip
    """Set each plane of `mixed` to the sum of its products `otf[taps[n]] * spectra[sources[n]]`."""
    parts, blank, sign = otf.shape[1], otf.shape[2] - 1, np.float32(-1 if conjugate else 1)
    # The real and imaginary rows of each spectrum, and then of i times it.
    given = np.zeros((parts, len(spectra), 2, _BLOCK), np.float32)
    total = np.zeros((2, _BLOCK), np.float32)
    for block in range(len(otf)):
        first = 2 * block * _BLOCK
        count = min(_BLOCK, (spectra.shape[1] - first) // 2)
        for k in range(len(spectra)):
            line = spectra[k, first:]
            for i in range(count):
                given[0, k, 0, i], given[0, k, 1, i] = line[2 * i], line[2 * i + 1]
            for i in range(count * (parts - 1)):
                given[1, k, 0, i], given[1, k, 1, i] = -sign * line[2 * i + 1], sign * line[2 * i]
        for k in range(len(mixed)):
            total[:], last = 0, starts[k + 1] - 1
            for part in range(parts):
                h, x = otf[block, part], given[part]
                # Four products at once, since loading and storing the total is most of the work.
                for n in range(starts[k], last + 1, 4):
                    a, p = taps[n], sources[n]
                    b, q = (taps[n + 1], sources[n + 1]) if n + 1 <= last else (blank, p)
                    c, r = (taps[n + 2], sources[n + 2]) if n + 2 <= last else (blank, p)
                    d, s = (taps[n + 3], sources[n + 3]) if n + 3 <= last else (blank, p)
                    for i in range(_BLOCK):
                        for j in range(2):
                            total[j, i] += (
                                h[a, i] * x[p, j, i] + h[b, i] * x[q, j, i]
                                + h[c, i] * x[r, j, i] + h[d, i] * x[s, j, i]
                            )  # fmt: skip
            line = mixed[k, first:]
            for i in range(count):
                line[2 * i], line[2 * i + 1] = total[0, i], total[1, i]


def _interpolation(places: Array, size: int) -> Array:
    """Return the matrix that interpolates a line at `places`, cubically, repeating its ends."""
    near = np.floor(places.round(6)).astype(int)[:, None] + np.arange(-1, 3)
    matrix = np.zeros((len(places), size), np.float32)
    index = np.arange(len(places))[:, None], near.clip(0, size - 1)
    np.add.at(matrix, index, cubic_kernel(places.round(6)[:, None] - near))
    return matrix


def _along_z(matrix: Array, volume: Image) -> Image:
    identity = matrix.shape[0] == matrix.shape[1] and math.isclose(matrix.diagonal().min(), 1)
    return as_image(volume if identity else np.tensordot(matrix, volume, 1))
