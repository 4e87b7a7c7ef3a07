"""The smoothness priors of the thesis's chapter 3."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from srr_core import (
    Context,
    Filter,
    Observation,
    Prepared,
    Prior,
    Schedule,
    Term,
    enlarge,
    parameter,
)
from srr_plugins.priors.derivatives import AXIAL, FIRST, SECOND
from srr_plugins.priors.effort import demands
from srr_plugins.priors.norms import fallen_to, weigh
from srr_plugins.priors.volume.features import describe_psf

_STRENGTH = "The prior's weight against the data. By default it follows the noise and the image."
_MAD_SIDE, _MAD_PLANES = 512, 4  # input pixels and planes, at the middle of the image


@dataclass(frozen=True)
class Law:
    """A default that is a power of the contrast over the noise, and of the scale."""

    typical: float
    """At a contrast of twice the noise, and a scale of 2."""
    by_contrast: float
    by_scale: float
    least_contrast: float = 0
    """Keeps an empty field from being smoothed so hard that a spot's light leaves its aperture."""

    def __call__(self, observation: Observation) -> float:
        """Return the value for this observation."""
        contrast = min(max(math.hypot(observation.contrast, 0.3), self.least_contrast), 1000)
        scale = math.sqrt(observation.grid.area)
        return float(
            self.typical * (contrast / 2) ** self.by_contrast * (scale / 2) ** self.by_scale
        )


@dataclass(frozen=True)
class Tuning:
    """A prior's defaults, as fitted by `benchmarks/tune_robust.py`."""

    strength: Law
    half: Law
    """The response, in units of the noise, at which the weight has fallen to a half."""
    second: float
    """The weight of second derivatives, against first ones."""
    diagonal: float
    """The weight of diagonal filters, against upright ones."""
    opening: float
    """How much larger `c` is in the first round. The energy is not convex, so it starts smooth."""

    def shares(self) -> list[float]:
        """Return the relative weight of each filter."""
        return [
            order * slant for order in (1, self.second) for slant in (1, 1, *[self.diagonal] * 2)
        ]


TUNINGS = {
    "tikhonov": Tuning(Law(0.0143, -2.3, 1.46, 0.38), Law(1, 0, 0), 0.88, 0.36, 1),
    "welsch": Tuning(Law(0.122, -1.32, 0.44), Law(0.73, 0.58, -0.46), 0.76, 0.31, 3.6),
    "lorentzian": Tuning(Law(0.145, -1.36, 0.03), Law(0.52, 0.76, -0.55), 0.45, 0.65, 3.3),
    "l1": Tuning(Law(0.231, -1.45, 0.64), Law(0.215, 0.72, -0.93), 0.25, 0.77, 2.7),
}
# The other norms take the defaults of the one whose tail is most like theirs.
_NEAREST_TUNED = {"huber": "l1", "geman-mcclure": "lorentzian"} | dict.fromkeys(
    ("hampel", "andrews", "tukey"), "welsch"
)
_STEPS = Law(4.2, 0.45, 0.3)


def _derivatives(tuning: Tuning, context: Context) -> list[tuple[Filter, float, float]]:
    """Return each filter, its relative weight, and the factor that makes its response a slope."""
    shares = tuning.shares()
    found = [(f, share, 1.0) for f, share in zip(FIRST + SECOND, shares, strict=True)]
    if context.grid.ndim == 3:
        # Diagonals add to the weight along y and x, so z gets as much.
        along, aspect = 1 + 2 * tuning.diagonal, context.prepared.values["aspect"]
        found += [(AXIAL[0], along, 1 / aspect), (AXIAL[1], along * tuning.second, 1 / aspect**2)]
    return found


def _haze(observation: Observation) -> float:
    """Return 1 for a plane or a confocal volume, and up to 2.9 for a widefield one.

    Haze weakens all detail in the data, which calls for a weaker prior and more steps.
    """
    degradation, grid = observation.degradation, observation.grid
    if grid.ndim == 2:
        return 1
    return max(describe_psf(degradation, grid)[1] / 11, 1)


def _values(observation: Observation, strength: float | None, tuning: Tuning) -> dict[str, float]:
    """Return what all these priors prepare."""
    haze = _haze(observation)
    strength = strength or tuning.strength(observation) / haze**4
    return {"strength": strength, "haze": haze, "aspect": _aspect(observation)}


def _aspect(observation: Observation) -> float:
    """Return how much deeper than wide the output's voxels are: 1 if that is unknown."""
    size, scale = observation.pixel_size or (), observation.grid.scale
    return size[0] / scale[0] / (size[2] / scale[2]) if len(size) == 3 else 1.0


def _schedule(observation: Observation, rounds: int, effort: float) -> Schedule:
    scale, (factor, echo) = observation.grid.scale, demands(observation)
    steps = round(effort * factor * min(max(_STEPS(observation), 4), 24))
    reach = 1.5 * max(scale) + 1.2 * (max(observation.degradation.reach(scale)) + steps) + echo
    return Schedule(rounds, steps, reach)


