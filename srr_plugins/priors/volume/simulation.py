"""Training samples: a specimen through a random microscope, told to the solver a little wrongly."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from srr_core import Array, DataTerm, Grid, Image, as_image, enlarge
from srr_plugins.degradations.diffraction import Mode, Optics
from srr_plugins.degradations.volume import VolumeConvolution
from srr_plugins.learning.cameras import RandomPsf
from srr_plugins.learning.scenes import log_uniform
from srr_plugins.priors.volume.features import Features, describe_psf, features
from srr_plugins.priors.volume.specimens import specimen

SHAPE = (24, 72, 72)
"""Of a sample, in output voxels. Its sides hold whole input voxels at each scale."""

_SCENE = (48, 96, 96)
_EXPOSURES = 2  # of each specimen and microscope
_MODES: tuple[Mode, ...] = ("widefield", "confocal", "two-photon")


def draw(rng: Generator, stacks: Sequence[Array]) -> list[dict[str, Array]]:
    """Return some fresh samples of one specimen.

    `voxels` has the channels last: the network's maps, the true correction, and the amplitude.
    That and `light`, the mean of the truth, are in units of the base's root mean square error.
    """
    zoom = float(rng.choice([1, 1.5, 2, 3], p=[0.87, 0.01, 0.09, 0.03]))
    scale = (
        float(rng.choice([1, 2, 3, rng.uniform(1.3, 4)], p=[0.72, 0.07, 0.15, 0.06])),
        zoom,
        zoom,
    )
    mode = _MODES[rng.choice(3, p=[0.5, 0.44, 0.06])]
    true, told, aspect = _psfs(rng, mode, scale)
    optics, scene, samples = RandomPsf(told), specimen(rng, _SCENE, aspect, stacks), []
    for _ in range(_EXPOSURES):
        depth = SHAPE[0] * rng.choice([1, rng.uniform(1, 1.6), 2], p=[0.3, 0.5, 0.2])
        stack = Grid.of((math.ceil(depth / scale[0]), *[round(SHAPE[1] / zoom)] * 2), scale)
        grid = stack.grown(*optics.rim(stack))
        truth, clean = _exposed(rng, mode, *_imaged(rng, scene, true, stack))
        observed, noise, unit, floor = _detected(rng, clean)
        weight = np.ones(stack.shape)
        if rng.random() < 0.05:  # masked voxels
            weight *= rng.random(stack.shape[rng.integers(2) :]) > log_uniform(rng, 0.001, 0.2)
        rim = [(part.start, part.start) for part in grid.slices(stack)]
        observed, noise = (np.pad(values / unit, rim, "edge") for values in (observed, noise))
        data = DataTerm(grid, optics.operator(grid), observed, np.pad(weight, rim))
        contrast = float(np.diff(clean).std()) / unit * rng.lognormal(0, 0.6)
        numbers, steps = describe_psf(optics, grid, contrast)
        start, noise = enlarge(data.observed, grid), np.exp(enlarge(np.log(noise), grid))
        shown = features(data, start, noise, floor / unit, steps)
        samples += [s | {"psf": numbers} for s in _samples(rng, shown, truth / unit, floor / unit)]
    return samples


def _samples(
    rng: Generator, shown: Features, truth: Image, floor: float
) -> Iterator[dict[str, Array]]:
    """Yield as many slabs as a stack holds, counted from either end."""
    count, spare = divmod(len(truth), SHAPE[0])
    for first in np.arange(count) * SHAPE[0] + spare * rng.integers(2):
        z = slice(first, first + SHAPE[0])
        error, amplitude = truth[z] - floor - shown.base[z], shown.amplitude[z]
        unit = np.sqrt(np.mean(error**2)) + 0.02
        targets = np.stack([error / amplitude, amplitude / unit], 1).clip(-1e3, 1e3)
        voxels = np.concatenate([shown.maps[z], targets], 1, dtype=np.float16)
        yield {
            "voxels": np.ascontiguousarray(np.moveaxis(voxels, 1, -1)),
            "light": as_image([(truth[z].mean() + 0.5) / unit]),
        }


def _exposed(rng: Generator, mode: Mode, truth: Image, clean: Image) -> list[Image]:
    """Return a specimen and its image in photons, on a background."""
    exposure = log_uniform(rng, 10, 800) * (6 if mode == "widefield" else 1)
    exposure *= rng.choice([1, 12], p=[0.85, 0.15])
    background = rng.choice(
        [0, log_uniform(rng, 0.5, 20), exposure * log_uniform(rng, 0.01, 1)], p=[0.12, 0.78, 0.1]
    )
    exposure /= float(np.max([np.quantile(clean[:, ::2, ::2], 0.999), 0.1 * clean.max(), 1e-3]))
    return [as_image(light * exposure + background) for light in (truth, clean)]


def _psfs(rng: Generator, mode: Mode, scale: tuple[float, ...]) -> tuple[Array, Array, float]:
    """Return the true PSF, the one that the solver is told, and the voxels' depth over width."""
    index = float(rng.choice([1, 1.333, 1.518]))
    excitation = 1.75 if mode == "two-photon" else 0.9
    optics = Optics(mode, index * rng.uniform(0.5, 0.96), 1, excitation, index, rng.uniform(0.4, 2))
    coarse = 2 if rng.random() < 0.07 else 1
    pixel = optics.width * log_uniform(rng, 0.15, 0.38) * coarse / scale[1] ** 0.3
    step = optics.depth * log_uniform(rng, 0.2, 0.52) * coarse / scale[0] ** 0.3
    pixel = min(pixel, optics.width / scale[1])
    step = min(step, 1.6 * optics.depth / scale[0])
    haze = mode == "widefield"
    radius = min(optics.width * (rng.uniform(5, 12) if haze else 2.2), rng.uniform(14, 25) * pixel)
    planes = min(
        math.ceil(optics.depth * (rng.uniform(4, 10) if haze else 2.6) / step),
        int(rng.integers(13, 21)),
    )

    def psf(optics: Optics, wider: float = 1) -> Array:
        depths = np.arange(-round(planes * wider), round(planes * wider) + 1) * step
        return optics.psf(depths, radius * wider, (pixel, pixel), scale[1:])

    if rng.random() < 0.12:  # a measured PSF, which is seldom symmetric
        optics = replace(optics, aberration=rng.normal(0, 0.7))
    told = true = psf(optics)
    if rng.random() < 0.15:
        actual = replace(
            optics,
            aperture=optics.aperture * rng.uniform(0.92, 1.03),
            aberration=optics.aberration + rng.normal(0, 0.35),
            pinhole=optics.pinhole * rng.uniform(0.8, 1.25),
        )
        true = psf(actual, rng.uniform(0.9, 1.2))
    return true, told, float(np.clip(step / pixel, 0.8, 4))


