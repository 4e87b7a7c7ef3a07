"""The normal equations of any number of frames, at a cost that does not depend on that number.

Over the width of a PSF, motion is a shift, and so commutes with the blur. Every pixel of every
frame is then a sample of one blurred image, at its own place. That image is a quadratic B-spline
whose coefficients are `K x`, so a frame's `H` is `S K`, where `S` evaluates the spline. The frames
are summed into `S' V S`, a 5 x 5 stencil that varies from pixel to pixel, and `S' V y`. No frame is
ever resampled.
"""

import numpy as np
from scipy import ndimage

from srr_core import Array, Degradation, Grid, Image, as_image, compiled
from srr_plugins.degradations.convolution import psf_operator

_POLE = 8**0.5 - 3
_PREFILTER = _POLE ** np.abs(np.arange(-3, 4))
"""Turns samples into a quadratic B-spline's coefficients, once it is scaled to sum 1."""

_TAPS = 13  # of the stencil: itself, and the neighbours that follow. It is symmetric.
_u, _f = np.uint64, np.float32


def point_spread(degradation: Degradation, grid: Grid) -> tuple[Array, Array]:
    """Return one input pixel's weights on the output grid, and its offset from their middle."""
    radii = np.ceil(degradation.reach(grid.scale)).astype(int) + 1
    footprint = degradation.footprint(grid)
    centre = np.array([-footprint.offsets(axis)[0] for axis in (0, 1)])
    middle = np.floor(centre).astype(int)
    padded = np.pad(footprint.weights, [(radius, radius) for radius in radii])
    return padded[*map(slice, middle, middle + 2 * radii + 1, strict=True)], centre - middle


class Samples:
    """The pixels of frames that lie on the output pixels of `grid`."""

    def __init__(self, degradation: Degradation, grid: Grid) -> None:
        psf, offset = point_spread(degradation, grid)
        kernel = np.pad(psf.astype(float), 3)
        for axis in (0, 1):
            kernel = ndimage.convolve1d(
                kernel, _PREFILTER / _PREFILTER.sum(), axis, mode="constant"
            )
        self._blur = psf_operator(kernel[::-1, ::-1], Grid.of(grid.fine_shape, 1))
        self._scale = as_image(grid.scale)[:, None, None]
        self._origin = as_image(grid.offset - offset - [s.start for s in grid.fine])[:, None, None]
        # Pixel by pixel while it is summed, which keeps each sample's writes in the cache.
        self._sums = np.zeros((*grid.fine_shape, _TAPS + 1), np.float32)

    def add(self, coords: Array, values: Array, weight: Array) -> None:
        """Add pixels that lie at `coords`, in the reference frame's input pixels."""
        rows, cols = as_image(coords * self._scale + self._origin).reshape(2, -1)
        _add(rows, cols, as_image(values).ravel(), as_image(weight).ravel(), self._sums)

    def finished(self) -> Samples:
        """Lay the sums out for solving, after which nothing can be added."""
        self._sums = as_image(np.moveaxis(self._sums, -1, 0))
        return self

    def normal(self, image: Image) -> Image:
        """Return `H' V H image`."""
        return self._blur.adjoint(_apply(self._sums, self._blur.forward(image)))

    def back_projected_residual(self, image: Image) -> Image:
        """Return `H' V (y - H image)`."""
        return self._blur.adjoint(self._sums[-1] - _apply(self._sums, self._blur.forward(image)))

    def bound(self, ones: Image) -> Image:
        """Return an upper bound of the absolute row sums of `H' V H`."""
        magnitude = self._blur.magnitude()
        return magnitude.adjoint(_apply(self._sums, magnitude.forward(ones)))


@compiled
def _add(rows: Array, cols: Array, values: Array, weight: Array, sums: Array) -> None:
    height, width, depth = sums.shape
    flat, basis = sums.ravel(), np.empty(9, np.float32)
    for n in range(len(values)):
        if not (weight[n] > 0 and 0.5 <= rows[n] < height - 1.5 and 0.5 <= cols[n] < width - 1.5):
            continue
        top, left = int(rows[n] - 0.5), int(cols[n] - 0.5)
        along_y, along_x = _spline(rows[n] - _f(top + 1)), _spline(cols[n] - _f(left + 1))
        for i in range(3):
            for j in range(3):
                basis[3 * i + j] = along_y[i] * along_x[j]
        for a in range(9):
            at, share = _u(((top + a // 3) * width + left + a % 3) * depth), weight[n] * basis[a]
            flat[at + _u(_TAPS)] += share * values[n]
            for b in range(a, 9):
                flat[at + _u(5 * (b // 3 - a // 3) + b % 3 - a % 3)] += share * basis[b]


@compiled
def _spline(t: np.float32) -> tuple[np.float32, np.float32, np.float32]:
    """Return the weights of three coefficients, at `t` from the middle one."""
    half = _f(0.5)
    return half * (half - t) ** 2, _f(0.75) - t * t, half * (half + t) ** 2


@compiled
def _apply(sums: Array, image: Array) -> Array:
    """Multiply by the stencil. Taps that would pass the end of a row are 0."""
    width, size, source = image.shape[1], image.size, image.ravel()
    out, stencil = np.zeros(size, np.float32), sums.reshape(len(sums), size)
    for start in range(0, size, 1024):
        for i in range(_u(start), _u(min(start + 1024, size))):
            out[i] += stencil[0, i] * source[i]
        for tap in range(1, _TAPS):
            step = (tap + 2) // 5 * width + (tap + 2) % 5 - 2
            first, count = _u(start), _u(max(min(1024, size - step - start), 0))
            other, taps = _u(start + step), stencil[tap]
            for i in range(count):
                out[first + i] += taps[first + i] * source[other + i]
            for i in range(count):
                out[other + i] += taps[first + i] * source[first + i]
    return out.reshape(image.shape)
