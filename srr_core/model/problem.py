"""The weighted least-squares problem that every prior poses and every solver answers.

minimise   sum v * (y - H x)^2  +  sum_i sum w_i * (G_i x - r_i)^2
with x >= floor, if there is one
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import batched

import numpy as np

from srr_core.model import kernels
from srr_core.model.arrays import Array, Image, as_image
from srr_core.model.gaps import filled
from srr_core.model.grid import Grid
from srr_core.model.operators import Operator
from srr_core.model.terms import Filter, Term

_NO_MAPS: tuple[Array, ...] = (np.empty(0, np.float32),) * kernels.GROUP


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

    @classmethod
    def of(
        cls, grid: Grid, operator: Operator, values: Array, noise: float | Image, counts: Array
    ) -> DataTerm:
        """Return the term for `values`, in units of the noise, of which only `counts` count.

        NaN takes the nearest value, which serves the first estimate and has no weight.
        """
        weight = (counts & np.isfinite(values)) / np.square(noise, dtype=np.float32)
        return cls(grid, operator, filled(values), weight, noise)

    def misfit(self, estimate: Image) -> Image:
        """Return `y - H estimate`."""
        return as_image(self.observed - self.operator.forward(estimate))

    def back_projected_residual(self, estimate: Image) -> Image:
        """Return the back-projected misfit `H' V (y - H estimate)`."""
        return as_image(self.operator.adjoint(self.weight * self.misfit(estimate)))

    @cached_property
    def ones(self) -> Image:
        """An image of ones on the output grid."""
        return np.ones(self.grid.fine_shape, np.float32)

    @cached_property
    def bound(self) -> Image:
        """An upper bound, above zero, of the absolute row sums of `H' V H`."""
        sums = self.operator.magnitude().normal(self.weight)(self.ones)
        return np.maximum(sums, np.float32(1e-20))


class Problem:
    """The normal equations `A x = b` of a data term and a prior's terms.

    `steps` is how many steps of a preconditioned solver the prior asks for. `estimate` is the
    image from which this solve starts, and `floor` the value that no pixel of the minimiser should
    lie below, or None if there is none. Both are in units of the noise.
    """

    def __init__(
        self,
        data: DataTerm,
        terms: Sequence[Term],
        steps: int,
        estimate: Image | None = None,
        floor: float | None = None,
    ) -> None:
        self.data, self.steps, self.floor = data, steps, floor
        shape = data.grid.fine_shape
        self.estimate = np.zeros(shape, np.float32) if estimate is None else estimate
        self.terms = [term for term in terms if term.filter.fits(shape)]
        self._groups = [
            _Group(some, shape) for some in batched(self.terms, kernels.GROUP, strict=False)
        ]

    def apply(self, image: Image) -> Image:
        """Return `A image`, as a new array."""
        out = self.data.normal(image)
        for group in self._groups:
            group.add(out, image, _NO_MAPS, group.values, group.scaled)
        return out

    def residual(self, estimate: Image) -> Image:
        """Return `b - A estimate`, which is minus half the gradient of the energy."""
        out = self.data.back_projected_residual(estimate)
        for group in self._groups:
            group.add(out, estimate, group.targets, group.values, -group.scaled)
        return out

    def energy(self, estimate: Image) -> float:
        """Return the sum that is being minimised."""
        total = np.sum(self.data.weight * self.data.misfit(estimate) ** 2, dtype=float)
        for term in self.terms:
            miss = term.filter(estimate) - (0 if term.target is None else term.target)
            total += np.sum((term.weight * miss**2)[term.filter.valid(miss.shape)], dtype=float)
        return float(total)

    @cached_property
    def preconditioner(self) -> Image:
        """One over a bound of each absolute row sum of `A`.

        By Gershgorin's theorem the eigenvalues of `preconditioner * A` lie in 0..1 whatever the
        image, so a solver can take fixed steps, which are the same in every tile.
        """
        bound = self.data.bound.copy()
        for group in self._groups:
            group.add(bound, self.data.ones, _NO_MAPS, np.abs(group.values), np.abs(group.scaled))
        return np.reciprocal(bound, out=bound)


class _Group:
    """Some terms, laid out for one call of the fused kernel. Their maps are not copied."""

    def __init__(self, terms: Sequence[Term], shape: tuple[int, ...]) -> None:
        self._shape, filters = shape, tuple(term.filter for term in terms)
        self._offsets, self.values, self._layout = _layout(filters, shape[-2:])
        self.scaled = self.values.copy()
        weights, targets = list(_NO_MAPS), list(_NO_MAPS)
        for index, term in enumerate(terms):
            if len(shape) == 3 and term.filter.stencil.shape[-2] > 1:
                weights[index] = term.filter.clear_rows(np.full(shape, term.weight, "f4")).ravel()
            elif getattr(term.weight, "ndim", 0):
                weights[index] = self._flat(term.weight)
            else:
                self.scaled[slice(*self._layout[index, :2])] *= term.weight
            if term.target is not None:
                targets[index] = self._flat(term.target)
        self._weights, self.targets = tuple(weights), tuple(targets)

    def add(
        self, out: Image, image: Image, targets: tuple[Array, ...], values: Array, scaled: Array
    ) -> None:
        """Add the terms' share to `out`, as `kernels.add_terms` describes."""
        # The compiled loop does not check its indices.
        if not image.shape == out.shape == self._shape:
            raise ValueError(f"expected images of shape {self._shape}, not {image.shape}")
        kernels.add_terms(
            out.ravel(), as_image(image).ravel(), self._weights, targets,
            self._offsets, values, scaled, self._layout, self._shape[-1],
        )  # fmt: skip

    def _flat(self, values: float | Array) -> Array:
        if np.shape(values) != self._shape:
            values = np.broadcast_to(values, self._shape)
        return as_image(values).ravel()


@lru_cache(64)
def _layout(filters: tuple[Filter, ...], plane: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """Return the offsets and values of all the filters' taps, and each filter's row of bounds."""
    taps: list[tuple[Array, Array]] = []
    rows, first = [], 0
    for each in filters:
        passes = each.passes(plane)
        ends = first + np.cumsum([len(values) for _, values in passes])
        rows.append((first, ends[0], ends[-1], *each.margins(plane)))
        taps, first = taps + passes, ends[-1]
    offsets, values = map(np.concatenate, zip(*taps, strict=True))
    return offsets, values, np.array(rows, np.int64)
