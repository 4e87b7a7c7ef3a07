"""The default solver."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from srr_core import Array, Image, Problem, Solver, compiled, parameter


@dataclass(frozen=True)
class Chebyshev(Solver):
    """Preconditioned steps of fixed sizes, so that tiling never changes the result.

    Conjugate gradients take their step sizes from sums over the whole tile. These depend on the
    number of steps alone.
    """

    name = "chebyshev"
    dimensions = (2, 3)

    steps: int | None = parameter(
        None, doc="Steps in each round. By default, the prior chooses.", least=1, most=10_000
    )

    def solve(self, problem: Problem, residual: Image) -> Iterator[Image]:
        """Yield the iterates of Saad's algorithm 12.1, for eigenvalues from `lowest` to 1."""
        steps = self.steps or problem.steps
        # More steps buy both a wider part of the spectrum and a smaller error, of 2 / steps^1.6.
        lowest = min(0.03, (0.8 * math.log(steps + 1) / steps) ** 2)
        centre, radius = (1 + lowest) / 2, (1 - lowest) / 2
        ratio = radius / centre
        direction = residual * problem.preconditioner
        direction /= centre
        change = direction.copy()
        yield change
        arrays = [a.ravel() for a in (change, direction, residual, problem.preconditioner)]
        for _ in range(steps - 1):
            before, ratio = ratio, 1 / (2 * centre / radius - ratio)
            product = problem.apply(direction).ravel()
            _advance(product, np.float32(ratio * before), np.float32(2 * ratio / radius), *arrays)
            yield change


@compiled
def _advance(
    product: Array, momentum: np.float32, stride: np.float32,
    change: Array, direction: Array, residual: Array, preconditioner: Array,
) -> None:  # fmt: skip
    for i in range(len(change)):
        left = residual[i] - product[i]
        step = momentum * direction[i] + stride * preconditioner[i] * left
        residual[i], direction[i] = left, step
        change[i] += step
