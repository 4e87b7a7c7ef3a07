"""Local means, from which alignment and trust are computed."""

import math
from functools import lru_cache

import numpy as np

from srr_core import Array, Image, as_image, compiled, mirrored

_u = np.uint64  # Numba vectorises a loop only if its indices cannot be negative.


def smooth(image: Array, sigma: float) -> Image:
    """Return the Gaussian mean around each pixel, with the image mirrored at its edges."""
    out = np.empty(image.shape, np.float32)
    _smooth(as_image(image), *_plan(image.shape, sigma), out)
    return out


def median(images: Array) -> Array:
    """Return the median of the medians of the rows of each 3 x 3 neighbourhood."""
    for _ in range(2):
        padded = np.concatenate([images[..., :1], images, images[..., -1:]], -1)
        a, b, c = padded[..., :-2], images, padded[..., 2:]
        images = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)).swapaxes(-1, -2)
    return as_image(images)


def eroded(image: Array) -> Image:
    """Return the minimum of each 3 x 3 neighbourhood, many times faster than SciPy does."""
    padded = np.pad(image, 1, "edge")
    rows = np.minimum(np.minimum(padded[:-2], padded[1:-1]), padded[2:])
    return as_image(np.minimum(np.minimum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:]))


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
    """Return the taps from the middle outwards, and the mirrored rows and columns."""
    radius = 3 * math.ceil(sigma)
    distance = np.arange(radius + 1)
    taps = np.exp(-0.5 * (distance / sigma) ** 2) * (distance <= math.ceil(3 * sigma))
    rows, cols = (mirrored(np.arange(-radius, side + radius), side) for side in shape)
    return as_image(taps / (2 * taps.sum() - 1)), rows, cols


@compiled
def _smooth(image: Array, taps: Array, rows: Array, cols: Array, out: Array) -> None:
    """Alignment calls this a thousand times, and SciPy's filter takes ten times as long."""
    height, width = image.shape
    radius, line = len(taps) - 1, np.empty(len(cols), np.float32)
    source, flat, starts, steps = image.ravel(), out.ravel(), rows * width, np.arange(len(cols))
    for i in range(height):
        _mix(line, radius, source, starts, i + radius, taps, width)
        for j in range(radius):
            line[j], line[-1 - j] = line[radius + cols[j]], line[radius + cols[-1 - j]]
        _mix(flat, i * width, line, steps, radius, taps, width)


@compiled
def _mix(
    out: Array, to: int, source: Array, starts: Array, middle: int, taps: Array, count: int
) -> None:
    """Sum the lines of `source` that begin at the `starts` around `middle`, six at a time."""
    o, centre, own = _u(to), _u(starts[middle]), taps[0]
    for j in range(_u(count)):
        out[o + j] = own * source[centre + j]
    for k in range(1, len(taps), 3):
        p, a, b = taps[k], _u(starts[middle - k]), _u(starts[middle + k])
        q, c, d = taps[k + 1], _u(starts[middle - k - 1]), _u(starts[middle + k + 1])
        r, e, f = taps[k + 2], _u(starts[middle - k - 2]), _u(starts[middle + k + 2])
        for j in range(_u(count)):
            near = p * (source[a + j] + source[b + j]) + q * (source[c + j] + source[d + j])
            out[o + j] += near + r * (source[e + j] + source[f + j])
