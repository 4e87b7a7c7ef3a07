"""Simulated views of photographs and micrographs, on which the estimators are fitted."""

import io
from pathlib import Path

import numpy as np
from PIL import Image as Pillow

from srr_core import Array, Grid, Image, as_image, find_images, read_image
from srr_plugins.priors.gcrf.scenes import log_uniform

Album = list[list[Image]]
"""For each file of a folder, a few sharp versions of it."""


def album(folder: Path, micrographs: bool) -> Album:
    """Return each file's middle plane in 0..255, shrunk by a few factors."""
    return [_versions(path, micrographs) for path in find_images([folder])]


def _versions(path: Path, micrograph: bool) -> list[Image]:
    file = read_image(path)
    grey = file.pixels[..., :3].mean(-1) if file.color else file.pixels
    planes = grey.reshape(-1, *file.plane_shape)
    plane = as_image(planes[len(planes) // 2])
    picture = Pillow.fromarray(as_image((plane - plane.min()) * 255 / np.ptp(plane)))
    factors = [2] if micrograph else [1, 1, 1.4] if max(plane.shape) < 900 else [1.3, 1.8, 2.5]
    sizes = [(round(picture.width / factor), round(picture.height / factor)) for factor in factors]
    return [np.asarray(picture.resize(size, Pillow.Resampling.LANCZOS)) for size in sizes]


def random_part(rng: np.random.Generator, truth: Image) -> tuple[Image, Grid]:
    """Return a part of `truth`, and the grid of a camera that sees it at a random scale."""
    scale = float(rng.choice([1.5, 2, 2, 2, 3, 4]))
    most = 384 if rng.random() < 0.85 else log_uniform(rng, 24, 128)
    grid = Grid.of(tuple(int(min(side / scale, most)) for side in truth.shape), scale)
    height, width = grid.fine_shape
    top, left = rng.integers(np.subtract(truth.shape, (height, width)) + 1)
    return truth[top : top + height, left : left + width], grid


def noise_map(rng: np.random.Generator, seen: Image, level: float) -> Array:
    """Return the standard deviations of white noise or, one time in four, of shot noise."""
    shot = 0.1 + np.maximum(seen, 0) / (seen.mean() + 1)
    return np.asarray(level * (np.sqrt(shot) if rng.random() < 0.25 else np.ones_like(seen)))


def compressed(rng: np.random.Generator, seen: Array) -> Image:
    """Return a view after it was saved as a JPEG of ordinary quality."""
    file = io.BytesIO()
    picture = Pillow.fromarray(seen.clip(0, 255).round().astype(np.uint8))
    picture.save(file, "JPEG", quality=int(rng.integers(60, 96)))
    return as_image(Pillow.open(file))
