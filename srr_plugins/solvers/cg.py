"""Conjugate gradients."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from srr_core import Image, Problem, Solver, as_image, parameter


@dataclass(frozen=True)
class ConjugateGradient(Solver):
    """The most progress for each step. With few steps, its result depends on the tiling."""

    name = "cg"

    steps: int | None = parameter(
        None, doc="Steps in each round. By default, the prior chooses.", least=1, most=10_000
    )

    def solve(self, problem: Problem, residual: Image) -> Iterator[Image]:
        """Yield the iterates, preconditioned by the absolute row sums."""
        steps = self.steps or problem.steps
        return conjugate_gradients(problem, residual, problem.preconditioner.__mul__, steps)


def conjugate_gradients(
    problem: Problem, residual: Image, precondition: Callable[[Image], Image], steps: int
) -> Iterator[Image]:
    """Yield up to `steps` iterates, and at least one. It stops when float32 has no more to give."""
    change = np.zeros_like(residual)
    direction = precondition(residual)
    size = first = _dot(residual, direction)
    for _ in range(steps):
        product = problem.apply(direction)
        curvature = _dot(direction, product)
        if size <= 1e-14 * first or curvature <= 0:
            yield change
            return
        change += size / curvature * direction
        residual -= size / curvature * product
        yield change
        eased = precondition(residual)
        before, size = size, _dot(residual, eased)
        direction = as_image(eased + size / before * direction)


def _dot(a: Image, b: Image) -> float:
    # Row by row, so that the long sum is in float64 and BLAS starts no threads of its own.
    return float(np.einsum("ij,ij->i", a, b).sum(dtype=float))
