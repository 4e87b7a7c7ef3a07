"""What the network is shown of a volume. Training and solving both come through here."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from srr_core import Array, DataTerm, Grid, Image, Operator, as_image
from srr_plugins.solvers.richardson_lucy import coverage, iterates

CHANNELS, PSF_NUMBERS = 8, 11

_ALIGNMENT = 4  # The network halves y and x twice, and must do so alike in every tile.
_STOPS = (0.08, 0.27, 0.58, 1.0)  # shares of all the steps, after which the estimate is kept
_STEPS = (8, 26)
_NETWORK_STEPS = 12  # that take as long as the network, for reports of progress
_WINDOW, _FLUX_WINDOW = (5, 7, 7), (15, 15, 15)  # of local means, in blocks of 2 x 2 voxels
_MAX_FLUX_CHANGE = 0.05  # of a voxel's light
_DARK = 0.1  # of the spread: where there is less light, the network's volume counts for under half


def describe_psf(
    operator: Callable[[Grid], Operator], reach: Sequence[float], grid: Grid
) -> tuple[Image, int]:
    """Return the numbers by which the network knows a PSF at the scale of `grid`, and its steps.

    The more of its light is haze, the more slowly Richardson-Lucy converges.
    """
    sides = np.divide((16, *reach[1:]), grid.scale)
    grid = Grid.of([2 * math.ceil(side) + 3 for side in sides], grid.scale, grid.align)
    point = np.zeros(grid.shape, np.float32)
    point[tuple(side // 2 for side in grid.shape)] = 1
    psf = operator(grid).adjoint(point).astype(float)
    energy, core = np.sum(psf**2), np.sum(psf * (psf / psf.max() / 0.2).clip(0, 1))
    z, y, x = (
        np.array([np.sum((psf - np.roll(psf, lag, axis)) ** 2) / energy for lag in (1, 2, 4)])
        for axis in range(3)
    )
    steps = int(np.clip(round(6.5 / core), *_STEPS))
    positive = [*z, *(y + x) / 2, (300 * energy) ** 0.5, 3 * core, steps / 16, grid.scale[0]]
    return as_image(np.log([*positive, math.sqrt(grid.scale[1] * grid.scale[2])])), steps


@dataclass(frozen=True)
class Features:
    """The network's input, in which a value stands for `level + spread * sinh(value)`."""

    maps: Image
    """(planes, `CHANNELS`, rows, columns). The first is the estimate that the network corrects."""
    level: Image
    spread: Image
    box: tuple[slice, ...]
    """Where the data are on the output grid. `unpadded` is the same part of the arrays above."""
    unpadded: tuple[slice, ...]
    last: Image
    """The last estimate on the whole grid, with the light from beyond the data."""

    def restrained(self, volume: Image, floor: float) -> Image:
        """Return the network's volume, held to Richardson-Lucy where that is the surer of the two.

        The network errs by a share of the spread, which beside a very bright object exceeds all
        the light there is. And it keeps the total light only roughly.
        """
        base, last = (
            self.level + self.spread * np.sinh(value)
            for value in (self.maps[:, 0], self.maps[:, 0] + self.maps[:, 3] / 2)
        )
        near = np.square(_local_mean(base - np.float32(floor), (3, 3, 3)))
        trust = near / (near + np.square(_DARK * self.spread[:, ::2, ::2]))
        volume = base + _doubled(trust) * (volume - base)
        # Unlimited, an error in one bright spot would show as a box in the dark around it.
        most = _MAX_FLUX_CHANGE * np.abs(volume - np.float32(floor))
        volume += _doubled(_local_mean(last - volume, _FLUX_WINDOW)).clip(-most, most)
        return np.maximum(volume, np.float32(floor))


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
    padding = [(0, 0), *((s.start % _ALIGNMENT, -s.stop % _ALIGNMENT) for s in measured.fine[1:])]

    def cut(volume: Image) -> Image:
        return np.pad(volume[box], padding, "reflect") if np.any(padding) else volume[box]

    seen, stops = coverage(data), [math.ceil(share * steps) for share in _STOPS]
    depth, *plane = np.sum(padding, 1) + measured.fine_shape
    maps = np.empty((depth, CHANNELS, *plane), np.float32)
    maps[:, 4], maps[:, 5] = cut(interpolated) - np.float32(floor), 4 * (cut(seen) - 1)
    for step, estimate in enumerate(islice(iterates(data, seen, interpolated, floor), steps + 1)):
        report(step / (steps + _NETWORK_STEPS))
        if step in stops:
            maps[:, (1, 2, 0, 3)[stops.index(step)]] = cut(estimate)

    mean = _local_mean(maps[:, 0])
    level = _doubled(mean)
    sigma = _local_mean(cut(noise)) if isinstance(noise, np.ndarray) else np.float32(noise)
    deviation = _local_mean(np.abs(maps[:, 0] - level)) + sigma / 2
    spread = _doubled(deviation)
    maps[:, 6], maps[:, 7] = (
        _doubled(np.log(deviation / sigma) / 2),
        _doubled(np.arcsinh(mean / deviation) - 1),
    )
    for channels, centre, width in zip(maps, level, spread, strict=True):
        channels[:5] = np.arcsinh((channels[:5] - centre) / width)
        # As differences, the estimates keep their precision in training's 16-bit floats.
        channels[1:4] -= channels[0]
        channels[1:4] *= 2
    unpadded = tuple(slice(before, -after or None) for before, after in padding)
    base = np.float32(floor)
    return Features(maps, level + base, spread, box, unpadded, estimate + base)


def _measured(data: DataTerm) -> Grid:
    """Return the least box that holds all voxels that have a weight."""
    weighted, spans = data.weight > 0, []
    for span, others in zip(data.grid.spans, ((1, 2), (0, 2), (0, 1)), strict=True):
        first, last = np.flatnonzero(weighted.any(others))[[0, -1]]
        spans.append(span[first : last + 1])
    return data.grid.over(*spans)


def _local_mean(volume: Image, window: tuple[int, ...] = _WINDOW) -> Image:
    """Return the mean about each block of 2 x 2 voxels."""
    from scipy import ndimage

    pairs = volume[:, ::2] + volume[:, 1::2]
    return as_image(ndimage.uniform_filter((pairs[..., ::2] + pairs[..., 1::2]) / 4, window))


def _doubled(blocks: Array) -> Image:
    return as_image(blocks.repeat(2, 2).repeat(2, 1))