def _imaged(rng: Generator, scene: Image, psf: Array, stack: Grid) -> tuple[Image, Image]:
    """Return the part of `scene` that a stack covers, and its image, with light from beyond."""
    grid = stack.grown(
        *(math.ceil((n / 2 + 1) / s) for n, s in zip(psf.shape, stack.scale, strict=True))
    )
    for axis, side in enumerate(grid.fine_shape):
        scene = scene.take(np.arange(side) + rng.integers(side), axis, mode="wrap")
    inside = grid.fine_slices(stack)
    if rng.random() < 0.3:  # The specimen ends at the coverslip, within the stack or near its end.
        z = np.arange(len(scene), dtype=np.float32)[:, None, None]
        first, last = inside[0].start + rng.uniform(-3, 7), inside[0].stop - rng.uniform(-3, 7)
        scene = scene * (1 + np.tanh(z - first)) * (1 + np.tanh((last - z) / 2))
    return scene[inside], np.maximum(
        VolumeConvolution(psf, grid).forward(scene)[grid.slices(stack)], 0
    )


def _detected(rng: Generator, photons: Array) -> tuple[Array, Array, float, float]:
    """Return a noisy stack, and imperfect estimates of its noise map, typical noise and floor."""
    read = rng.choice([0.3, log_uniform(rng, 0.8, 6)], p=[0.25, 0.75])
    counts = rng.poisson(photons)
    excess = rng.uniform(0, 1) if rng.random() < 0.2 else 0  # of a photomultiplier or an EMCCD
    observed = counts + np.sqrt(read**2 + excess * counts) * rng.standard_normal(photons.shape)
    gain = (1 + excess) * rng.lognormal(0.05, 0.22)
    local = np.maximum(ndimage.uniform_filter(observed, (1, 3, 3)), 0)
    noise = np.sqrt(gain * local + read**2 * rng.lognormal(0, 0.4))
    unit = float(np.median(noise[:, ::3, ::3]))
    if rng.random() < 0.1:
        noise = np.full_like(noise, np.sqrt(np.mean(noise**2)))
    dark, typical = np.quantile(photons[:, ::3, ::3], (0.002, 0.5))
    floors = [
        max(dark - 3 * (typical - dark) - unit * rng.uniform(0.4, 2), 0),
        -(read**2) * rng.lognormal(0, 0.4) + rng.normal(0, 0.25) * dark,
        dark * rng.uniform(0, 0.6),
        -(typical + 3 * unit) * log_uniform(rng, 0.05, 2),
    ]
    return (
        as_image(observed),
        as_image(noise),
        unit,
        float(rng.choice(floors, p=[0.68, 0.15, 0.1, 0.07])),
    )
