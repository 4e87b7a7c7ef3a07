"""Sharp volumes to learn from: generated ones, and cuts of real stacks. All wrap around."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

from srr_core import Array, Image, as_image
from srr_plugins.learning.scenes import log_uniform

type Shape = tuple[int, ...]


def specimen(rng: Generator, shape: Shape, aspect: float, stacks: Sequence[Array]) -> Image:
    """Return a volume whose voxels are `aspect` times as deep as they are wide."""
    steps = np.array([aspect * log_uniform(rng, 0.7, 1.3), 1, 1])
    if stacks and rng.random() < 0.35:
        return _cut(rng, shape, stacks[int(rng.integers(len(stacks)))])
    kinds = (*[_puncta, _filaments, _cells, _membranes] * 2, _organelles, _shells)
    volume = np.zeros(shape, np.float32)
    for _ in range(rng.choice([1, 2, 3], p=[0.7, 0.25, 0.05])):
        part = kinds[rng.integers(len(kinds))](rng, shape, steps)
        if rng.random() < 0.3:  # Much of a field is often empty.
            part *= _step(_field(rng, shape, steps, log_uniform(rng, 8, 25)), rng.normal(0.3), 0.2)
        sigma = log_uniform(rng, 0.7, 1.25) * np.array([rng.uniform(0.55, 0.9), 1, 1])
        sigma *= rng.uniform(1.3, 2) if rng.random() < 0.15 else 1
        part = ndimage.gaussian_filter(as_image(part), sigma, mode="wrap", truncate=3)
        volume += part * (log_uniform(rng, 0.15, 1) / max(np.std(part), 1e-9))
    if rng.random() < 0.25:  # Stain that is bound to nothing glows about the structures.
        sigma = log_uniform(rng, 2, 8) / steps
        glow = ndimage.gaussian_filter(volume, sigma, mode="wrap", truncate=3)
        volume += log_uniform(rng, 0.2, 2) * glow * _texture(rng, shape, steps)
    return volume


def _field(rng: Generator, shape: Shape, steps: Array, size: float, rough: float = 0) -> Image:
    """Return smooth noise of variance 1. With `rough`, finer detail falls off as a power law."""
    z, y, x = fft.fftfreq(shape[0]), fft.fftfreq(shape[1]), fft.rfftfreq(shape[2])
    z, y, x = np.ix_(
        *(as_image((2 * np.pi * size * f / d) ** 2) for f, d in zip((z, y, x), steps, strict=True))
    )
    squared = z + y + x
    spectrum = (1 + squared / rough) ** -rough if rough else np.exp(-np.minimum(squared / 2, 40))
    spectrum[0, 0, 0] = 0
    noise = rng.random((*squared.shape, 2), np.float32) - np.float32(0.5)
    field = fft.irfftn(noise.view(np.complex64)[..., 0] * spectrum, shape)
    return as_image(field / field.std())


def _step(values: Image, edge: float, width: float | Image) -> Image:
    return as_image(0.5 + 0.5 * np.tanh((values - edge) / width))


def _texture(rng: Generator, shape: Shape, steps: Array) -> Image:
    rough = rng.choice([0, rng.uniform(1, 2)])
    field = _field(rng, shape, steps, log_uniform(rng, 1.3, 7), float(rough))
    return np.exp(rng.uniform(0.05, 0.65) * field)


def _distance(rng: Generator, shape: Shape, steps: Array, size: float) -> Image:
    """Return the signed distance, nearly, to a random surface with folds of about this size."""
    field = _field(rng, shape, steps, size, float(rng.choice([0, 0, rng.uniform(2.2, 4)])))
    slope = np.sqrt(
        sum(g * g / float(d * d) for g, d in zip(np.gradient(field), steps, strict=True))
    )
    return as_image((field - rng.uniform(0, 1.8)) / (slope + 0.05 / size))


def _drawn(shape: Shape, places: Array, weights: Array) -> Image:
    index = np.ravel_multi_index(np.floor(places).astype(int).reshape(-1, 3).T, shape, "wrap")
    return as_image(np.bincount(index, weights.ravel(), math.prod(shape)).reshape(shape))


def _puncta(rng: Generator, shape: Shape, steps: Array) -> Image:
    count = math.ceil(math.prod(shape) / log_uniform(rng, 250, 20_000))
    sizes = (rng.random((count, 1, 1)) < rng.normal(0.1, 0.4)) * rng.uniform(0.2, 2, (count, 1, 1))
    places = rng.random((count, 1, 3)) * shape + rng.normal(0, 1, (count, 200, 3)) * sizes / steps
    brightness = rng.lognormal(0, rng.uniform(0.2, 1), (count, 1, 1)) * (1 + sizes) ** 2
    return _drawn(shape, places, brightness.repeat(200, 1))


def _filaments(rng: Generator, shape: Shape, steps: Array) -> Image:
    length = round(log_uniform(rng, 40, 600))
    count = math.ceil(math.prod(shape) / length / log_uniform(rng, 15, 500))
    turns = rng.normal(0, log_uniform(rng, 0.005, 0.12), (count, length, 3)).cumsum(1)
    heading = (rng.normal(0, 1, (count, 1, 3)) + turns) * (rng.uniform(0.15, 1), 1, 1)
    heading *= 0.35 / np.linalg.norm(heading, axis=2, keepdims=True)
    places = rng.random((count, 1, 3)) * shape + heading.cumsum(1) / steps
    beads = ndimage.gaussian_filter1d(rng.normal(0, 3, (count, length)), 4) * max(
        rng.normal(0, 0.5), 0
    )
    lines = _drawn(shape, places, np.exp(rng.normal(0, 0.45, (count, 1)) + beads))
    if rng.random() < 0.6:
        return lines
    thick = ndimage.gaussian_filter(lines, rng.uniform(0.7, 2) / steps, mode="wrap")
    return as_image(np.tanh(thick / thick.max() * rng.uniform(1, 8)))


def _membranes(rng: Generator, shape: Shape, steps: Array) -> Image:
    distance = _distance(rng, shape, steps, log_uniform(rng, 4, 18))
    sheet = np.exp(-np.minimum((distance / rng.uniform(0.7, 1.6)) ** 2 / 2, 40))
    inside = max(rng.normal(0, 0.15), 0) * _step(distance, 0, 1)
    return as_image((sheet + inside) * _texture(rng, shape, steps))


def _cells(rng: Generator, shape: Shape, steps: Array) -> Image:
    distance = _distance(rng, shape, steps, log_uniform(rng, 4, 18))
    body = _step(distance, 0, log_uniform(rng, 0.3, 2.5))
    body *= 1 + max(rng.normal(0, 0.7), 0) * (1 - _step(distance, rng.uniform(1, 4), 1.5))
    if rng.random() < 0.4:  # nucleoli, vacuoles or granules
        spots = _step(_field(rng, shape, steps, rng.uniform(1.5, 5)), rng.uniform(1, 2.5), 0.3)
        body *= 1 + rng.uniform(-1, 2) * spots
    return as_image((body + max(rng.normal(0, 0.05), 0)) * _texture(rng, shape, steps))


def _organelles(rng: Generator, shape: Shape, steps: Array) -> Image:
    field = _field(rng, shape, steps, log_uniform(rng, 1.5, 8), rng.uniform(1.1, 3))
    knee = rng.uniform(0.1, 0.6)
    return as_image(np.logaddexp(0, (field - rng.uniform(0, 2)) / knee) * knee)


def _shells(rng: Generator, shape: Shape, steps: Array) -> Image:
    """Return ellipsoids, hollow or filled, with rough walls."""
    z, y, x = np.ix_(
        *(as_image(np.arange(n) - n / 2) * float(d) for n, d in zip(shape, steps, strict=True))
    )
    size, fill, wall = log_uniform(rng, 4, 36), rng.uniform(0, 1) ** 2, log_uniform(rng, 0.8, 4)
    dents = _field(rng, shape, steps, rng.uniform(2, 6)) * rng.uniform(0, 0.06)
    volume = np.zeros(shape, np.float32)
    for _ in range(min(math.ceil(rng.uniform(10, 50) / size), 6)):
        a, b, c = (size * rng.uniform(0.7, 1.3, 3)).tolist()
        inward = (1 + dents - np.sqrt((z / a) ** 2 + (y / b) ** 2 + (x / c) ** 2)) * size
        body = _step(inward, 0, 0.7) * (1 - (1 - fill) * _step(inward, wall, 1))
        volume += np.roll(body, rng.integers(shape), (0, 1, 2)) * rng.uniform(0.4, 1)
    return volume * _texture(rng, shape, steps)


def _cut(rng: Generator, shape: Shape, stack: Array) -> Image:
    """Return a part of a real stack, less its noise and background, mirrored to fill `shape`."""
    if rng.random() < 0.3:
        stack = stack.transpose(rng.permutation(3))
    bins = rng.integers(1, 3), *[rng.integers(1, 4)] * 2
    starts = [
        rng.integers(max(n - m * b, 0) + 1)
        for n, m, b in zip(stack.shape, shape, bins, strict=True)
    ]
    part = as_image(
        stack[tuple(slice(s, s + m * b) for s, m, b in zip(starts, shape, bins, strict=True))]
    )
    part = ndimage.gaussian_filter(part, np.multiply(bins, rng.uniform(0.45, 1.1)), truncate=3)
    part = part[:: bins[0], :: bins[1], :: bins[2]]
    part = np.pad(part, [(0, m - n) for m, n in zip(shape, part.shape, strict=True)], "reflect")
    part = np.maximum(part - np.quantile(part[:, ::2, ::2], 0.7 * rng.random() ** 2), 0)
    part = ndimage.gaussian_filter(part ** rng.uniform(1, 1.5), 0.5, mode="wrap", truncate=3)
    return as_image(part)
