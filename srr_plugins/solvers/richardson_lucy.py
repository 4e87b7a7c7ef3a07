"""Richardson-Lucy deconvolution, with open borders and momentum."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from srr_core import (
    Array,
    Context,
    DataTerm,
    Image,
    Observation,
    Prepared,
    Prior,
    Problem,
    Schedule,
    Solver,
    SrrError,
    Term,
    as_image,
    compiled,
    parameter,
)

_PEDESTAL = 0.5  # noise units, added to data and model alike, so that dark pixels divide safely
_UNSEEN = 0.01  # of the usual coverage: voxels that have less than this hardly change
_TINY = 1e-4
_SIGNED = 6  # noise units below zero, which noise alone does not reach
_PART = 256  # input pixels a side that are read at once


@dataclass(frozen=True)
class Flat(Prior):
    """No prior at all, for a solver that stops early instead, such as richardson-lucy."""

    name = "flat"
    dimensions = (2, 3)

    def prepare(self, observation: Observation) -> Prepared:
        """Find the dark: the image's zero, or its least value if it is signed, as chroma is."""
        grid, zero = observation.grid, -observation.level / observation.unit
        if grid.ndim == 3:  # A volume's floor is estimated, which spares a pass through all of it.
            return Prepared(values={"dark": zero})
        parts = grid.split([math.ceil(side / _PART) for side in grid.shape])
        least = min(observation.map(lambda part: observation.read(part).observed.min(), parts))
        return Prepared(values={"dark": float(least) if least < zero - _SIGNED else zero})

    def schedule(self, observation: Observation, prepared: Prepared) -> Schedule:
        """Return one round."""
        return Schedule(reach=16 + max(observation.degradation.reach(observation.grid.scale)))

    def terms(self, context: Context) -> Sequence[Term]:
        """Return none. Where no floor was found, that dark stands for it."""
        if context.floor is None:
            context.floor = context.prepared.values["dark"]
        return ()


@dataclass(frozen=True)
class RichardsonLucy(Solver):
    """Richardson-Lucy with open borders, to compare with. It takes no prior, and stops early."""

    name = "richardson-lucy"
    dimensions = (2, 3)
    default_prior = Flat.name

    iterations: int = parameter(
        30, doc="More give a sharper and noisier image.", least=1, most=10_000
    )
    accelerated: bool = parameter(
        False, doc="Whether to add momentum, with which 15 iterations do about as much as 100."
    )

    def solve(self, problem: Problem, residual: Image) -> Iterator[Image]:
        """Yield the iterates, less the estimate that they replace."""
        if any(np.any(term.weight) for term in problem.terms):
            raise SrrError(f'The solver {self.name} takes no prior. Set the prior to "auto".')
        data, floor = problem.data, floor_of(problem.data, problem.floor)
        seen, start = coverage(data), problem.estimate - np.float32(floor)
        # The step from a flat image is smooth on the input's grid, but blocky on a finer one.
        first = start if data.grid.area > 1 else from_flat(data, seen, start, floor)
        steps = iterates(data, seen, first, floor, self.accelerated)
        return (estimate - start for estimate in itertools.islice(steps, self.iterations))


def floor_of(data: DataTerm, floor: float | None) -> float:
    """Return the intensity of no light: `floor`, or if that is unknown the darkest pixel's."""
    return float(data.observed.min()) if floor is None else floor


def coverage(data: DataTerm) -> Image:
    """Return the share of each output pixel's light that was measured: about 1, less at borders."""
    return as_image(
        np.maximum(data.operator.adjoint(as_image(data.weight > 0)), 0) * data.grid.area
    )


def from_flat(data: DataTerm, seen: Image, unseen: Image, floor: float) -> Image:
    """Return the step from a flat image, with the light `unseen` where nothing was measured."""
    light = data.operator.adjoint(_counts(data, floor)) * np.float32(data.grid.area)
    return as_image((light + unseen * np.float32(_UNSEEN)) / (seen + np.float32(_UNSEEN)))


def _counts(data: DataTerm, floor: float) -> Image:
    return as_image(np.maximum(data.observed - np.float32(floor), -4) * (data.weight > 0))


def iterates(
    data: DataTerm, seen: Image, first: Image, floor: float, accelerated: bool = True
) -> Iterator[Image]:
    """Yield estimates of the light above `floor` from `first` on, all in the same array.

    `seen` is `coverage(data)`, and dividing by it opens the borders (Bertero and Boccacci, 2005).
    """
    measured, counts = as_image(data.weight > 0), _counts(data, floor)
    operator = data.operator.where(measured)
    step = as_image(data.grid.area / (seen + _UNSEEN))
    estimate = np.maximum(first, np.float32(_PEDESTAL / 4))
    ahead = estimate.copy()
    for k in itertools.count():
        yield estimate
        ratio = as_image(operator.forward(ahead))
        _excess(ratio.ravel(), counts.ravel(), measured.ravel())
        change = as_image(operator.adjoint(ratio))
        # The two momenta of the optimised gradient method (Kim and Fessler, 2016).
        momenta = as_image([min((k + 6) / (k + 9), 0.88), 0.9 * (k + 8) / (k + 9)]) * accelerated
        _advance(estimate.ravel(), ahead.ravel(), change.ravel(), step.ravel(), *momenta)


@compiled
def _excess(model: Array, counts: Array, measured: Array) -> None:
    """Overwrite `model` by the ratio of the counts to it, less 1."""
    for i in range(len(model)):
        expected = max(model[i], np.float32(0))
        model[i] = measured[i] * (counts[i] - expected) / (expected + np.float32(_PEDESTAL))


@compiled
def _advance(
    estimate: Array, ahead: Array, change: Array, step: Array, b: np.float32, c: np.float32
) -> None:
    """Take the multiplicative step from `ahead`, and extrapolate its logarithm to the next one."""
    one = np.float32(1)
    for i in range(len(estimate)):
        factor = max(one + change[i] * step[i], np.float32(0.2))
        new = max(ahead[i] * factor, np.float32(_TINY))
        # ratio ** b * factor ** c, by Padé approximants, which vectorise.
        ratio = new / estimate[i]
        above = ((one + b) * ratio + one - b) * ((one + c) * factor + one - c)
        below = ((one - b) * ratio + one + b) * ((one - c) * factor + one + c)
        estimate[i], ahead[i] = new, new * min(max(above / below, np.float32(0.37)), np.float32(2))
