"""Local means, from which alignment and trust are computed."""

import math
from functools import lru_cache

import numpy as np

from srr_core import Array, Image, as_image, compiled, mirrored


def smooth(image: Array, sigma: float) -> Image:
    """Return the Gaussian mean around each pixel, with the image mirrored at its edges."""
    out = np.zeros(image.shape, np.float32)
    _smooth(as_image(image), *_plan(image.shape, sigma), out)
    return out


class Window:
    """A Gaussian window in which each pixel counts by its weight."""

    def __init__(self, weight: Array, sigma: float) -> None:
        self._weight, self._sigma = as_image(weight), sigma
        self._total = smooth(self._weight, sigma) + np.float32(1e-12)

    def mean(self, image: Array) -> Image:
        """Return the weighted mean around each pixel, or 0 where nothing has weight."""
        return smooth(self._weight * image, self._sigma) / self._total

    def detail(self, image: Array) -> Image:
        """Return `image` less its local mean."""
        return as_image(image - self.mean(image))


@lru_cache(256)
def _plan(shape: tuple[int, int], sigma: float) -> tuple[Image, Array, Array]:
    reach = math.ceil(3 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    rows, cols = (mirrored(np.arange(-reach, side + reach), side) for side in shape)
    return as_image(taps / taps.sum()), rows, cols


@compiled
def _smooth(image: Array, taps: Array, rows: Array, cols: Array, out: Array) -> None:
    """Alignment calls this a thousand times, and SciPy's filter takes five times as long."""
    height, width = image.shape
    reach, line = len(taps) // 2, np.empty(len(cols), np.float32)
    middle = line[reach : reach + width]
    for i in range(height):
        middle[:] = 0
        for k in range(len(taps)):
            _add(middle, taps[k], image[rows[i + k]])
        for j in range(reach):
            line[j], line[-1 - j] = middle[cols[j]], middle[cols[-1 - j]]
        for k in range(len(taps)):
            _add(out[i], taps[k], line[k : k + width])


@compiled
def _add(total: Array, factor: np.float32, line: Array) -> None:
    for j in range(len(total)):
        total[j] += factor * line[j]
