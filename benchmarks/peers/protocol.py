"""The thesis's protocol: a 5 x 5 Gaussian of sigma 1, every second pixel, noise of 10."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

NOISE = 10
LINE = np.exp(-(np.arange(-2, 3) ** 2) / 2)
LINE /= LINE.sum()
PSF = np.outer(LINE, LINE)


@dataclass(frozen=True)
class Method:
    """A way to restore an observation, and the settings to try, the cheapest first."""

    name: str
    restore: Callable[..., np.ndarray]
    settings: tuple[dict, ...] = ({},)


def grid(**values):
    """Return every combination of the values. The first keyword varies slowest."""
    return tuple(dict(zip(values, v, strict=True)) for v in itertools.product(*values.values()))


# The primal step that suits each number of primal-dual steps is about 40 over it.
PRIMAL_DUAL = tuple(
    {**setting, "tau": round(40 / setting["steps"], 1)}
    for setting in grid(steps=(15, 20, 30), weight=(1.6, 1.75))
)


def observe(truth):
    """Return the observation, made without the package."""
    seen = ndimage.convolve(truth, PSF, mode="reflect")[::2, ::2]
    return (seen + np.random.default_rng(0).normal(0, NOISE, seen.shape)).astype(np.float32)


def spline(seen):
    """Interpolate, in the right phase."""
    shape = [2 * side for side in seen.shape]
    return ndimage.affine_transform(seen, [0.5, 0.5], output_shape=shape, mode="reflect")


def start(seen):
    """Return a first estimate for an iterative peer: smooth, in phase, and cheap."""
    enlarged = np.zeros([2 * side for side in seen.shape], np.float32)
    enlarged[::2, ::2] = seen
    enlarged[-1], enlarged[:, -1] = enlarged[-3], enlarged[:, -3]
    for axis in (0, 1):
        enlarged = ndimage.convolve1d(enlarged, np.array([1, 4, 6, 4, 1]) / 8, axis, mode="mirror")
    return enlarged


@cache
def camera_matrix(length):
    """Return the camera along one axis of `length` input pixels."""
    return ndimage.convolve1d(np.eye(2 * length, dtype=np.float32), LINE, 0, mode="reflect")[::2]


@cache
def _axis(length):
    return np.linalg.svd(camera_matrix(length), full_matrices=False)


def data_step(seen):
    """Return the closed form of `argmin |y - H x|^2 + |x - z|^2 / tau`, as a function of z, tau.

    It is for the peers that have none for blur with decimation, and is exact at the borders.
    It serves NumPy's and JAX's arrays alike.
    """
    (left, y_gains, rows), (right, x_gains, cols) = map(_axis, seen.shape)
    gains, measured = np.outer(y_gains, x_gains), left.T @ seen @ right

    def step(z, tau):
        miss = measured - gains * (rows @ z @ cols.T)
        return z + rows.T @ (miss * gains / (gains**2 + 1 / tau)) @ cols

    return step
