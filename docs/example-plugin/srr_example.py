"""One component of each kind, written with public names only."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

import srr_core as srr


@dataclass(frozen=True)
class Denoised(srr.Prior):
    """Pulls the estimate towards its own denoised copy. Any local denoiser will do."""

    name = "median"

    size: int = srr.parameter(5, doc="The median's side, in output pixels.", least=3, most=15)
    strength: float = srr.parameter(0.1, doc="Its weight against the data.", least=0.001, most=10)

    def schedule(self, observation: srr.Observation, prepared: srr.Prepared) -> srr.Schedule:
        """Ask for a few rounds, each of which looks a little further."""
        return srr.Schedule(rounds=4, reach=8 + 2 * self.size)

    def terms(self, context: srr.Context) -> list[srr.Term]:
        """Aim at the denoised estimate."""
        denoised = ndimage.median_filter(context.estimate, self.size)
        return [srr.Term(srr.IDENTITY, self.strength / context.noise**2, denoised)]


@dataclass(frozen=True)
class Tent(srr.Degradation):
    """Bilinear shrinking."""

    name = "tent"

    def reach(self, scale: tuple[float, float]) -> tuple[float, float]:
        """See one input pixel each way."""
        return scale

    def operator(self, grid: srr.Grid) -> srr.Operator:
        """Give a separable PSF to the sampler, which supplies the adjoint and the speed."""
        down, across = (lambda d, s=s: np.maximum(1 - np.abs(d) / s, 0) for s in grid.scale)
        return srr.Sampler(grid, (down, across), grid.scale)


@dataclass(frozen=True)
class HeavyBall(srr.Solver):
    """Gradient descent with momentum."""

    name = "heavy-ball"

    momentum: float = srr.parameter(0.5, doc="The share of a step that lasts.", least=0, most=0.9)

    def solve(self, problem: srr.Problem, residual: srr.Image) -> Iterator[srr.Image]:
        """Yield better and better solutions of `problem.apply(change) = residual`."""
        change = step = np.zeros_like(residual)
        for _ in range(2 * problem.steps):
            step = self.momentum * step + problem.preconditioner * (
                residual - problem.apply(change)
            )
            change = change + step
            yield change


@dataclass(frozen=True)
class Aligned(srr.DataSource):
    """A sharp picture that already lies on the output grid, in the observation's units."""

    name = "aligned"

    picture: srr.Picture = srr.parameter(doc="The sharp picture.")

    def lend(self, observation: srr.Observation) -> srr.Loan:
        """Trust it where, once degraded, it matches what was observed."""
        sharp = srr.as_image((srr.read_grey(self.picture) - observation.level) / observation.unit)
        if sharp.shape != observation.grid.fine_shape:
            raise srr.SrrError(f"the picture must have the shape {observation.grid.fine_shape}")
        data = observation.read(observation.grid)
        miss = ndimage.uniform_filter(data.weight * data.misfit(sharp) ** 2, 3)
        return srr.Loan(sharp, srr.enlarge(1 / (1 + (miss / 3) ** 4), observation.grid).clip(0, 1))


@srr.hookimpl
def srr_components() -> list[type[srr.Component]]:
    """Hand the classes over."""
    return [Denoised, Tent, HeavyBall, Aligned]
