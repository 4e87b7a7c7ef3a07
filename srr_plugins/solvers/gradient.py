"""The thesis's own solver."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from srr_core import Image, Problem, Solver, parameter


@dataclass(frozen=True)
class GradientDescent(Solver):
    """Steepest descent, as in the thesis's (3.12). The plainest solver, and the slowest."""

    name = "gradient"
    dimensions = (2, 3)

    steps: int | None = parameter(
        None,
        doc="Steps in each round. By default, four times what the prior asks for.",
        least=1,
        most=100_000,
    )
    rate: float = parameter(
        1.5, doc="The size of a step, where 2 is the most that is stable.", least=0.01, most=1.99
    )

    def solve(self, problem: Problem, residual: Image) -> Iterator[Image]:
        """Yield the iterates. Each pixel's step is scaled to its own curvature."""
        change, stride = np.zeros_like(residual), self.rate * problem.preconditioner
        for _ in range(self.steps or 4 * problem.steps):
            change += stride * (residual - problem.apply(change))
            yield change
