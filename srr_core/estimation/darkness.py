"""How dark a scene can be, judged by a sample of its pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from srr_core.estimation.network import NoiseFit
from srr_core.model.arrays import Array
from srr_core.model.estimate import Estimate
from srr_core.model.gaps import finite, local_mean


def sensor_floor(fit: NoiseFit, patches: Sequence[Array]) -> float | None:
    """Return a lower bound of the intensity that stands for no light, if there is shot noise.

    A linear sensor's variance would vanish there, but for its read noise. That is an extrapolation,
    so it is taken lower by that noise. Nor do cameras store the absence of light below 0.
    """
    model = fit.model
    if not model.gain:
        return None
    bounds = [model.offset - model.read * (1 + model.read / model.gain)] if fit.linear else []
    if not any((patch < 0).any() for patch in patches):
        bounds.append(0.0)
    return max(bounds, default=None)


def with_background(estimate: Estimate, scaled: Sequence[Array]) -> Estimate:
    """Return a plane's estimate with a guess under all of its sample, which is in noise units."""
    darkest, typical = _quantiles(scaled, (0, 0.5))
    guess = estimate.level + _under(darkest, typical, 1) * estimate.unit
    return replace(estimate, background=guess)


def with_floor(estimate: Estimate, patches: Sequence[Array]) -> Estimate:
    """Return a volume's estimate with a floor, which is guessed if the noise did not tell."""
    dark, typical, bright = _quantiles(patches, (0.001, 0.5, 0.999))
    floor = estimate.floor
    if floor is None:
        floor = _under(dark, typical, estimate.unit)
        floor = max(floor, 0) if dark > 0 else floor
    lowest = _under(dark, bright, 2 * estimate.unit)
    return replace(estimate, floor=float(np.clip(floor, lowest, dark)))


def _quantiles(patches: Sequence[Array], shares: Sequence[float]) -> list[float]:
    """Return quantiles of the local means, or zeros if no pixel is valid."""
    values = finite([local_mean(patch, np.ones(3))[::2, ::2] for patch in patches])
    return list(map(float, np.quantile(values if values.size else [0], shares)))


def _under(dark: float, typical: float, noise: float) -> float:
    """Return how dark the sharp scene may be, given how dark its blurred image gets.

    That is a little darker on an empty ground, and far darker in a haze or a photograph.
    """
    return dark - 3 * (typical - dark) - 5 * noise
