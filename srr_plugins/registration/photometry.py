"""Gives an aligned reference the observation's tones, sharpness and local lighting."""

import math

import numpy as np

from srr_core import Array, DataTerm, Image, as_image
from srr_plugins.registration.warp import upsample
from srr_plugins.registration.windows import Window, smooth

_LIGHTING, _GAIN, _OFFSET = 2, 4, 2.5  # windows, in input pixels
_SEGMENTS = 6  # of the tone curve


def match_tones(reference: Image, image: Image, data: DataTerm, weight: Image) -> Image:
    """Return `reference` through the tone curve that fits its aligned `image` to the data."""
    coarse = data.operator.forward(image)
    knots = np.unique(np.quantile(coarse[weight > 0], np.linspace(0, 1, _SEGMENTS + 1)[1:-1]))
    segments = list(zip([-np.inf, *knots.tolist()], [*knots.tolist(), np.inf], strict=True))
    window = Window(weight, _LIGHTING)
    observed = window.detail(data.observed)
    parts = [window.detail(data.operator.forward(image.clip(*ends))) for ends in segments]
    gain = math.sqrt(
        np.sum(weight * observed**2) / (np.sum(weight * np.sum(parts, 0) ** 2) + 1e-12)
    )
    slopes = _regress(observed, parts, weight, np.full(len(parts), gain)).clip(0.1 * gain, None)
    toned = np.zeros_like(reference)
    for slope, ends in zip(slopes.tolist(), segments, strict=True):
        toned += slope * reference.clip(*ends)
    return toned


def match_sharpness(image: Image, data: DataTerm, weight: Image) -> Image:
    """Return `image` sharpened or softened, as far as the aliasing in the data supports that."""
    window = Window(weight, _LIGHTING)
    detail = image - smooth(image, max(0.25 * math.sqrt(data.grid.area), 0.6))
    parts = [window.detail(data.operator.forward(part)) for part in (image, detail)]
    gain, sharpening = _regress(window.detail(data.observed), parts, weight, np.array([1.0, 0.0]))
    return as_image(gain * image + np.clip(sharpening, -abs(gain), 2 * abs(gain)) * detail)


def match_lighting(image: Image, data: DataTerm, weight: Image) -> Image:
    """Return `image` with the local gain and offset of the data.

    Both vary slowly and ignore outliers, so a thing in only one picture stays a misfit.
    """
    coarse = data.operator.forward(image)
    inliers = weight
    for _ in range(3):
        window = Window(inliers, _LIGHTING)
        observed, model = window.detail(data.observed), window.detail(coarse)
        power, cross = (smooth(inliers * model * other, _GAIN) for other in (model, observed))
        ridge = 0.1 * (1 + smooth(power, 8))
        gain = ((cross + ridge) / (power + ridge)).clip(0.25, 4)
        residual = data.observed - window.mean(data.observed) - gain * model
        inliers = _inliers(residual, weight)
    level = window.mean(coarse)
    image = upsample(gain, data.grid) * image + upsample((1 - gain) * level, data.grid)
    residual = data.misfit(image)
    for _ in range(2):
        offset = Window(inliers, _OFFSET).mean(residual)
        inliers = _inliers(residual - offset, weight)
    return image + upsample(offset, data.grid)


def _inliers(residual: Array, weight: Image) -> Image:
    """Return `weight`, lowered where the misfit is well above its typical size."""
    energy = smooth(weight * residual**2, 0.7)
    typical = max(float(np.median(energy[weight > 0])), 1)
    return as_image(weight / (1 + energy / (4 * typical)) ** 2)


def _regress(observed: Image, parts: list[Image], weight: Image, guess: Array) -> Array:
    """Return robust coefficients of `parts`, which stay near `guess` where the data say little."""
    basis, found = np.reshape(parts, (len(parts), -1)), guess
    # Otherwise each strong edge would be an outlier, though it says the most about the tones.
    weight = as_image(weight / (1 + 0.1**2 * weight * smooth(observed**2, 1)))
    for _ in range(4):
        residual = observed - (as_image(found) @ basis).reshape(observed.shape)
        weighted = basis * _inliers(residual, weight).ravel()
        normal = (weighted @ basis.T).astype(float)
        ridge = np.diag(1e-3 * np.diag(normal) + 1e-6 * np.trace(normal) + 1e-9)
        found = np.linalg.solve(normal + ridge, weighted @ observed.ravel() + ridge @ guess)
    return found
