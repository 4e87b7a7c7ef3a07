"""Making an observation from a sharp image."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from srr_core.context import Sample
from srr_core.errors import SrrError
from srr_core.evaluation.sensor import Sensor
from srr_core.fields import parameters
from srr_core.io.image_file import ImageFile
from srr_core.model.arrays import Array, as_image
from srr_core.model.grid import Grid
from srr_core.model.noise import NoiseModel
from srr_core.model.operators import mirrored
from srr_core.pipeline.image import InputImage
from srr_core.plugins import AUTO, Spec, registry
from srr_core.recipe.choices import checked_noise, checked_scale, pair


def degrade(
    image: Any,
    scale: Any,
    *,
    degradation: Spec = "camera",
    noise: Any = 0,
    rng: np.random.Generator | int | None = None,
    color: bool | None = None,
    pixel_size: Any = None,
) -> Array:
    """Return what a camera would record of `image`: blurred, sampled `scale` times coarser, noisy.

    Each axis gets `floor(n / scale)` pixels, and the scene is mirrored past its borders.

    Parameters
    ----------
    image, scale
        As in `super_resolve`.
    degradation
        As in `super_resolve`. A camera without a blur has perfect optics.
    noise
        A standard deviation, a map of them on the coarse grid, or {"gain": ..., "read": ...,
        "offset": ...} for Poisson and read noise. A `Sensor`, or a mapping of its fields, adds
        the defects and the processing of a real camera. Alpha gets none.
    rng
        A generator or a seed.
    color
        Whether the last axis is RGB, RGBA or grey and alpha.
    pixel_size
        Of `image`, in micrometres, for a degradation that needs it.

    Examples
    --------
    >>> degrade(np.array([[0.0, 2, 4, 6], [2, 4, 6, 8]]), 2).round(3).tolist()
    [[2.0, 6.0]]
    """
    planes = InputImage(ImageFile.of(image, color=color))
    factors, noise = checked_scale(scale), _checked_sensor(noise)
    shape = tuple(math.floor(round(n / f, 6)) for n, f in zip(planes.shape, factors, strict=True))
    if 0 in shape:
        raise SrrError(
            f"an image of {planes.shape[0]} x {planes.shape[1]} is smaller than the scale"
        )
    if pixel_size is not None:
        pixel_size = tuple(
            np.multiply(pair(pixel_size, "pixel_size", least=1e-9), factors).tolist()
        )
    camera = registry().create("degradation", degradation)
    camera = camera.prepare(Sample((), (), factors, 0, pixel_size))
    whole = Grid.of(shape, factors, camera.align)
    grid = whole.grown(*camera.rim(whole))
    operator = camera.operator(grid)
    around = np.ix_(
        *(mirrored(np.array(span), n) for span, n in zip(grid.fine, planes.shape, strict=True))
    )

    def observed(band: Array) -> Array:
        return operator.forward(as_image(band[around]))[grid.slices(whole)]

    out = np.empty((*planes.leading, *shape, *(planes.samples or (1,))), np.float32)
    for index in np.ndindex(planes.leading):
        pixels = np.atleast_3d(np.asarray(planes.pixels[index], np.float32))
        out[index] = _each_band(observed, pixels)
    _add_noise(out[..., : planes.bands], noise, np.random.default_rng(rng))
    return out if planes.samples else out[..., 0]


def _each_band(observed: Callable[[Array], Array], pixels: Array) -> Array:
    """Observe each band of the last axis. Where that ends in alpha, colours mix by opacity."""
    bands = np.moveaxis(pixels, -1, 0)
    if len(bands) in (1, 3):
        return np.stack([observed(band) for band in bands], -1)
    alpha = observed(bands[-1])
    cover = np.where(alpha > 0, alpha, np.inf)
    return np.stack([*(observed(band * bands[-1]) / cover for band in bands[:-1]), alpha], -1)


def _checked_sensor(noise: Any) -> Any:
    """Return a sensor, or else a map of standard deviations."""
    if (isinstance(noise, str) and noise == AUTO) or isinstance(noise, list | tuple):
        raise SrrError("to degrade an image, give the noise as a number, a map or a model")
    given = asdict(noise) if isinstance(noise, Sensor | NoiseModel) else noise
    if not isinstance(given, Mapping):
        given = checked_noise(given)
        return Sensor(read=given) if isinstance(given, float) else given
    known = {parameter.name: parameter for parameter in parameters(Sensor)}
    if unknown := given.keys() - known.keys():
        raise SrrError(f"a sensor has no {min(unknown)!r}; it has {', '.join(known)}")
    return Sensor(**{key: known[key].checked(v, registry().create) for key, v in given.items()})


def _add_noise(bands: Array, noise: Any, rng: np.random.Generator) -> None:
    if not isinstance(noise, Sensor):
        sigma = InputImage(ImageFile.of(bands[..., 0], color=False), noise=noise).arrays[2]
        bands += sigma[..., None] * rng.standard_normal(bands.shape, np.float32)
        return
    planes = bands if bands.shape[-1] == 3 else bands[..., 0]
    for index in np.ndindex(bands.shape[:-3]):
        planes[index] = noise.record(planes[index], rng)
