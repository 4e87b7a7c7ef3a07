"""The ordinary solver as a layer that PyTorch can differentiate, by (4.19) to (4.21)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from srr_core import Array, DataTerm, Filter, Problem, Term
from srr_plugins.solvers.chebyshev import Chebyshev


def solve(
    data: Sequence[DataTerm],
    filters: Sequence[Filter],
    steps: int,
    start: Tensor,
    weights: Tensor,
    towards: Tensor | None = None,
) -> Tensor:
    """Return the minimiser for each patch of a batch, as `steps` steps from `start` find it.

    All tensors are (patch, channel, row, column). `start` has one channel and `weights` one for
    each filter. A term's target is its filter's response to `towards`, which has one channel for
    all terms or one for each; without it the targets are zero.
    """
    result: Tensor = _Solve.apply(data, filters, steps, start, weights, towards)
    return result


def back_projected_residual(data: Sequence[DataTerm], estimate: Tensor) -> Tensor:
    """Return each patch's back-projected residual, `H' V (y - H x)`."""
    result: Tensor = _BackProjection.apply(data, estimate)
    return result


def stacked(images: Sequence[Array]) -> Tensor:
    """Return images, with or without a channel axis, as one (patch, channel, row, column)."""
    batch = torch.from_numpy(np.stack(images)).float()
    return batch[:, None] if batch.ndim == 3 else batch


def _numpy(tensor: Tensor) -> Array:
    return tensor.detach().float().contiguous().numpy()


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, data: Sequence[DataTerm], filters: Sequence[Filter], steps: int,
        start: Tensor, weights: Tensor, towards: Tensor | None,
    ) -> Tensor:  # fmt: skip
        ctx.problems, ctx.solutions = [], []
        ctx.shared = towards is not None and towards.shape[1] == 1
        aims = None if towards is None else _numpy(towards)
        for index, (first, maps) in enumerate(
            zip(_numpy(start)[:, 0], _numpy(weights), strict=True)
        ):
            terms = [
                Term(f, maps[k], None if aims is None else f(aims[index, 0 if ctx.shared else k]))
                for k, f in enumerate(filters)
            ]
            problem = Problem(data[index], terms, steps)
            ctx.problems.append(problem)
            ctx.solutions.append(first + Chebyshev().solution(problem, problem.residual(first)))
        return stacked(ctx.solutions)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        # A is symmetric, so u = inv(A) dL/dx is one more solve. Then dL/dw = -(G u)(G x - r) and
        # dL/dr = w G u. What the fixed steps leave unsolved still depends on the start.
        starts, weights, towards = [], [], []
        for problem, x, gradient in zip(
            ctx.problems, ctx.solutions, _numpy(outer[0])[:, 0], strict=True
        ):
            u = Chebyshev().solution(problem, gradient.copy())
            starts.append(gradient - problem.apply(u))
            pairs = [(term, term.filter(u)) for term in problem.terms]
            weights.append(
                np.stack(
                    [gu * ((0 if t.target is None else t.target) - t.filter(x)) for t, gu in pairs]
                )
            )
            if ctx.needs_input_grad[5] and ctx.shared:
                towards.append(gradient - starts[-1] - problem.data.normal(u))
            elif ctx.needs_input_grad[5]:
                towards.append(np.stack([t.filter.adjoint(t.weight * gu) for t, gu in pairs]))
        aims = stacked(towards) if towards else None
        return None, None, None, stacked(starts), stacked(weights), aims


class _BackProjection(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, data: Sequence[DataTerm], estimate: Tensor) -> Tensor:
        ctx.data = data
        return stacked(
            [
                d.back_projected_residual(x)
                for d, x in zip(data, _numpy(estimate)[:, 0], strict=True)
            ]
        )

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _numpy(outer[0])[:, 0]
        return None, -stacked([d.normal(g) for d, g in zip(ctx.data, gradients, strict=True)])
