"""How dark a scene can be, judged by a sample of its pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from srr_core.estimation.network import NoiseFit
from srr_core.model.arrays import Array
from srr_core.model.estimate import Estimate
from srr_core.model.gaps import finite, local_mean

# The side of the windows in which the darkest mean is sought, and a margin in units of the noise.
_PLANE, _VOLUME = (3, 5), (11, 0)
_GAIN_ERROR = 1.3  # Texture makes the estimated gain too high, by up to this factor.


def sensor_floor(fit: NoiseFit, patches: Sequence[Array]) -> float | None:
    """Return a lower bound of the intensity that stands for no light, if there is shot noise.

    A linear sensor's variance would vanish there, but for its read noise. That is an extrapolation,
    so it is taken lower by that noise. Nor do cameras store the absence of light below 0.
    """
    model = fit.model
    if not model.gain:
        return None
    below = model.read + _GAIN_ERROR * model.read**2 / model.gain
    bounds = [model.offset - below] if fit.linear else []
    if not any((patch < 0).any() for patch in patches):
        bounds.append(0.0)
    return max(bounds, default=None)


def with_background(estimate: Estimate, scaled: Sequence[Array]) -> Estimate:
    """Return a plane's estimate with a guess under all of its sample, which is in noise units."""
    return replace(estimate, background=_bounds(estimate, scaled, _PLANE)[0])


def with_floor(estimate: Estimate, scaled: Sequence[Array]) -> Estimate:
    """Return a volume's estimate with the highest floor that its sample allows.

    Richardson-Lucy sharpens most where the light is near the floor.
    """
    guess, darkest = _bounds(estimate, scaled, _VOLUME)
    floors = (guess, estimate.floor, 0.0 if darkest > 0 else None)
    return replace(estimate, floor=min(max(f for f in floors if f is not None), darkest))


def _bounds(
    estimate: Estimate, scaled: Sequence[Array], caution: tuple[int, float]
) -> tuple[float, float]:
    """Return how dark the sharp scene may be, and how dark its image gets, in the image's units.

    The scene is a little darker on an empty ground, and far darker in a haze or a photograph.
    """
    side, margin = caution
    means = finite([local_mean(patch, np.ones(side))[::2, ::2] for patch in scaled])
    darkest, typical = np.quantile(means if means.size else [0], (0, 0.5)).tolist()
    guess = darkest - 3 * (typical - darkest) - margin
    return estimate.level + guess * estimate.unit, estimate.level + darkest * estimate.unit
