"""What a basis leaves out, as stationary random fields: fine detail, and broad lighting."""

import numpy as np
from scipy import fft

from srr_core import Array, compiled
from srr_plugins.priors.face.appearance import SIZE
from srr_plugins.priors.face.shapes import extent
from srr_plugins.priors.face.view import View

# Each field is a sum of Gaussian covariances: their widths in texels, and their amplitudes.
_FINE = np.array([0.7, 1.4, 2.8, 5.6]), np.array([0.3, 0.43, 0.6, 0.85])
_BROAD = np.array([11.0, 22, 44]), np.array([0.2, 0.4, 0.8])


class Fields:
    """Both fields on the canvas of a view that shows an object at `points`."""

    def __init__(self, view: View, points: Array) -> None:
        self._view, zoom = view, view.zoom
        self._shape = [zoom * fft.next_fast_len(2 * side // zoom + 1, True) for side in view.canvas]
        cell = np.array(view.pitch) / zoom * SIZE / extent(points)
        lags = [fft.fftfreq(n, 1 / n) * step for n, step in zip(self._shape, cell, strict=True)]
        self._transfer = fft.rfft2(view.footprint, self._shape)
        self._spectra = [_spectrum(lags, *field) for field in (_FINE, _BROAD)]
        power = np.abs(self._transfer) ** 2
        self._fine, self._broad = (
            fft.irfft2(spectrum * power, self._shape)[::zoom, ::zoom].copy()
            for spectrum in self._spectra
        )

    def add_covariance(self, out: Array, rows: Array, cols: Array, roughness: Array) -> None:
        """Add the pixels' covariance to a lower triangle. `roughness` scales the fine field."""
        _add(out, rows, cols, self._fine, self._broad, roughness)

    def fine(self, duals: Array) -> Array:
        """Return the fine field's covariance with the pixels, times an image of them."""
        return self._spread(duals, self._spectra[0])

    def broad(self, duals: Array) -> Array:
        """Return the broad field's covariance with the pixels, times an image of them."""
        return self._spread(duals, self._spectra[1])

    def _spread(self, duals: Array, spectrum: Array) -> Array:
        (height, width), zoom = self._view.canvas, self._view.zoom
        spaced = np.zeros(self._shape, np.float32)
        spaced[::zoom, ::zoom][: len(duals), : duals.shape[1]] = duals
        product = fft.rfft2(spaced) * self._transfer * spectrum
        return np.asarray(fft.irfft2(product, self._shape)[:height, :width])


def _spectrum(lags: list[Array], widths: Array, amplitudes: Array) -> Array:
    y, x = (fft.fft(np.exp(-0.5 * (lag / widths[:, None]) ** 2)).real.clip(0) for lag in lags)
    return np.asarray((y.T * amplitudes**2) @ x[:, : len(lags[1]) // 2 + 1], np.float32)


@compiled
def _add(out: Array, rows: Array, cols: Array, fine: Array, broad: Array, rough: Array) -> None:
    for i in range(len(rows)):
        for j in range(i + 1):
            y, x = rows[i] - rows[j], cols[i] - cols[j]
            out[i, j] += rough[i] * rough[j] * fine[y, x] + broad[y, x]
