"""The shrinking that the literature's benchmarks use."""

from dataclasses import dataclass

from srr_core import Degradation, Grid, Operator, Sampler, cubic_kernel


@dataclass(frozen=True)
class Bicubic(Degradation):
    """Antialiased bicubic shrinking (Keys, a = -0.5), as image editors do it."""

    name = "bicubic"

    def operator(self, grid: Grid) -> Operator:
        """Return the sampler."""
        y, x = grid.scale
        profiles = (lambda d: cubic_kernel(d / y), lambda d: cubic_kernel(d / x))
        return Sampler(grid, profiles, self.reach(grid.scale))

    def reach(self, scale: tuple[float, ...]) -> tuple[float, ...]:
        """Return two input pixels."""
        return 2 * scale[0], 2 * scale[1]
