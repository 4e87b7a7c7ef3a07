"""What the network is shown of a volume. Training and solving both come through here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from srr_core import Array, DataTerm, Degradation, Grid, Image, as_image, compiled
from srr_plugins.solvers.richardson_lucy import coverage, from_flat, iterates

CHANNELS, PSF_NUMBERS = 9, 11
GATED = 4
"""How many maps, from the second on, are changes to the estimate that the network may mix in."""

_ALIGNMENT = (2, 8, 8)  # The network's coarsest voxel, which must lie alike in every tile.
_STOPS = (0.08, 0.22, 0.5, 1.0)  # shares of all the steps, after which the estimate is kept
_STEPS = (8, 32)
_CONTRASTS, _EFFORTS = (0.25, 4), (0.75, 1.25)
_NETWORK_STEPS = 12  # that take as long as the network, for reports of progress
_MAX_MAP = 6  # the value that differences are compressed towards
_WINDOW = (5, 7, 7)  # of local means, in blocks of 2 x 2 voxels


def describe_psf(degradation: Degradation, grid: Grid, contrast: float = 1) -> tuple[Image, int]:
    """Return the numbers by which the network knows a PSF at the scale of `grid`, and its steps.

    The more of its light is haze, the more slowly Richardson-Lucy converges. The more `contrast`
    a stack has over its noise, the further it pays to go.
    """
    psf = degradation.footprint(grid).weights.astype(float)
    energy, core = np.sum(psf**2), np.sum(psf * (psf / psf.max() / 0.2).clip(0, 1))
    z, y, x = (
        np.array([np.sum((psf - np.roll(psf, lag, axis)) ** 2) / energy for lag in (1, 2, 4)])
        for axis in range(3)
    )
    effort = np.interp(math.log(contrast + 1e-9), np.log(_CONTRASTS), _EFFORTS)
    steps = round(min(effort * float(np.clip(5 / core, *_STEPS)), _STEPS[1]))
    positive = [*z, *(y + x) / 2, (300 * energy) ** 0.5, 3 * core, steps / 16, grid.scale[0]]
    return as_image(np.log([*positive, math.sqrt(grid.scale[1] * grid.scale[2])])), steps


@dataclass(frozen=True)
class Features:
    """The network's input. The result is `base + amplitude * correction`, above the floor."""

    maps: Image
    """(planes, `CHANNELS`, rows, columns), as `_normalise` lists them."""
    base: Image
    """The Richardson-Lucy estimate that the network corrects."""
    amplitude: Image
    """The local contrast, or the voxel's own light and noise if that is less.

    So the network's errors beside a bright object are a share of the little light that is there.
    """
    box: tuple[slice, ...]
    """Where the data are on the output grid. `unpadded` is the same part of the arrays above."""
    unpadded: tuple[slice, ...]
    last: Image
    """The last estimate on the whole grid, with the light from beyond the data."""


def features(
    data: DataTerm,
    interpolated: Image,
    noise: float | Image,
    floor: float,
    steps: int,
    report: Callable[[float], object] = lambda done: None,
) -> Features:
    """Run Richardson-Lucy, and return some of its estimates, locally normalised."""
    measured = _measured(data)
    box = data.grid.fine_slices(measured)
    padding = [(s.start % n, -s.stop % n) for s, n in zip(measured.fine, _ALIGNMENT, strict=True)]

    def cut(volume: Image) -> Image:
        return np.pad(volume[box], padding, "reflect") if np.any(padding) else volume[box]

    seen, stops = coverage(data), [math.ceil(share * steps) for share in _STOPS]
    depth, *plane = np.sum(padding, 1) + measured.fine_shape
    maps = np.empty((depth, CHANNELS, *plane), np.float32)
    light = interpolated - np.float32(floor)
    maps[:, 5], maps[:, 6] = cut(light), 4 * (cut(seen) - 1)
    light = from_flat(data, seen, light, floor)
    for step, estimate in enumerate(islice(iterates(data, seen, light, floor), steps + 1)):
        report(step / (steps + _NETWORK_STEPS))
        if step in stops:
            maps[:, (1, 2, 0, 3)[stops.index(step)]] = cut(estimate)

    base = maps[:, 0].copy()
    mean, amplitude = _local_mean(base), np.empty_like(base)
    sigma = _local_mean(cut(noise)) if isinstance(noise, np.ndarray) else np.full_like(mean, noise)
    level = _doubled(mean)
    spread = _local_mean(np.abs(base - level)) + sigma / 2
    _normalise(maps, amplitude, base, level, _doubled(spread), _doubled(sigma))
    for logged in (maps[:, 0], maps[:, 7], maps[:, 8]):  # NumPy vectorises this, and Numba not.
        np.log(logged, logged)
    maps[:, 0] *= 2 * np.sign(base - level)
    maps[:, 7:] /= 2
    unpadded = tuple(slice(before, -after or None) for before, after in padding)
    return Features(maps, base, amplitude, box, unpadded, estimate)


@compiled
def _normalise(
    maps: Array, amplitude: Array, base: Array, level: Array, spread: Array, sigma: Array
) -> None:
    """Fill `amplitude`, and turn `maps` into the following, but for logarithms of 0, 7 and 8.

    0: the base less its local mean, over the spread, compressed by arcsinh.
    1 to 3: the other estimates less the base. 4: the base's second difference along z.
    5: the stack less that mean. 6: the coverage. 7: the spread over the noise.
    8: the voxel's own light and noise, over the spread.
    """
    one, two = np.float32(1), np.float32(2)
    for z in range(len(base)):
        own, mean, width = base[z].ravel(), level[z].ravel(), spread[z].ravel()
        noise, scale = sigma[z].ravel(), amplitude[z].ravel()
        out = maps[z].reshape(CHANNELS, -1)
        for i in range(len(own)):
            half = abs(own[i] - mean[i]) / (two * width[i])
            root, light = np.sqrt(one + half * half), own[i] + two * noise[i]
            out[0, i], out[7, i], out[8, i] = half + root, width[i] / noise[i], light / width[i]
            scale[i] = min(width[i] * root, light)
        before, after = base[max(z - 1, 0)].ravel(), base[min(z + 1, len(base) - 1)].ravel()
        for i in range(len(own)):
            out[4, i] = before[i] + after[i] - own[i]
            out[5, i] = (out[5, i] - mean[i]) / (width[i] + noise[i])
        for k in range(1, 5):
            for i in range(len(own)):
                out[k, i] = two * (out[k, i] - own[i]) / scale[i]
        for k in range(1, 6):
            for i in range(len(own)):
                out[k, i] /= np.sqrt(one + (out[k, i] / np.float32(_MAX_MAP)) ** 2)


def _measured(data: DataTerm) -> Grid:
    """Return the least box that holds all voxels that have a weight."""
    weighted, spans = data.weight > 0, []
    for span, others in zip(data.grid.spans, ((1, 2), (0, 2), (0, 1)), strict=True):
        first, last = np.flatnonzero(weighted.any(others))[[0, -1]]
        spans.append(span[first : last + 1])
    return data.grid.over(*spans)


def _local_mean(volume: Image) -> Image:
    """Return the mean about each block of 2 x 2 voxels."""
    from scipy import ndimage

    pairs = volume[:, ::2] + volume[:, 1::2]
    return as_image(ndimage.uniform_filter((pairs[..., ::2] + pairs[..., 1::2]) / 4, _WINDOW))


def _doubled(blocks: Array) -> Image:
    return as_image(blocks.repeat(2, 2).repeat(2, 1))