@dataclass(frozen=True)
class Tikhonov(Prior):
    """Quadratic smoothness. It blurs edges, but is strictly linear for given estimates."""

    name = "tikhonov"
    dimensions = (2, 3)

    strength: float | None = parameter(None, doc=_STRENGTH, least=1e-6, most=1000)

    def prepare(self, observation: Observation) -> Prepared:
        """Settle the strength."""
        return Prepared(values=_values(observation, self.strength, TUNINGS[self.name]))

    def schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return one round, long enough to converge."""
        effort = 3.5 * prepared.values["haze"]
        if observation.grid.ndim == 2 and observation.contrast < 1:
            # A nearly empty field is smoothed hard, so a spot's light settles slowly.
            effort *= 2.5
        return _schedule(observation, rounds=1, effort=effort)

    def terms(self, context: Context) -> Sequence[Term]:
        """Return the derivatives, with constant weights."""
        strength = context.prepared.values["strength"] / context.noise**2
        derivatives = _derivatives(TUNINGS[self.name], context)
        return [Term(f, strength * (share * slope**2)) for f, share, slope in derivatives]


@dataclass(frozen=True)
class _MEstimator(Prior):
    """A robust norm of the derivatives, minimised by reweighting."""

    dimensions = (2, 3)

    strength: float | None = parameter(None, doc=_STRENGTH, least=1e-6, most=1000)
    c: float | None = parameter(
        None,
        doc="The slope, in units of the noise, past which an edge is spared. "
        "By default it follows the rule.",
        least=1e-3,
        most=1e6,
    )
    rule: Literal["auto", "mad"] = parameter(
        "auto",
        doc="How c is chosen: from the noise and the contrast, or by the thesis's "
        "median absolute deviation of the gradient.",
    )
    rounds: int = parameter(4, doc="How often the weights are renewed.", least=1, most=100)

    @property
    def _norm(self) -> str:
        return self.name

    @property
    def _tuning(self) -> Tuning:
        return TUNINGS[_NEAREST_TUNED.get(self._norm, self._norm)]

    def prepare(self, observation: Observation) -> Prepared:
        """Settle the strength and `c`."""
        c = self.c
        if c is None and self.rule == "mad":
            c = _deviation(observation)
        c = c or self._tuning.half(observation) / fallen_to(self._norm, 0.5)
        return Prepared(values=_values(observation, self.strength, self._tuning) | {"c": c})

    def schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return more steps for cleaner images and larger scales, which converge more slowly."""
        return _schedule(observation, self.rounds, effort=prepared.values["haze"])

    def terms(self, context: Context) -> Sequence[Term]:
        """Return the derivatives, each weighted by the norm at the current estimate."""
        values, noise, terms = context.prepared.values, context.noise, []
        early = 1 - context.round / (self.rounds - 1) if self.rounds > 1 else 0
        c = values["c"] * self._tuning.opening ** (early**2)
        for derivative, share, slope in _derivatives(self._tuning, context):
            response, strength = derivative(context.estimate), values["strength"] * share * slope**2
            if isinstance(noise, np.ndarray):
                weight = weigh(response / noise, self._norm, c / slope, strength) / (noise * noise)
            else:
                weight = weigh(response, self._norm, c / slope * noise, strength / noise**2)
            terms.append(Term(derivative, weight))
        return terms


def _deviation(observation: Observation) -> float:
    """Return 1.4826 times the median absolute deviation of the interpolated image's gradient."""
    whole = observation.grid
    data = observation.read(whole.middle(*(_MAD_PLANES, _MAD_SIDE, _MAD_SIDE)[-whole.ndim :]))
    fine = enlarge(np.where(data.weight > 0, data.observed, np.nan), data.grid)
    slopes = np.concatenate([np.diff(fine, axis=axis).ravel() for axis in (-2, -1)])
    slopes = slopes[np.isfinite(slopes)]
    return 1.4826 * float(np.median(np.abs(slopes - np.median(slopes)))) if slopes.size else 0


@dataclass(frozen=True)
class Welsch(_MEstimator):
    """The thesis's prior: smooth, except across edges, which it leaves wholly alone."""

    name = "welsch"


@dataclass(frozen=True)
class Lorentzian(_MEstimator):
    """Smooth, and gentler across edges. The best of the priors that are not learned."""

    name = "lorentzian"


@dataclass(frozen=True)
class Robust(_MEstimator):
    """Smoothness under any other robust norm."""

    name = "robust"

    norm: Literal["l1", "huber", "hampel", "andrews", "geman-mcclure", "tukey"] = parameter(
        "huber", doc="The norm. L1 is total variation, smoothed within c of zero."
    )

    @property
    def _norm(self) -> str:
        return self.norm
