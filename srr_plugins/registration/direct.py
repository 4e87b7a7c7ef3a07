"""Direct registration of two frames: Gauss-Newton on their pixels, from coarse to fine.

It is the inverse compositional algorithm, so all derivatives are the reference frame's, and are
computed once for all other frames.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from srr_core import Array, Image, as_image
from srr_plugins.registration.features import Homography
from srr_plugins.registration.warp import inside, interpolate, sampled
from srr_plugins.registration.windows import Window, smooth

MODELS = {"none": 0, "shift": 2, "similarity": 4, "homography": 8}
"""The number of parameters of each."""

_POINTS = 16_000  # on each level
_COARSEST_SIDE, _CORRELATED_SIDE = 20, 200
_STEPS = 8
_SIGNIFICANT = 4  # chi-square for each parameter
_CLUSTERS = 8  # along each side: parts of the image whose errors count as independent


@dataclass(frozen=True)
class Registration:
    """How a frame shows the reference: `frame(matrix @ p) = gain * reference(p) + offset`."""

    matrix: Array
    gain: float = 1.0
    offset: float = 0.0
    model: str = "homography"


def pyramid(image: Image, weight: Image) -> list[tuple[Image, Image]]:
    """Return smoothed images of halving sizes, each with the share of its pixels that is valid.

    Smoothing the first level too removes most of the aliasing, which would bias the motion.
    """
    valid = as_image(weight > 0)
    levels = [(Window(valid, 1).mean(image), smooth(valid, 1))]
    while min(levels[-1][0].shape) >= 2 * _COARSEST_SIDE:
        image, valid = (as_image(part[::2, ::2]) for part in levels[-1])
        levels.append((Window(valid, 0.87).mean(image), smooth(valid, 0.87)))
    return levels


class Template:
    """The reference frame, ready for others to be registered with it."""

    def __init__(self, image: Image, weight: Image) -> None:
        self.levels = pyramid(image, weight)
        self._points = [
            _Points(*level, weight[:: 2**k, :: 2**k]) for k, level in enumerate(self.levels)
        ]
        small = (k for k, (part, _) in enumerate(self.levels) if part.size <= _CORRELATED_SIDE**2)
        self._correlated = next(small, len(self.levels) - 1)
        self._spectrum = _spectrum(*self.levels[self._correlated]).conj()

    def register(self, levels: list[tuple[Image, Image]], start: Array | None) -> Registration:
        """Register a frame's pyramid, from a matrix or else from the best whole-pixel shift."""
        matrix, exposure = self._shift(levels) if start is None else start, (1.0, 0.0)
        for k in reversed(range(len(levels))):
            zoom = np.diag([2.0**k, 2.0**k, 1])
            fit = self._points[k].fit(*levels[k], np.linalg.inv(zoom) @ matrix @ zoom)
            matrix = zoom @ fit.matrix @ np.linalg.inv(zoom)
            if k == min(2, len(levels) - 1):  # Noise and aliasing hardly bias the exposure here.
                exposure = fit.gain, fit.offset
        return Registration(matrix, *exposure, fit.model)

    def _shift(self, levels: list[tuple[Image, Image]]) -> Array:
        image, valid = levels[self._correlated]
        size = 2 * np.array(image.shape)
        correlation = fft.irfft2(_spectrum(image, valid) * self._spectrum, size)
        matrix = np.eye(3)
        # In a blank or noisy field the peak is chance, and the frames most likely stand still.
        if correlation.max() > correlation[0, 0] + 4 * correlation.std():
            peak = np.array(np.unravel_index(correlation.argmax(), correlation.shape))
            matrix[:2, 2] = ((peak + size // 2) % size - size // 2) * 2**self._correlated
        return matrix


def _spectrum(image: Image, valid: Image) -> Array:
    """Return the padded spectrum of the detail, compressed so that no one bright thing decides."""
    detail = Window(valid, 3).detail(image) * (valid > 0.9)
    return np.asarray(fft.rfft2(np.sign(detail) * np.abs(detail) ** 0.5, 2 * np.array(image.shape)))


class _Points:
    """The steepest pixel in each cell of one level."""

    def __init__(self, image: Image, valid: Image, weight: Image) -> None:
        dy, dx = np.array(np.gradient(image))
        usable = np.pad(valid[2:-2, 2:-2] > 0.9, 2)
        cell = math.ceil(math.sqrt(image.size / _POINTS))
        steepness = np.pad(usable * (dy**2 + dx**2 + 1), [(0, -n % cell) for n in image.shape])
        cells = steepness.reshape(len(steepness) // cell, cell, -1, cell).swapaxes(1, 2)
        tops, lefts = np.nonzero(cells.any((2, 3)))
        within = np.divmod(cells[tops, lefts].reshape(len(tops), cell**2).argmax(1), cell)
        at = tops * cell + within[0], lefts * cell + within[1]
        self._at, self._values, self._slopes = as_image(at), image[at], np.array([dy[at], dx[at]])
        self._variance = 1 / (smooth(weight, 1) + np.float32(1e-12))[at]
        rows, cols = (a * _CLUSTERS // side for a, side in zip(at, image.shape, strict=True))
        self._clusters = rows * _CLUSTERS + cols

        # Parameters act on coordinates from -1 to 1, and each moves points by about one pixel.
        self._radius, middle = max(image.shape) / 2, (np.array(image.shape) - 1) / 2
        self._centring = np.array([[1, 0, -middle[0]], [0, 1, -middle[1]], [0, 0, self._radius]])
        (y, x), (dy, dx) = (self._at - middle[:, None]) / self._radius, self._slopes
        radial = dy * y + dx * x
        columns = dy, dx, dx * y - dy * x, radial, dy * y - dx * x, dy * x + dx * y
        self._jacobian = as_image([*columns, -radial * y, -radial * x])

    def fit(self, image: Image, valid: Image, matrix: Array) -> Registration:
        """Refine `matrix`, and return the simplest model that fits about as well."""
        for _ in range(_STEPS):
            coords = as_image(Homography(matrix).places(*self._at))
            seen = inside(coords, image.shape, 2) & (interpolate(valid, *coords) > 0.9)
            if seen.sum() < 30:
                return Registration(matrix)
            values = sampled(image, *coords)
            gain, offset = _exposure(self._values[seen], values[seen])
            residual = (values - offset) / gain - self._values
            # Aliasing leaves errors of a small part of the slope.
            noise = np.median((residual**2 / self._variance)[seen]) / 0.455 * self._variance
            variance = noise + 0.003 * (self._slopes**2).sum(0) + 1e-6
            weight = seen * variance / (variance + residual**2 / 9) ** 2
            step = self._solve(weight, residual, 8)
            matrix = matrix @ np.linalg.inv(self._matrix(step))
            if np.abs(step).max() < 0.005:
                break
        # Noise in the slopes overstates what they say, by the share that the frame does not have.
        steps = np.eye(2, dtype=np.float32)[..., None]
        ahead = [Homography(matrix).places(*self._at + s) for s in (*steps, *-steps)]
        y1, x1, y0, x0 = (interpolate(image, *at) for at in ahead)
        shared = np.sum(weight * self._slopes * [y1 - y0, x1 - x0]) / 2 / gain
        shared = np.clip(shared / (np.sum(weight * self._slopes**2) + 1e-12), 0, 1)
        inflation = self._inflation(weight, residual)
        if weight @ (values - self._values) ** 2 < weight @ residual**2 + 6 * inflation:
            gain, offset = 1.0, 0.0
        # The change of intensity that the motion makes, to first order.
        change = ((Homography(matrix).places(*self._at) - self._at) * self._slopes).sum(0) * seen
        for model, count in list(MODELS.items())[:-1]:
            parameters = self._solve(weight, change, count)
            loss = weight @ (change - parameters @ self._jacobian) ** 2
            if shared**2 * loss < _SIGNIFICANT * (8 - count) * inflation:
                return Registration(self._matrix(parameters), gain, offset, model)
        return Registration(matrix / matrix[2, 2], gain, offset)

    def _inflation(self, weight: Array, residual: Array) -> float:
        """Return by how much errors that neighbours share inflate the parameters' variance."""
        weighted = (self._jacobian * weight).astype(float)
        scores = np.array([np.bincount(self._clusters, row * residual) for row in weighted])
        spread = np.linalg.lstsq(weighted @ self._jacobian.T, scores @ scores.T)[0]
        return max(float(np.trace(spread)) / 8, 1)

    def _solve(self, weight: Array, change: Array, count: int) -> Array:
        """Return 8 parameters, of which the first `count` explain a change of intensity."""
        weighted = (self._jacobian[:count] * weight).astype(float)
        normal = weighted @ self._jacobian[:count].T
        # Damping holds what the image does not determine, such as a shift along stripes.
        normal += np.eye(count) * (1e-6 * np.trace(normal) + 1e-3)
        return np.pad(np.linalg.solve(normal, weighted @ change), (0, 8 - count))

    def _matrix(self, parameters: Array) -> Array:
        ty, tx, turn, zoom, stretch, shear, py, px = parameters / self._radius
        change = [
            [zoom + stretch, shear - turn, ty],
            [shear + turn, zoom - stretch, tx],
            [py, px, 0],
        ]
        return np.asarray(np.eye(3) + np.linalg.solve(self._centring, change @ self._centring))


def _exposure(reference: Array, frame: Array) -> tuple[float, float]:
    """Return gain and offset by matching robust moments, since noise would bias a regression.

    The weights treat both images alike, or they would favour pixels whose noise is low in one.
    """
    pair = np.array([reference, frame], float)[:, :: len(frame) // 4000 | 1]
    weight = np.ones(pair.shape[1])
    for _ in range(4):
        means = pair @ weight / weight.sum()
        centred = pair - means[:, None]
        sigmas = np.sqrt(centred**2 @ weight / weight.sum() + 0.25)
        ours, theirs = centred / sigmas[:, None]
        squares = (ours - theirs) ** 2
        weight = 1 / (1 + squares / (40 * np.median(squares) + 0.01 * (ours + theirs) ** 2 + 1e-9))
        weight **= 2
    gain = float(sigmas[1] / sigmas[0])
    return gain, float(means[1] - gain * means[0])
