"""The weighted least-squares problem that every prior poses and every solver answers.

minimise   sum v * (y - H x)^2  +  sum_i sum w_i * (G_i x - r_i)^2
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from srr_core import kernels
from srr_core.arrays import Array, Image, as_image
from srr_core.grid import Grid
from srr_core.operators import Operator
from srr_core.terms import Term


class DataTerm:
    """What was measured in one region: `sum(weight * (observed - H x) ** 2)`.

    `observed` is finite everywhere. `weight` is one over the noise variance, and 0 for pixels that
    are masked, NaN, or see past the edge of the region. `noise` is the standard deviation, which
    is known for those pixels too.
    """

    def __init__(
        self,
        grid: Grid,
        operator: Operator,
        observed: Array,
        weight: Array,
        noise: float | Image = 1.0,
    ) -> None:
        self.grid, self.operator, self.noise = grid, operator, noise
        self.observed, self.weight = as_image(observed), as_image(weight)
        self.normal = operator.normal(self.weight)

    def misfit(self, estimate: Image) -> Image:
        """Return `y - H estimate`."""
        return as_image(self.observed - self.operator.forward(estimate))

    def pull(self, estimate: Image) -> Image:
        """Return the back-projected misfit `H' V (y - H estimate)`."""
        return as_image(self.operator.adjoint(self.weight * self.misfit(estimate)))

    @cached_property
    def bound(self) -> Image:
        """An upper bound of the absolute row sums of `H' V H`."""
        ones = np.ones(self.grid.fine_shape, np.float32)
        return np.maximum(self.operator.magnitude().normal(self.weight)(ones), 0)


class Problem:
    """The normal equations `A x = b` of a data term and a prior's terms.

    `steps` is how many steps of a preconditioned solver the prior asks for.
    """

    def __init__(self, data: DataTerm, terms: Sequence[Term], steps: int) -> None:
        self.data, self.steps = data, steps
        height, width = shape = data.grid.fine_shape
        self.terms = [
            term
            for term in terms
            if term.filter.stencil.shape[0] <= height and term.filter.stencil.shape[1] <= width
        ]
        self._weights = np.empty((len(self.terms), *shape), np.float32)
        offsets, values, bounds = [np.empty(0, np.int64)], [np.empty(0, np.float32)], [0]
        for term, weight in zip(self.terms, self._weights, strict=True):
            weight[:] = term.weight
            term.filter.trim(weight)
            passes = term.filter.passes(width)
            offsets += [taps[0] for taps in passes]
            values += [taps[1] for taps in passes]
            bounds += [bounds[-1] + len(passes[0][0]), bounds[-1] + sum(len(t[0]) for t in passes)]
        self._offsets, self._values = np.concatenate(offsets), np.concatenate(values)
        self._bounds = np.array(bounds, np.int64)

    def apply(self, image: Image) -> Image:
        """Return `A image`, as a new array."""
        return self._add_terms(self.data.normal(image), as_image(image), self._values)

    def residual(self, estimate: Image) -> Image:
        """Return `b - A estimate`, which is minus half the gradient of the energy."""
        out = self._add_terms(self.data.pull(estimate), as_image(-estimate), self._values)
        for term, weight in zip(self.terms, self._weights, strict=True):
            if term.target is not None:
                out += term.filter.adjoint(weight * term.target)
        return out

    def energy(self, estimate: Image) -> float:
        """Return the sum that is being minimised."""
        total = np.sum(self.data.weight * self.data.misfit(estimate) ** 2, dtype=float)
        for term, weight in zip(self.terms, self._weights, strict=True):
            miss = term.filter(estimate) - (0 if term.target is None else term.target)
            total += np.sum(weight * miss**2, dtype=float)
        return float(total)

    @cached_property
    def preconditioner(self) -> Image:
        """One over a bound of each absolute row sum of `A`.

        By Gershgorin's theorem the eigenvalues of `preconditioner * A` lie in 0..1 whatever the
        image, so a solver can take fixed steps, which are the same in every tile.
        """
        bound = self.data.bound.copy()
        self._add_terms(bound, np.ones_like(bound), np.abs(self._values))
        return np.reciprocal(np.maximum(bound, np.float32(1e-20), out=bound), out=bound)

    def _add_terms(self, out: Image, image: Image, values: Array) -> Image:
        if image.shape != out.shape or out.shape != self._weights.shape[1:]:
            raise ValueError(f"expected images of shape {self._weights.shape[1:]}, not {out.shape}")
        if self.terms:
            weights = self._weights.reshape(len(self.terms), -1)
            kernels.add_terms(
                out.ravel(), image.ravel(), weights, self._offsets, values, self._bounds
            )
        return out
